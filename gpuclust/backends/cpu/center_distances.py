"""Squared distances from rows to a few centres, by the cheapest arithmetic that tells the centres apart.

A matrix product errs by about eps times the squared length of a centre. That is harmless while it is far below
a row's squared distance to its second-nearest centre. Rows for which it may not be are done again: float32 ones
in float64, and float64 ones by direct differences.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust.backends.cpu.threads import map_blocks, spans
from gpuclust.backends.protocol import Array

_FLOAT64 = np.dtype(np.float64)
# The largest ratio of a centre's squared length to a squared distance that a product resolves well.
_RESOLVED = {np.dtype(np.float32): 500.0, _FLOAT64: 1e9}
_CACHED_PAIRS_BYTES = 720_000
_SMALL_PRODUCT = 1_000_000  # up to this many multiplications, OpenBLAS skips copying its operands


class CenterDistances:
    def __init__(self, centers: np.ndarray, dtype: np.dtype) -> None:
        k, d = centers.shape
        self._centers, self._dtype, self._origin, self._shifted = centers, dtype, None, centers
        middle = np.median(centers, axis=0).astype(dtype)
        gaps, lengths = _squared_gaps(centers - middle), _squared_lengths(centers)
        if (lengths > _RESOLVED[dtype] * gaps).any() and middle @ middle > lengths.max() / 4:
            self._origin, self._shifted = middle, centers - middle
            lengths = _squared_lengths(self._shifted)
        # Only a row this near some centre can have two crowded centres nearer than a product resolves.
        self._unsure_below = lengths[lengths > _RESOLVED[dtype] * gaps].max(initial=0) / _RESOLVED[dtype]
        self._finer = CenterDistances(centers, _FLOAT64) if self._unsure_below and dtype != _FLOAT64 else None
        self._factors = np.column_stack([-2 * self._shifted, lengths, np.ones(k)]).astype(self._dtype)
        self._columns = np.ascontiguousarray(self._factors[:, :d].T)
        # A block is several small products: few, long NumPy calls let threads share the interpreter.
        small = _SMALL_PRODUCT // (k * (d + 2))
        cached = max(128, min(_CACHED_PAIRS_BYTES // (k * dtype.itemsize), 8192))
        self._piece_rows = min(small if small >= 128 else 512, cached) // 16 * 16
        self.block_rows = cached // self._piece_rows * self._piece_rows

    def origin_for(self, points: Array) -> np.ndarray | None:
        """What `blocks` takes from these rows. Sparse rows would lose their zeros."""
        return None if sparse.issparse(points) else self._origin

    def blocks(self, points: Array) -> Iterator[tuple[int, Array, np.ndarray]]:
        """(start, rows less the origin, (k, rows) squared distances). The next block overwrites the last."""
        if sparse.issparse(points):
            yield 0, points, self._from_sparse(points.astype(np.float64))
            return
        (n, d), k = points.shape, len(self._centers)
        most = min(n, self.block_rows)
        results, scratch = np.empty(k * most, self._dtype), np.empty(min(k, d + 2) * most, self._dtype)
        for start in range(0, n, most):
            block = points[start : start + most].astype(self._dtype, copy=False)
            if self._origin is not None:
                block = block - self._origin
            squared = results[: k * len(block)].reshape(k, -1)
            # A product is fastest with neither side transposed, so the narrower of its sides is turned by hand.
            if k > d + 2:
                turned = scratch[: (d + 2) * len(block)].reshape(d + 2, -1)
                turned[:d], turned[d] = block.T, 1
                np.einsum("ij,ij->j", turned[:d], turned[:d], out=turned[d + 1])
                np.matmul(self._factors, self._side_by_side(turned), out=self._side_by_side(squared))
            else:
                products = scratch[: squared.size].reshape(-1, k)
                np.matmul(self._stacked(block), self._columns, out=self._stacked(products))
                np.add(products.T, _squared_lengths(block), out=squared)
                squared += self._factors[:, d, None]
            if self._unsure_below:
                self._redo_unsure(points[start : start + most], squared)
            yield start, block, squared

    def nearest(self, points: Array, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre and its distance. Those too small for a product are mended in `squared` too."""
        labels, nearest = squared.argmin(axis=0), squared.min(axis=0)
        if sparse.issparse(points):
            return labels, np.maximum(nearest, 0)
        unsure = np.flatnonzero(nearest <= (self._factors[:, -2] / _RESOLVED[self._dtype])[labels])
        offsets = self._centers.astype(points.dtype, copy=False)[labels[unsure]] - points[unsure]
        squared[labels[unsure], unsure] = nearest[unsure] = _squared_lengths(offsets)
        return labels, nearest

    def weighted_rows(self, weights: np.ndarray, block: Array) -> np.ndarray:
        """(k, rows) weights times one of the `blocks`."""
        if sparse.issparse(block):
            return weights @ block
        return (self._side_by_side(weights) @ self._stacked(block)).sum(axis=0, dtype=np.float64)

    def _stacked(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self._pieces(len(rows)), -1, rows.shape[1])

    def _side_by_side(self, columns: np.ndarray) -> np.ndarray:
        return columns.reshape(len(columns), self._pieces(columns.shape[1]), -1).swapaxes(0, 1)

    def _pieces(self, rows: int) -> int:
        return 1 if rows % self._piece_rows else rows // self._piece_rows

    def _redo_unsure(self, points: np.ndarray, squared: np.ndarray) -> None:
        unsure = np.flatnonzero(squared.min(axis=0) < self._unsure_below)
        if self._finer is None:
            squared[:, unsure] = cdist(self._centers, points[unsure], "sqeuclidean")
        elif unsure.size:
            for start, block, finer in self._finer.blocks(points[unsure]):
                squared[:, unsure[start : start + len(block)]] = finer

    def _from_sparse(self, points: Array) -> np.ndarray:
        squared = np.multiply((points @ self._centers.T).T, -2, order="C")
        squared += _squared_lengths(self._centers)[:, None]
        squared += points.multiply(points).sum(axis=1)
        return squared


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows)


def _squared_gaps(centers: np.ndarray) -> np.ndarray:
    """From each centre to the nearest other."""
    lengths = _squared_lengths(centers)

    def gaps_of(span: slice) -> np.ndarray:
        partial = lengths - 2 * centers[span] @ centers.T
        np.fill_diagonal(partial[:, span], np.inf)
        return partial.min(axis=1) + lengths[span]

    return np.maximum(np.concatenate(list(map_blocks(gaps_of, spans(len(centers), 1024)))), 0)
