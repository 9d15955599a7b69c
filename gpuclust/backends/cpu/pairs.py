"""Pairs of rows: measuring them exactly, and reducing them to what each search returns."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.arrays import available_bytes
from gpuclust.backends.cpu.threads import spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors

CACHED_VALUES = 2**16  # this many float64 stay in a core's own cache
LARGEST = float(np.finfo(np.float64).max)


class Pairs(NamedTuple):
    rows: Array
    partners: Array
    squared: Array

    def where(self, is_kept: Array) -> "Pairs":
        return self.take(np.flatnonzero(is_kept))

    def take(self, slots: Array) -> "Pairs":
        return Pairs(*(values.take(slots) for values in self))

    def mirrored(self) -> "Pairs":
        return Pairs(self.partners, self.rows, self.squared)


NO_PAIRS = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


def joined(pieces: Iterable[Pairs]) -> Pairs:
    return Pairs(*map(np.concatenate, zip(NO_PAIRS, *pieces, strict=True)))


def squared_lengths(differences: Array) -> Array:
    """Of (m, d) float64 differences, which are used up. Every distance that a search reports is summed here."""
    if differences.shape[1] > 4:
        return np.einsum("ij,ij->i", differences, differences)
    differences *= differences
    return reduce(np.add, differences.T)


def measure(queries: Array, rows: Array, points: Array, partners: Array) -> Pairs:
    """The distances from queries[rows] to points[partners]."""
    squared = np.empty(len(rows))
    for span in spans(len(rows), CACHED_VALUES // points.shape[1]):
        differences = queries.take(rows[span], axis=0).astype(np.float64, copy=False)
        differences -= points.take(partners[span], axis=0)
        squared[span] = squared_lengths(differences)
    return Pairs(rows, partners, squared)


def at_least(queries: Array, rows: Array, points: Array, partners: Array) -> Array:
    """Lower bounds on what `measure` gives, summed in the points' own type in a third of its time."""
    (_, d), kind = points.shape, np.finfo(points.dtype)
    squared = np.empty(len(rows), points.dtype)
    for span in spans(len(rows), CACHED_VALUES // d):
        differences = queries.take(rows[span], axis=0)
        differences -= points.take(partners[span], axis=0)
        np.vecdot(differences, differences, out=squared[span])
    return squared * np.float64(1 - 2 * (d + 4) * kind.eps) - d * kind.tiny


def rows_with_any(mask: Array) -> Array:
    """The rows of a narrow table that hold a true cell."""
    rows = np.flatnonzero(mask) // max(mask.shape[1], 1)
    return rows[np.diff(rows, prepend=-1) > 0] if rows.size else rows


def least_of_rows(squared: Array, partners: Array, k: int) -> tuple[Array, Array]:
    """The k least entries in each row of two tables, by (distance, partner)."""
    count, width = squared.shape
    row_starts = np.arange(0, count * width, width)[:, None]
    slots = np.argsort(squared, axis=1)[:, : k + 1] + row_starts
    ascending = squared.take(slots)
    if (tied := rows_with_any(ascending[:, 1:] == ascending[:, :-1])).size:
        slots[tied] = np.lexsort((partners[tied], squared[tied]))[:, : k + 1] + row_starts[tied]
    return ascending[:, :k], partners.take(slots[:, :k])


def keep_nearest(lists: Neighbors, pairs: Pairs, *, first: bool = False) -> None:
    """Merge pairs that are not yet listed into the lists. The `first` pairs of a row must be k or more."""
    k = lists.indices.shape[1]
    for rows, squared, partners in _tables(pairs, k if first else 4):
        if not first:
            squared = np.hstack([lists.squared.take(rows, axis=0), squared])
            partners = np.hstack([lists.indices.take(rows, axis=0), partners])
        lists.squared[rows], lists.indices[rows] = least_of_rows(squared, partners, k)


def _tables(pairs: Pairs, width: int) -> Iterator[tuple[Array, Array, Array]]:
    """(rows, distances, partners), padded with infinity. Rows with similar counts share a table."""
    if not len(pairs.rows):
        return
    order = radix_order(pairs.rows)
    grouped = pairs.rows.take(order)
    starts = np.flatnonzero(np.diff(grouped, prepend=-1))
    counts = np.diff(starts, append=len(order))
    while starts.size:
        width *= 2
        fits = counts <= width
        fitting_starts, fitting_counts = starts[fits], counts[fits]
        for span in spans(len(fitting_starts), CACHED_VALUES // (width + 16)):
            steps = np.arange(fitting_counts[span].max())
            slots = order.take(fitting_starts[span, None] + steps, mode="clip")
            squared = np.where(steps < fitting_counts[span, None], pairs.squared.take(slots), np.inf)
            yield grouped[fitting_starts[span]], squared, pairs.partners.take(slots)
        starts, counts = starts[~fits], counts[~fits]


def radix_order(keys: Array) -> Array:
    """An argsort of int32 in linear time: NumPy counts instead of comparing only up to 16 bits."""
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    if keys.max() >= 2**16:
        order = order.take(np.argsort((keys >> 16).astype(np.uint16).take(order), kind="stable"))
    return order


def positions_of(rows: Array, order: Array) -> Array:
    """Where in a permutation these rows stand, ascending."""
    is_chosen = np.zeros(len(order), bool)
    is_chosen[rows] = True
    return np.flatnonzero(is_chosen.take(order))


class HostRadiusSearch:
    """Counting and filling, for an index that can list close pairs."""

    points: Array
    _counted: tuple[tuple[float, Any], list[Pairs]] | None = None  # kept so that filling needs no second search

    def close_pairs(self, limit: float, queries: Any = None) -> Iterator[Pairs]:
        """Each (query, row) at distance <= limit; without queries, each pair of rows, once."""
        raise NotImplementedError

    def count_within(self, limit: float, queries: Self | None = None) -> Array:
        counts = np.zeros(len((queries or self).points), np.int64)
        pieces, room = [], available_bytes() // 2
        for piece in self.close_pairs(min(limit, LARGEST), queries):
            for rows in piece[: 1 if queries else 2]:
                np.add.at(counts, rows, 1)
            room -= sum(values.nbytes for values in piece)
            pieces.append(piece)
            if room < 0:
                pieces.clear()
        self._counted = ((limit, queries), pieces) if room >= 0 else None
        return counts

    def fill_within(self, limit: float, row_starts: Array, queries: Self | None = None) -> tuple[Array, Array]:
        counted, self._counted = self._counted, None
        is_counted = counted and counted[0] == (limit, queries)
        pieces = counted[1] if counted and is_counted else list(self.close_pairs(min(limit, LARGEST), queries))
        pairs = joined(pieces if queries else pieces + [piece.mirrored() for piece in pieces])
        pieces.clear()
        shape = len(self.points), len(row_starts) - 1
        graph = sparse.coo_array((pairs.squared, (pairs.partners, pairs.rows)), shape=shape)
        del pairs
        # Two counting sorts, by partner and then by row, leave the pairs in order.
        graph.has_canonical_format = True
        graph = graph.tocsr()
        graph = graph.tocsc()
        return graph.data, graph.indices.astype(np.int32, copy=False)


class ForeignEdges:
    """The edges to other components that a search has found, and the `bound` that they set for each component.

    Threads share `bound` without a lock. An update may be lost, but any value written is a true edge's weight.
    """

    def __init__(self, points: Array, membership: Components, bound: Array) -> None:
        self.points, self.component, self.core = points, membership.component, membership.core
        self.bound = np.minimum(bound, LARGEST)
        self._pieces: list[Pairs] = []

    def tighten(self, rows: Array, partners: Array) -> Pairs:
        """Lower the bounds by these edges, each to another component. Returns those within the bounds."""
        edges = measure(self.points, rows, self.points, partners)
        if self.core is not None:
            cores = np.maximum(self.core.take(rows), self.core.take(partners))
            np.maximum(edges.squared, cores, out=edges.squared)
        component = self.component.take(rows)
        np.minimum.at(self.bound, component, edges.squared)
        return edges.where(edges.squared <= self.bound.take(component))

    def offer(self, rows: Array, partners: Array) -> None:
        self._pieces.append(self.tighten(rows, partners))

    def least(self, rows: Array) -> tuple[Array, Array]:
        """(weight, partner) for each of `rows`. Only a component's lightest edges are told, whatever the timing."""
        edges = joined(self._pieces)
        component = self.component.take(edges.rows)
        np.minimum.at(self.bound, component, edges.squared)
        edges = edges.where(edges.squared <= self.bound.take(component))
        slots = np.searchsorted(rows, edges.rows)
        weight, partner = np.full(len(rows), np.inf), np.full(len(rows), -1, np.int32)
        weight[slots], partner[slots] = edges.squared, edges.partners
        np.minimum.at(partner, slots, edges.partners)
        return weight, partner
