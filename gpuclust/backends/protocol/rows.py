"""Passes over the rows that prepare a search: duplicates, and the splits that make tiles."""

from typing import Protocol

import numpy as np

from gpuclust.backends.protocol import Array


def scrambled(words: Array) -> Array:
    """A one-to-one map of uint64 that keeps 0, in place. kernels/common/rows.cu repeats it."""
    for _ in range(2):
        words ^= words >> np.uint64(32)
        words *= np.uint64(0xD6E8FEB86659FD93)
    words ^= words >> np.uint64(32)
    return words


class RowPrimitives(Protocol):
    """`points` is always (n, d), float32 or float64, C-contiguous and finite. Row indices are int32."""

    def all_finite(self, points: Array) -> bool:
        """Whether no value is NaN or infinite. Here alone, some may be."""

    def magnitudes(self, points: Array) -> Array:
        """(n,) float64: the largest absolute value in each row."""

    def unit_rows(self, points: Array) -> Array:
        """(n, d) float64 rows scaled to length 1 without overflow. Zero rows stay zero."""

    def hashes(self, points: Array) -> Array:
        """(n, 2) uint64: a hash of each row's values in any order, and one of its values in their places.

        Both add up the values' `scrambled` float64 bits; in the second, column j weighs scrambled(j + 1).
        A zero of either sign adds nothing, so sparse rows can hash alike.
        """

    def first_copies(self, points: Array) -> Array:
        """(n,) int32: the lowest index of a row equal to each row. -0.0 equals 0.0."""

    def split_sides(self, points: Array, order: Array, starts: Array, is_open: Array) -> Array:
        """Split parts in two by 2-means, fitted on a sample of each.

        Part p holds the rows order[starts[p]:starts[p + 1]]. Returns (n,) bool by position in `order`:
        True for the second side, and False throughout the parts that are not open. A side may be empty.
        """
