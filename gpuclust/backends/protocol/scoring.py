"""What the score of a labelling counts, on a sample of at most SAMPLE_SIZE rows. All arrays are on the host."""

from typing import Protocol

import numpy as np

SAMPLE_SIZE = 4096  # as in kernels/selection/scoring.cu


class ScoringPrimitives(Protocol):
    def rank_rows(self, points: np.ndarray, probes: int) -> np.ndarray:
        """(probes, n) int16: all rows by (distance, number) from each of the first few, which itself comes last.

        `points` is (n, d) int32, and none is longer than the ants' POINT_RADIUS.
        """

    def count_mates(self, ranked: np.ndarray, clusters: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """(labellings, 2, probes) int32: how many of each probe's nearest, to either depth, lie in its cluster.

        `clusters` is (labellings, n) int16. `depths` is int16, has the shape of the result, and is at most n.
        """
