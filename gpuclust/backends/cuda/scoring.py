"""Launchers of selection/scoring.cu."""

import cupy as cp
import numpy as np

from gpuclust.backends.cpu import scoring as twin
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.protocol.scoring import SAMPLE_SIZE

RANK_ROWS = Kernel("selection/scoring.cu", "rank_rows")
COUNT_MATES = Kernel("selection/scoring.cu", "count_mates")
_WARP, _RANKING_THREADS = 32, 256


def _agrees_with_the_cpu() -> bool:
    random, n, probes = np.random.default_rng(0), SAMPLE_SIZE - 3, 5
    points, clusters = random.integers(-9, 9, (n, 3), np.int32), random.integers(3, size=(4, n), dtype=np.int16)
    ranked = twin.rank_rows(points, probes)
    asked = ranked, clusters, random.integers(1, n, (len(clusters), 2, probes), np.int16)
    return np.array_equal(_rank_rows(points, probes), ranked) and np.array_equal(
        _count_mates(*asked), twin.count_mates(*asked)
    )


GATE = Gate("the scores of levels", [RANK_ROWS, COUNT_MATES], _agrees_with_the_cpu)


def rank_rows(points: np.ndarray, probes: int) -> np.ndarray:
    return (_rank_rows if GATE.is_open() else twin.rank_rows)(points, probes)


def count_mates(ranked: np.ndarray, clusters: np.ndarray, depths: np.ndarray) -> np.ndarray:
    return (_count_mates if GATE.is_open() else twin.count_mates)(ranked, clusters, depths)


def _rank_rows(points: np.ndarray, probes: int) -> np.ndarray:
    columns, ranked = cp.ascontiguousarray(cp.asarray(points).T), cp.empty((probes, len(points)), np.int16)
    RANK_ROWS[()].launch(probes, _RANKING_THREADS, columns, *map(np.int32, points.shape), ranked)
    return ranked.get()


def _count_mates(ranked: np.ndarray, clusters: np.ndarray, depths: np.ndarray) -> np.ndarray:
    counts = cp.empty(depths.shape, np.int32)
    given = (cp.asarray(each, order="C") for each in (ranked, clusters, depths))
    COUNT_MATES[()].each(_WARP * counts.size // 2, *given, *map(np.int32, (len(clusters), *ranked.shape)), counts)
    return counts.get()
