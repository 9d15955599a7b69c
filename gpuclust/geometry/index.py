"""The fitted neighbour index: rows are arranged once, and then answer any number of searches."""

from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, count_true
from gpuclust.backends.protocol.search import Neighbors, SearchIndex
from gpuclust.core.duplicates import cap_copies
from gpuclust.core.space import choose_space
from gpuclust.core.validation import float_type
from gpuclust.geometry.neighbors import within
from gpuclust.geometry.tiles import build_index, suits_tree


class NeighborIndex:
    """Finite rows on a backend, none of them all zeros under cosine. Distances are in the rows' own units.

    Without `new_rows` a search is among the rows themselves, and no row is its own neighbour.
    """

    def __init__(self, rows: Array, metric: str, backend: Backend, *also_holding: Array) -> None:
        self.backend, self.space = backend, choose_space(metric, backend, rows, *also_holding)
        self._points = self.space.search_points(rows, backend)
        self._rows = rows if metric == "euclidean" else None  # for new rows that outgrow the space
        self._is_tree = suits_tree(self._points, backend)
        # By type of float, and by the most copies of a point that it holds: None for all.
        self._built: dict[tuple[Any, int | None], tuple[SearchIndex, Any]] = {}

    def __len__(self) -> int:
        return len(self._points)

    def nearest(self, k: int, new_rows: Array | None = None) -> tuple[Array, Array]:
        """(distances, indices) of each row's k nearest, ascending by (distance, index)."""
        fitting = self._holding(new_rows)
        # Copies after the first k + 1 are nobody's neighbours, and their own are those of copy k + 1.
        is_capped = new_rows is not None or self.backend.search.minds_copies(*self._points.shape)
        index, capped, queries = fitting._arranged(new_rows, k + 1 if is_capped else None)
        found = index.nearest(k, queries)
        if capped is not None:
            own = capped[1] if new_rows is None else slice(None)
            found = Neighbors(found.squared[own], capped[0][found.indices][own])
        return fitting.space.distance(found.squared), found.indices

    def within(self, radius: float, new_rows: Array | None = None) -> tuple[Array, Array, Array]:
        """The pairs at most `radius` apart, as CSR: (distances, ascending columns, row starts)."""
        fitting = self._holding(new_rows)
        index, _, queries = fitting._arranged(new_rows, None)
        squared, columns, row_starts = within(index, fitting.space.squared_limit(radius), self.backend, queries)
        return fitting.space.distance(squared), columns, row_starts

    def _holding(self, new_rows: Array | None) -> "NeighborIndex":
        if new_rows is None or self._rows is None or self.space.holds(new_rows, self.backend):
            return self
        return NeighborIndex(self._rows, self.space.metric, self.backend, new_rows)

    def _arranged(self, new_rows: Array | None, most: int | None) -> tuple[SearchIndex, Any, SearchIndex | None]:
        """(an index with at least the first `most` copies of each point, what `cap_copies` gave, the queries)."""
        backend, dtype = self.backend, self._points.dtype
        queries = None if new_rows is None else self.space.transform(new_rows, backend)
        if queries is not None and queries.dtype != dtype and _would_round(queries, dtype):
            dtype = np.promote_types(float_type(queries), float_type(self._points))
        index, capped = self._built.get((dtype, most)) or self._build(dtype, most)
        if (dtype, most) not in self._built:  # the last two stay
            self._built = {**dict(list(self._built.items())[-1:]), (dtype, most): (index, capped)}
        if queries is None:
            return index, capped, None
        return index, capped, build_index(queries.astype(dtype, copy=False), backend, self._is_tree)

    def _build(self, dtype: Any, most: int | None) -> tuple[SearchIndex, Any]:
        capped = None if most is None else cap_copies(self._points, most, self.backend)
        for index, earlier in self._built.values():
            if capped is None and earlier is None and index.points.dtype == dtype:
                return index, None
        points = self._points if capped is None else self._points[capped[0]]
        return build_index(points.astype(dtype, copy=False), self.backend, self._is_tree), capped


def _would_round(values: Array, dtype: Any) -> bool:
    with np.errstate(over="ignore"):
        return count_true(values.astype(dtype).astype(values.dtype) != values) > 0
