"""Exact searches among the rows of a matrix.

A distance here is the squared Euclidean distance, summed in float64 from direct differences of the stored
values, in an order that depends on the dimension alone: a pair has the same bits from either end and in
every search. Rows are named by their original int32 index, and results come in original order.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from gpuclust.backends.masks import count_true
from gpuclust.backends.protocol import Array


@dataclass(frozen=True)
class Tiling:
    """Compact tiles: tile t holds the rows order[starts[t]:starts[t + 1]], and none is empty."""

    order: Array  # (n,) int32
    starts: Array  # (tiles + 1,) int32


@dataclass(frozen=True)
class Neighbors:
    """Each row's nearest rows, ascending by (distance, index)."""

    squared: Array  # (n, k) float64
    indices: Array  # (n, k) int32


@dataclass(frozen=True)
class Components:
    """What a Borůvka round knows of each row."""

    component: Array  # (n,) int32, counted from 0
    core: Array | None  # (n,) float64 squared core distance; an edge weighs max(distance, both cores)

    def only_merged_since(self, before: "Components") -> bool:
        """Then no edge that leaves a component has become lighter."""
        merged_into = self.component.copy()
        merged_into[before.component] = self.component
        return before.core is self.core and not count_true(merged_into[before.component] != self.component)


class SearchIndex(Protocol):
    """Rows arranged for search. `queries` is an index of the same kind, dimension and type."""

    points: Array  # (n, d), in original order

    def nearest(self, k: int, queries: Self | None = None) -> Neighbors:
        """The k nearest rows to each query; without queries, to each row, itself left out. 1 <= k <= candidates."""

    def count_within(self, limit: float, queries: Self | None = None) -> Array:
        """int64: how many rows lie at distance <= limit from each query; without queries, from each other row."""

    def fill_within(self, limit: float, row_starts: Array, queries: Self | None = None) -> tuple[Array, Array]:
        """The counted pairs as CSR (float64 distances, int32 columns), columns ascending within a row."""

    def nearest_foreign(self, rows: Array, membership: Components, bound: Array) -> tuple[Array, Array]:
        """Edges from `rows` (ascending int32) to rows of other components: (weight, partner) each.

        `bound` is (components,) float64, possibly infinite, and is left unchanged. Of the edges that leave
        `rows` of component c and weigh at most bound[c], the least under (weight, lower index, higher index)
        is returned at its row; so is the lowest partner of every row that ties with it in weight. Any other
        row gets some true edge to another component, or (inf, -1).
        """


class SearchPrimitives(Protocol):
    def prefers_tree(self, n: int, d: int) -> bool:
        """Whether a tree beats tiles at this size. Never true for some d and false for a lower one."""

    def lie_thin(self, points: Array) -> bool:
        """Whether these points fill so few of their dimensions that a tree wins, although `prefers_tree` says no."""

    def minds_copies(self, n: int, d: int) -> bool:
        """Whether a search among so many rows gains enough from setting copies aside."""

    def reads_as_is(self, dtype: Any, d: int) -> bool:
        """Whether indexes and `RowPrimitives` take points of this type. Always so for float32 and float64."""

    def scales_on_reading(self, dtype: Any, d: int) -> bool:
        """Whether `unit_points` makes no copy of such rows."""

    def unit_points(self, rows: Array) -> Array:
        """`unit_rows`, or a stand-in for it that only has a shape, and takes indices of rows.

        Indexes, `first_copies` and `split_sides` take either, with the same result. Queries may be plain.
        """

    def tile_rows(self, n: int, d: int) -> int:
        """The most rows that a tile should hold."""

    def lists_for_tree(self, index: SearchIndex, k: int, may_stop_short: bool = True) -> Neighbors:
        """`index.nearest(k)`, after which the index may remember what spares searches for other components.

        A list that stops short ends in the row itself, at a distance that no unlisted row is below.
        """

    def list_length(self, n: int, d: int) -> int:
        """How many neighbours to list for each row to build a spanning tree fastest."""

    def tree_index(self, points: Array) -> SearchIndex: ...

    def tile_index(self, points: Array, partition: Tiling) -> SearchIndex: ...
