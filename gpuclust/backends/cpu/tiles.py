"""Rows laid out tile by tile, and the planes that separate tiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Tiling

_CENTRE_SAMPLE = 64
# Lengths below this may have lost digits to underflow as they were squared.
SHORTEST = 2.0**-480


@dataclass(frozen=True)
class Tiles:
    """Tile t holds positions starts[t]:starts[t + 1]. After `only`, some tiles are empty."""

    rows: Array  # (n,) int32: the original row at each position
    columns: Array  # (d, n): with a point in each column, passes over them are vectorised in few dimensions too
    spreads: Array  # (n,) squared distance to the tile's centre
    starts: Array  # (tiles + 1,)
    centres: Array  # (tiles, d), of the points' type: medians, so that an outlier leaves them among the other rows
    radii: Array  # (tiles,) distance from the centre to the farthest row
    typical_radii: Array  # (tiles,) and to the median row
    blur: float = 0.0  # if the points are a projection's, by how much two may seem farther apart than their rows

    @classmethod
    def of(cls, points: Array, partition: Tiling, blur: float = 0.0) -> Self:
        (n, d), count = points.shape, len(partition.starts) - 1
        tiles = cls(
            partition.order,
            np.empty((d, n), points.dtype),
            np.empty(n),
            partition.starts.astype(np.intp),
            np.empty((count, d), points.dtype),
            np.empty(count),
            np.empty(count),
            blur,
        )

        def lay_out(tile: int) -> None:
            span = tiles.span(tile)
            tiles.columns[:, span] = points.take(tiles.rows[span], axis=0).T
            every = slice(None, None, -((span.start - span.stop) // _CENTRE_SAMPLE))
            sample = np.sort(tiles.columns[:, span][:, every], axis=1)
            tiles.centres[tile] = sample[:, sample.shape[1] // 2]
            offsets = tiles.offsets(tile)
            spreads = np.einsum("ij,ij->j", offsets, offsets, out=tiles.spreads[span])
            tiles.radii[tile] = np.sqrt(spreads.max()) + SHORTEST
            tiles.typical_radii[tile] = np.sqrt(np.sort(spreads[every])[sample.shape[1] // 2])

        run_blocks(lay_out, range(count))
        return tiles

    @property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def span(self, tile: int) -> slice:
        return slice(*self.starts[tile : tile + 2].tolist())

    def offsets(self, tile: int) -> Array:
        """(d, rows) float64: the tile's rows less its centre."""
        return np.subtract(self.columns[:, self.span(tile)], self.centres[tile][:, None], dtype=np.float64)

    def positions(self, tiles: Array) -> Array:
        """The positions in `tiles`, one tile after another."""
        starts, stops = self.starts[tiles], self.starts[tiles + 1]
        ends = np.cumsum(stops - starts)
        return np.arange(ends[-1]) + np.repeat(stops - ends, stops - starts)

    def runs(self, tiles: Array) -> list[slice]:
        """The same positions as the fewest slices."""
        runs: list[slice] = []
        for start, stop in zip(self.starts[tiles].tolist(), self.starts[tiles + 1].tolist(), strict=True):
            runs.append(slice(runs.pop().start if runs and runs[-1].stop == start else start, stop))
        return runs

    def only(self, positions: Array) -> "Tiles":
        """The rows at these ascending positions, in the same tiles."""
        if len(positions) == len(self.rows):
            return self
        return Tiles(
            self.rows.take(positions),
            self.columns.take(positions, axis=1),
            self.spreads.take(positions),
            np.searchsorted(positions, self.starts),
            self.centres,
            self.radii,
            self.typical_radii,
            self.blur,
        )

    def largest(self, values: Array) -> Array:
        """The greatest in each tile of `values`, given by position; -1 for an empty tile."""
        is_filled = self.sizes > 0
        largest = np.full(len(is_filled), -1, values.dtype)
        largest[is_filled] = np.maximum.reduceat(values, self.starts[:-1][is_filled])
        return largest


@dataclass(frozen=True)
class Planes:
    """Tables over (target tile A with centre a, query tile B with centre b), with u the unit vector from a to b."""

    lengths: Array  # |b - a|
    reaches: Array  # at least (x - a)·u for every x in A
    gaps: Array  # at most (y - x)·u, and so at most |y - x|, for every x in A and y in B; may be negative

    @classmethod
    def between(cls, targets: Tiles, queries: Tiles) -> Self:
        lengths, reaches = _reaches(targets, queries.centres)
        back = reaches if queries is targets else _reaches(queries, targets.centres)[1]
        return cls(lengths, reaches, lengths - reaches - back.T - max(targets.blur, queries.blur))


def _reaches(tiles: Tiles, centres: Array) -> tuple[Array, Array]:
    """How far each of `centres` is from each tile's own, and how far the tile reaches towards it.

    With r = 2**-53, a computed length is off by a factor of (d / 2 + 2) r, each entry of u by (d / 2 + 4) r, and an
    offset's product with u by (d + 1) r more. So a reach is short by at most (1.5 d + 5) r radius. A gap also
    takes the error of its length, and is compared with distances that are off by (d / 2 + 2) r, which matters only
    when they are below the length. Adding 4 (d + 4) r (radius + length) to each reach covers all three.
    """
    d = centres.shape[1]
    lengths, reaches = np.empty((2, len(tiles.centres), len(centres)))

    def measure_tile(tile: int) -> None:
        lines = np.subtract(centres, tiles.centres[tile], dtype=np.float64)
        length = np.sqrt(np.einsum("ij,ij->i", lines, lines))
        length[length < SHORTEST] = 0  # no direction, so u = 0 and the gap is not positive
        lines /= np.where(length > 0, length, np.inf)[:, None]
        offsets = tiles.offsets(tile)
        for span in spans(len(lines), 128):
            reaches[tile, span] = (lines[span] @ offsets).max(axis=1)
        reaches[tile] += 4 * (d + 4) * 2.0**-53 * (tiles.radii[tile] + length) + SHORTEST
        lengths[tile] = length

    run_blocks(measure_tile, range(len(lengths)))
    return lengths, reaches
