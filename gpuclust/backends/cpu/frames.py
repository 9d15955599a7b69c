"""The filter: lower bounds on distances from one matrix product, in coordinates centred on a tile.

Let x and y be two rows less the centre, D their measured distance, S = |x|² + |y|², and r the unit roundoff of the
frame's type. The product of (y, |y|², 1) and (-2x, 1, |x|²) differs from D, in any order of summation, by at most

    4 r S              from rounding x and y, which moves √D by r (|x| + |y|)
    (d + 2) r S        from summing, shrinking and storing the two norms
    2 (d + 2) r S      from the product itself, whose terms add up to at most 2 S in size
    2 (d + 2) r S      from measuring D <= 2 S in float64

That is (5 d + 14) r S. Both norms are shrunk by `slack` = 6 (d + 4) r, which leaves room for terms of second order,
so the product lies between D - 2 slack S and D. Underflow costs each of some 6 d operations at most the least normal
number, and `floor` is taken off for that. Nothing overflows: values are at most 2**50, so S <= 2**103 d.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gpuclust.backends.cpu.arrays import available_bytes
from gpuclust.backends.cpu.threads import thread_count
from gpuclust.backends.cpu.tiles import Planes, Tiles
from gpuclust.backends.protocol import Array

BLOCK_PAIRS = 2**18  # a block of products is compared while it is still in the cache
_VISIT_PAIRS = 2**24  # each visit makes some hundred short NumPy calls, between which threads wait for each other
_BEYOND_ANY_DISTANCE = 2.0**125
# A pair that passes the filter costs about as much as this many more products in float64.
_COST_OF_A_SURVIVOR = 24


def pairs_at_once(most: int = 2**22) -> int:
    """How many pairs a thread may take on, were all of them to pass the filter."""
    return int(np.clip(available_bytes() // (256 * thread_count()), 2**14, most))


def frame_type(tiles: Tiles, tile: int, farthest: float) -> Any:
    """float32, unless it would blur the tile's rows together as seen from `farthest` away, or underflow."""
    slack = 6 * (len(tiles.columns) + 4) * 2.0**-24
    is_sharp = tiles.typical_radii[tile] > max(30 * slack * farthest, 2.0**-40)
    return np.float32 if is_sharp and slack < 0.01 else np.float64


def floods(survivors: int, pairs: int, dtype: Any) -> bool:
    """Whether so many pairs passed that filtering again in float64 may pay."""
    return dtype == np.float32 and survivors * _COST_OF_A_SURVIVOR > pairs


@dataclass(frozen=True)
class Placed:
    """Rows in a frame."""

    positions: Array  # (m,)
    terms: Array  # (d + 2, m): y, the shrunk |y|², and 1

    def where(self, is_kept: Array) -> "Placed":
        kept = np.flatnonzero(is_kept)
        if len(kept) == len(is_kept):
            return self
        return Placed(self.positions.take(kept), self.terms.take(kept, axis=1))


class Minima:
    """The least product of each placed row, and of each of a tile's own rows with each run of placed rows."""

    def __init__(self, run_lengths: list[int], width: int, dtype: Any) -> None:
        self.starts = [0, *accumulate(run_lengths)]
        self.of_placed, self.of_own = (
            np.empty(self.starts[-1], dtype),
            np.full((len(run_lengths), width), np.inf, dtype),
        )


class CentredFrame:
    """Coordinates centred on a point."""

    def __init__(self, centre: Array, dtype: Any) -> None:
        self.centre, self.dtype = centre[:, None].astype(np.promote_types(centre.dtype, dtype)), dtype
        d, kind = len(centre), np.finfo(dtype)
        self.slack = 3 * (d + 4) * float(kind.eps)
        self.floor = 8 * (d + 4) * float(kind.tiny)

    def terms(self, pieces: list[Array]) -> Array:
        """(d + 2, m): y, the shrunk |y|², and 1, for the points in the columns of these pieces."""
        terms = np.empty((len(self.centre) + 2, sum(piece.shape[1] for piece in pieces)), self.dtype)
        start = 0
        with _unbuffered():
            for piece in pieces:
                np.subtract(piece, self.centre, out=terms[:-2, start : (start := start + piece.shape[1])])
        np.einsum("ij,ij->j", terms[:-2], terms[:-2], out=terms[-2])
        terms[-2] *= 1 - self.slack
        terms[-1] = 1
        return terms

    def other_factor(self, columns: Array) -> Array:
        """(d + 2, m): -2x, 1, and the shrunk |x|² less the floor."""
        terms = self.terms([columns])
        terms[:-2] *= -2
        terms[-1] = terms[-2] - self.floor
        terms[-2] = 1
        return terms

    def raised(self, limits: Array) -> Array:
        """Limits in the frame's type, and high enough to be one more term of the product."""
        return (np.minimum(limits, _BEYOND_ANY_DISTANCE) * (1 + self.slack) + self.floor).astype(self.dtype)

    def upper_bounds(self, lower: Array, norms: Array) -> Array:
        """The most that a distance from each row x can be if its product is `lower`. `norms` end its factor.

        |y| <= |x| + √D gives S <= 3 |x|² + 2 D, so D <= (lower + 6 slack |x|²) / (1 - 4 slack).
        """
        return (np.maximum(lower, 0) + 7 * self.slack * norms + 3 * self.floor) / (1 - 5 * self.slack)


class TileFrame(CentredFrame):
    """Coordinates centred on one of `tiles`."""

    def __init__(self, tiles: Tiles, tile: int, dtype: Any) -> None:
        super().__init__(tiles.centres[tile], dtype)
        self.tiles, self.tile = tiles, tile
        self.floor += 2.0**10 * tiles.blur**2
        self._own_terms: Array | None = None

    @property
    def own_terms(self) -> Array:
        """The factor of the product that holds the tile's own rows."""
        if self._own_terms is None:
            self._own_terms = self.other_factor(self.tiles.columns[:, self.tiles.span(self.tile)])
        return self._own_terms

    def place(self, source: Tiles, chosen: Array) -> Placed:
        """The rows of the `chosen` tiles."""
        return Placed(source.positions(chosen), self.terms([source.columns[:, run] for run in source.runs(chosen)]))

    def reaches_balls(self, placed: Placed, limits: Array, centres: Array, radii: Array) -> Array:
        """(balls, placed) bool: whether the row may lie within its limit of some point of the ball."""
        reach = np.sqrt(self.raised(limits)) + (radii * (1 + self.slack)).astype(self.dtype)[:, None]
        reach *= reach
        return self.other_factor(centres).T @ placed.terms <= reach

    def in_reach(self, placed: Placed, source: Tiles, chosen: Array, planes: Planes, limits: Array) -> Array:
        """Which of the rows placed from the `chosen` tiles may lie within their `limits` of some row of this tile.

        With t the root of its limit, such a row y is at most t + radius from this centre a, and at most t + reach
        from it along the line to its own centre b. The cosine rule turns the second into a bound on |y - a|² too:
        2 |b - a| (y - a)·u = |y - a|² - |y - b|² + |b - a|². Each term is moved to the safe side by `slack`.
        """
        sizes = source.starts[chosen + 1] - source.starts[chosen]
        length, reach = planes.lengths[self.tile, chosen], planes.reaches[self.tile, chosen]
        constant = 2 * length * (reach + self.slack * abs(reach)) - (1 - self.slack) * length**2
        constant[length == 0] = np.inf
        roots = np.sqrt(np.minimum(limits, _BEYOND_ANY_DISTANCE)) + self.tiles.blur
        by_plane = roots * np.repeat(2 * length, sizes) + source.spreads.take(placed.positions)
        by_plane = (1 + self.slack) * by_plane + np.repeat(constant, sizes)
        by_ball = (1 + self.slack) * (roots + self.tiles.radii[self.tile]) ** 2
        return placed.terms[-2] <= np.minimum(by_plane, by_ball) + self.floor

    def survivors(
        self, placed: Placed, limits: Array, own_limits: Array | None = None, minima: Minima | None = None
    ) -> tuple[Array, Array]:
        """Positions (placed, own) of the pairs that may be within the limit of the placed row, or of either row.

        Uses `placed` up, and fills `minima`.
        """
        own_terms, limits = self.own_terms, self.raised(limits)
        count, width = len(limits), own_terms.shape[1]
        passes = np.empty((count, width), bool)
        step = max(BLOCK_PAIRS // width, 1)
        products = np.empty((min(step, count), width), self.dtype)
        if is_folded := own_limits is None and minima is None:
            placed.terms[-2] -= limits  # comparing with zero is twice as fast as with a vector
        if own_limits is not None:
            own_limits, also = self.raised(own_limits), np.empty(products.shape, bool)
        with _unbuffered():
            for run, (start, stop) in enumerate(pairwise(minima.starts if minima else (0, count))):
                for span in (slice(first, min(first + step, stop)) for first in range(start, stop, step)):
                    size = span.stop - span.start
                    lower = np.matmul(placed.terms[:, span].T, own_terms, out=products[:size])
                    np.less_equal(lower, 0 if is_folded else limits[span, None], out=passes[span])
                    if own_limits is not None:
                        passes[span] |= np.less_equal(lower, own_limits, out=also[:size])
                    if minima:
                        minima.of_placed[span] = least_of_each_row(lower)[1]
                    if minima and own_limits is not None:
                        np.minimum(minima.of_own[run], lower.min(axis=0), out=minima.of_own[run])
        theirs, ours = true_cells(passes)
        return placed.positions.take(theirs), ours + self.tiles.starts[self.tile]


def least_of_each_row(table: Array) -> tuple[Array, Array]:
    """(column, value). NumPy finds a row's argmin in half the time of its min."""
    columns = table.argmin(axis=1)
    return columns, table.take(columns + np.arange(0, table.size, table.shape[1]))


def true_cells(mask: Array) -> tuple[Array, Array]:
    """`nonzero` for a table that is mostly false, read eight cells at a time."""
    flat = mask.reshape(-1)
    whole = len(flat) // 8 * 8
    words = flat[:whole].view(np.uint64)
    filled = np.flatnonzero(words != 0)
    bits = np.flatnonzero(words.take(filled).view(bool))
    cells = np.concatenate([filled.take(bits >> 3) << 3 | bits & 7, whole + np.flatnonzero(flat[whole:])])
    rows = cells // mask.shape[1]
    return rows, cells - rows * mask.shape[1]


@contextmanager
def _unbuffered() -> Iterator[None]:
    """NumPy copies rows shorter than its buffer before it broadcasts over them, which doubles the time."""
    with np.errstate():
        np.setbufsize(256)
        yield


def visits(is_visited: Array, targets: Tiles, queries: Tiles) -> list[tuple[int, Array]]:
    """The true cells of a table over (target tile, query tile), as (target tile, a batch of query tiles)."""
    tiles, chosen = np.nonzero(is_visited)
    if not tiles.size:
        return []
    rows = np.cumsum(queries.sizes.take(chosen))
    rows -= np.append(0, rows).take(np.searchsorted(tiles, tiles))
    batches = rows * np.maximum(targets.sizes, 2 * len(targets.columns)).take(tiles) // pairs_at_once(_VISIT_PAIRS)
    stops = (np.flatnonzero(np.diff(tiles) | np.diff(batches)) + 1).tolist()
    return [(int(tiles[start]), chosen[start:stop]) for start, stop in pairwise([0, *stops, len(tiles)])]
