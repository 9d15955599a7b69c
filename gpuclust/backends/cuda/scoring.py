"""Launchers of selection/scoring.cu."""

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel

RANK_ROWS = Kernel("selection/scoring.cu", "rank_rows")
COUNT_MATES = Kernel("selection/scoring.cu", "count_mates")
_WARP, _RANKING_THREADS = 32, 256


def rank_rows(points: np.ndarray, probes: int) -> np.ndarray:
    columns, ranked = cp.ascontiguousarray(cp.asarray(points).T), cp.empty((probes, len(points)), np.int16)
    RANK_ROWS[()].launch(probes, _RANKING_THREADS, columns, *map(np.int32, points.shape), ranked)
    return ranked.get()


def count_mates(ranked: np.ndarray, clusters: np.ndarray, depths: np.ndarray) -> np.ndarray:
    counts = cp.empty(depths.shape, np.int32)
    given = (cp.asarray(each, order="C") for each in (ranked, clusters, depths))
    COUNT_MATES[()].each(_WARP * counts.size // 2, *given, *map(np.int32, (len(clusters), *ranked.shape)), counts)
    return counts.get()
