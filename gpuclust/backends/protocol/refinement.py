"""Moving whole pieces between clusters, to lower the normalised cut. All arrays are on the host."""

from typing import Protocol

import numpy as np
from scipy import sparse

LEAST_GAIN = 1e-9  # less is rounding


class RefinementPrimitives(Protocol):
    def refine(self, links: sparse.csr_array, assoc: np.ndarray, labellings: np.ndarray, rounds: int) -> np.ndarray:
        """(labellings, pieces) int32 clusters, counted from 0 without gaps, after at most so many rounds.

        `links` is symmetric, with an empty diagonal. It and `assoc` hold positive whole numbers in float64, under
        2**53 in all, so that sums have no order. A move takes a piece to a linked cluster, and empties none. Its gain
        is the rise in the sum of each cluster's share of its volume that stays within it, rounded to float32.
        A round makes each move that is the best for both of its clusters: ties go to the lower piece, then cluster.
        Such moves share no cluster, so their gains add up.
        """
