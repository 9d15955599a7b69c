"""Ranks from an exact product in float64, and counts from packed bits."""

import numpy as np

from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.protocol.scoring import SAMPLE_SIZE

_PROBES_AT_ONCE = 64


def rank_rows(points: np.ndarray, probes: int) -> np.ndarray:
    points, n = points.astype(np.float64), len(points)
    offsets = np.einsum("ij,ij->i", points, points) * SAMPLE_SIZE + np.arange(n)
    ranked = np.empty((probes, n), np.int16)

    def rank(span: slice) -> None:
        # Whole numbers below 2**53, so the product is exact, and the low bits carry the row through the sort.
        keys = (points[span] * (-2 * SAMPLE_SIZE)) @ points.T
        keys += offsets
        np.fill_diagonal(keys[:, span], 2**52 + np.arange(n)[span])
        keys.sort(axis=1)
        ranked[span] = keys.astype(np.int64) & (SAMPLE_SIZE - 1)

    run_blocks(rank, spans(probes, _PROBES_AT_ONCE))
    return ranked


def count_mates(ranked: np.ndarray, clusters: np.ndarray, depths: np.ndarray) -> np.ndarray:
    counts = np.empty(depths.shape, np.int32)

    def count(labelling: int) -> None:
        own, limits = clusters[labelling], depths[labelling]
        reaches = limits.max(axis=0)
        octaves = np.frexp(reaches)[1]  # probes that look about as far go together, so that small clusters cost little
        for octave in np.unique(octaves):
            probes = np.flatnonzero(octaves == octave)
            width = reaches[probes].max()
            is_hit = np.arange(width, dtype=np.int16) < limits[:, probes, None]
            is_hit &= own.take(ranked[probes, :width]) == own[probes, None]
            counts[labelling][:, probes] = np.bitwise_count(np.packbits(is_hit, axis=2)).sum(axis=2)

    run_blocks(count, range(len(clusters)))
    return counts
