"""What earlier products have shown: the least that each row's edges to other components can weigh, tile by tile.

Where clusters are close beside their width, planes skip no tile. But the sweep that lists neighbours sees every row's
least distance to every tile anyway, and with these a search for other components visits only a few tiles.
"""

import numpy as np

from gpuclust.backends.cpu.arrays import available_bytes
from gpuclust.backends.cpu.tiles import Tiles
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components

# A grade is a byte of a float32: three bits of its exponent and five of its fraction, so grades are 2% apart.
_DROPPED_BITS = 18
_GRADES_BELOW_THE_SPREAD = 160


class Floors:
    """Weights are kept as grades. These never fall as weights rise, so a higher grade proves a higher weight."""

    def __init__(self, tiles: Tiles) -> None:
        shape = len(tiles.sizes), len(tiles.rows)
        self._grades = np.zeros(shape, np.uint8) if 8 * shape[0] * shape[1] < available_bytes() else None
        self._lowest = _leading_bits(np.median(tiles.typical_radii, keepdims=True) ** 2) - _GRADES_BELOW_THE_SPREAD
        self._membership: Components | None = None

    def hold_for(self, membership: Components) -> None:
        """Floors still hold after components merge. After any other change they are forgotten."""
        before, self._membership = self._membership, membership
        if before and self._grades is not None and not membership.only_merged_since(before):
            self._grades.fill(0)

    def note(self, tile: int | Array, positions: Array | slice, least: Array) -> None:
        if self._grades is not None:
            self._grades[tile, positions] = self._grade(least)

    def allow(self, tile: int, positions: Array, limits: Array) -> Array:
        """Whether the rows at `positions` may have an edge within their `limits` to another component in the tile."""
        if self._grades is None:
            return np.ones(len(positions), bool)
        return self._grades[tile].take(positions) <= self._grade(limits)

    def _grade(self, weights: Array) -> Array:
        return (_leading_bits(weights) - self._lowest).clip(0, 255)


def _leading_bits(weights: Array) -> Array:
    return weights.clip(0, 2.0**127).astype(np.float32, copy=False).view(np.int32) >> _DROPPED_BITS
