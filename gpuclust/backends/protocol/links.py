"""Weighted links between groups of rows: merging the groups, and moving them between clusters.

Weights are positive whole numbers in float64, under 2**53 in all, so that their sums have no order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from gpuclust.backends.protocol import Array

LEAST_GAIN = 1e-9  # less is rounding


@dataclass(frozen=True)
class Links:
    """Each linked pair of groups once, in any order."""

    first: Array  # int64, the lower
    second: Array
    weights: Array

    def moved(self, move: Callable[[Array], Array]) -> "Links":
        return Links(move(self.first), move(self.second), move(self.weights))


class LinkPrimitives(Protocol):
    def contract(self, links: Links, numbers: np.ndarray) -> tuple[Links, np.ndarray]:
        """Make one group of those with the same number: (the links left, a host array of the weight inside each)."""

    def refine(self, links: sparse.csr_array, assoc: np.ndarray, labellings: np.ndarray, rounds: int) -> np.ndarray:
        """(labellings, pieces) int32 clusters, counted from 0 without gaps, after at most so many rounds.

        All arrays are on the host. `links` is symmetric, with an empty diagonal. `assoc` is each piece's own weight.
        A move takes a piece to a linked cluster, and empties none. Its gain is the fall in the normalised cut, rounded
        to float32.
        A round makes each move that is the best for both of its clusters: ties go to the lower piece, then cluster.
        Such moves share no cluster, so their gains add up.
        """
