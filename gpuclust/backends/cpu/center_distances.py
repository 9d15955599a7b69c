"""Squared distances from rows to a few centres, by the cheapest arithmetic that tells the centres apart.

A matrix product errs by about eps times the squared length of a centre. That is harmless while it is far below
a row's squared distance to its second-nearest centre. Rows for which it may not be are done again: float32 ones
in float64, and float64 ones by direct differences.
"""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust.backends.cpu.threads import map_blocks, spans
from gpuclust.backends.protocol import Array

_FLOAT64 = np.dtype(np.float64)
# The largest ratio of a centre's squared length to a squared distance that a product resolves well.
_RESOLVED = {np.dtype(np.float32): 500.0, _FLOAT64: 1e9}
_CACHED_PAIRS_BYTES = 1_440_000
_VALUES_AT_ONCE = 1 << 18
_NARROW = 16  # columns, below which NumPy copies and sums faster down them
_SMALL_PRODUCT = 1_000_000  # up to this many multiplications, OpenBLAS skips copying its operands


class CenterDistances:
    def __init__(self, centers: np.ndarray, dtype: np.dtype) -> None:
        k, d = centers.shape
        self._centers, self.dtype, self.origin, shifted = centers, dtype, None, centers
        middle = np.median(centers, axis=0).astype(dtype)
        gaps, lengths = nearest_others(centers - middle)[1], _squared_lengths(centers)
        if (lengths > _RESOLVED[dtype] * gaps).any() and middle @ middle > lengths.max() / 4:
            self.origin, shifted = middle, centers - middle
            lengths = _squared_lengths(shifted)
        # Only a row this near some centre can have two crowded centres nearer than a product resolves.
        self._unsure_below = lengths[lengths > _RESOLVED[dtype] * gaps].max(initial=0) / _RESOLVED[dtype]
        # Whether sums in this type blur the centres by far less than the gaps between them.
        self.keeps_apart = gaps.min() > np.finfo(dtype).eps * lengths.max() + np.sqrt(np.finfo(dtype).tiny)
        self._finer = CenterDistances(centers, _FLOAT64) if self._unsure_below and dtype != _FLOAT64 else None
        self._factors = np.column_stack([-2 * shifted, lengths, np.ones(k)]).astype(self.dtype)
        self._columns = np.ascontiguousarray(self._factors[:, :d].T)
        # A block is several small products: few, long NumPy calls let threads share the interpreter.
        small = _SMALL_PRODUCT // (k * (d + 2))
        cached = max(128, min(_CACHED_PAIRS_BYTES // (k * dtype.itemsize), 8192))
        self._piece_rows = min(small if small >= 128 else 512, cached) // 16 * 16
        self.block_rows = cached // self._piece_rows * self._piece_rows
        # Two more columns spare three passes over the pairs, but cost a copy of the rows.
        self.extends_rows = d <= 3 * k

    def operand(self, points: np.ndarray) -> np.ndarray:
        """The rows less the origin, and if `extends_rows`, each followed by 1 and its squared length."""
        n, d = points.shape
        rows = points if self.origin is None else points - self.origin
        if not self.extends_rows:
            return rows.astype(self.dtype, copy=False)
        extended = np.empty((n, d + 2), self.dtype, order="F" if d < _NARROW else "C")
        extended[:, :d], extended[:, d] = rows, 1
        np.einsum("ij,ij->i", extended[:, :d], extended[:, :d], out=extended[:, d + 1])
        return extended

    def squared(self, points: np.ndarray, operand: np.ndarray) -> np.ndarray:
        """(k, rows) for a block of rows and its `operand`."""
        k, d = self._centers.shape
        squared = np.empty((k, len(points)), self.dtype)
        if self.extends_rows:
            np.matmul(self._factors, self._stacked(operand).swapaxes(1, 2), out=self._side_by_side(squared))
        else:
            np.add((self._stacked(operand) @ self._columns).reshape(-1, k).T, _squared_lengths(operand), out=squared)
            squared += self._factors[:, d, None]
        if self._unsure_below:
            self._redo_unsure(points, squared)
        return squared

    def nearest(self, points: Array, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre and its distance. Those too small for a product are mended in `squared` too."""
        labels, nearest = squared.argmin(axis=0), squared.min(axis=0)
        unsure = np.flatnonzero(nearest <= (self._factors[:, -2] / _RESOLVED[self.dtype])[labels])
        offsets = self._centers.astype(points.dtype, copy=False)[labels[unsure]] - points[unsure]
        squared[labels[unsure], unsure] = nearest[unsure] = _squared_lengths(offsets)
        return labels, nearest

    def weighted_sums(self, pulls: np.ndarray, operand: np.ndarray) -> np.ndarray:
        """(k, d + 1) float64: (k, rows) pulls times the rows of an `operand`, then the sums of the pulls."""
        sums = (self._side_by_side(pulls) @ self._stacked(operand)).sum(axis=0, dtype=np.float64)
        return sums[:, :-1] if self.extends_rows else np.column_stack([sums, pulls @ np.ones_like(pulls[0])])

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
            squared[:, unsure] = self._finer.squared(points[unsure], self._finer.operand(points[unsure]))


def sparse_distances(points: Array, centers: np.ndarray) -> np.ndarray:
    """(k, rows) float64 for CSR rows. Centres go a few at a time, since they may be very wide."""
    squared, points = np.empty((len(centers), points.shape[0])), sparse.csr_array(points, dtype=np.float64)
    for some in few_at_a_time(centers):
        squared[some] = _squared_lengths(centers[some])[:, None] - 2 * (points @ centers[some].T).T
    squared += points.multiply(points).sum(axis=1)
    return np.maximum(squared, 0, out=squared)


def few_at_a_time(centers: np.ndarray) -> list[slice]:
    return spans(len(centers), _VALUES_AT_ONCE // max(centers.shape))


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows)


def nearest_others(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each centre's nearest other, and the squared distance to it, as well as a product resolves them."""
    lengths = _squared_lengths(centers)

    def search(span: slice) -> tuple[np.ndarray, np.ndarray]:
        partial = lengths - 2 * (centers[span] @ centers.T)
        np.fill_diagonal(partial[:, span], np.inf)
        return partial.argmin(axis=1), np.maximum(partial.min(axis=1) + lengths[span], 0)

    partners, squared = zip(*map_blocks(search, spans(len(centers), 128)), strict=True)
    return np.concatenate(partners), np.concatenate(squared)
