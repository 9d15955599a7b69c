"""Rows in groups: their sums, and the group that each would best merge with.

The vectors stay on the backend. What has only one number for each row or group is on the host.
"""

from typing import Protocol

import numpy as np

from gpuclust.backends.protocol import Array


class GroupPrimitives(Protocol):
    def sums(self, rows: Array, weights: np.ndarray, labels: np.ndarray) -> Array:
        """(labels.max() + 1, d) float64: weight x row, added up by label in row order. Rows are float32 or float64."""

    def ward_partners(self, centers: Array, mass: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `queries`: (the other centre that costs least to merge with, the lowest of equals; that cost).

        Ward's cost is |a - b|² / (1 / mass_a + 1 / mass_b). `centers` is (k, d) float64, and lies about the origin:
        costs closer than the rounding of |a|² may count as equal. A lone centre is its own partner, at infinite cost.
        """
