"""Fuzzy c-means passes on blocks laid out as clusters x rows, small enough to stay in the cache."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.fuzzy import Assignment, Model
from gpuclust.backends.protocol.streams import RowStream

_BLOCK_BYTES = 900_000
_BLOCKS_PER_TASK = 8
# The largest squared ratio of a centre's length to its nearest centre's distance that each type can resolve.
_CROWDING_LIMITS = {np.dtype(np.float32): 2e3, np.dtype(np.float64): 1e10}


def center_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
    ruler = _Ruler(model.centers, rows.dtype)
    k, d = model.centers.shape

    def add_up(first: int, points: Array) -> np.ndarray:
        sums = np.zeros((k, d + 1))
        for start, block, squared in ruler.blocks(points):
            closeness, nearest = _closeness(squared)
            shares = _shares(closeness, model.m)
            row_factor = shares.sum(axis=0) ** -model.m
            if weights is not None:
                row_factor *= weights[first + start :][: len(nearest)]
            row_factor[nearest > np.float64(model.reach)] = 0
            closeness *= shares
            closeness *= row_factor
            sums += closeness @ block[:, : d + 1]
        if not sparse.issparse(points):
            sums[:, :d] += sums[:, d:] * ruler.origin
        return sums

    total = np.zeros((k, d + 1))
    for sums in rows.map(add_up, ruler.block_rows * _BLOCKS_PER_TASK):
        total += sums
    return total


def assign(
    rows: RowStream, weights: Array | None, model: Model, keep_memberships: bool = False
) -> Iterator[Assignment]:
    ruler = _Ruler(model.centers, rows.dtype)

    def assign_batch(first: int, points: Array) -> Assignment:
        n = points.shape[0]
        labels, nearest, top = np.empty(n, np.int32), np.empty(n, rows.dtype), np.empty(n, rows.dtype)
        memberships = np.empty((n, len(model.centers)), rows.dtype) if keep_memberships else None
        measures = np.zeros((4, 1))
        for start, block, squared in ruler.blocks(points):
            here = slice(start, start + block.shape[0])
            labels[here], nearest[here] = ruler.refine_nearest(points[here], squared)
            shares = _shares(_closeness(squared)[0], model.m)
            total = shares.sum(axis=0)
            top[here] = 1 / total
            if memberships is not None:
                memberships[here] = (shares / total).T
            per_row = _measures(shares, total, nearest[here], model)
            if weights is not None:
                per_row[:3] *= weights[first:][here]
            measures[:, 0] += per_row.sum(axis=1)
        return Assignment(first, labels, nearest, top, measures, memberships)

    return rows.map(assign_batch, ruler.block_rows * _BLOCKS_PER_TASK)


def _measures(shares: np.ndarray, total: np.ndarray, nearest: np.ndarray, model: Model) -> np.ndarray:
    total = total.astype(np.float64)
    is_far = nearest > np.float64(model.reach)
    objective = np.where(is_far, 0, nearest * total ** (1 - model.m))
    if model.m == 1:
        return np.stack([objective, 1 / total, np.log(total), is_far])
    logs = np.log(shares + np.finfo(shares.dtype).tiny)
    squares, entropy = np.einsum("ij,ij->j", shares, shares), np.einsum("ij,ij->j", shares, logs)
    return np.stack([objective, squares / total**2, np.log(total) - entropy / total, is_far])


def _closeness(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(each row's least squared distance over each of its squared distances, that least). Works in place."""
    divisor = nearest = squared.min(axis=0)
    if nearest.min() <= 0:
        on_center = np.flatnonzero(nearest <= 0)
        squared[:, on_center] = np.where(squared[:, on_center] <= 0, 1, np.inf)
        divisor = np.where(nearest <= 0, 1, nearest)
    return np.divide(divisor, squared, out=squared), nearest


def _shares(closeness: np.ndarray, m: float) -> np.ndarray:
    """closeness ** (1 / (m - 1)). The argument itself at m = 1 and 2."""
    if m == 2:
        return closeness
    if m == 1:
        return np.floor(closeness, out=closeness)
    with np.errstate(divide="ignore"):
        shares = np.log(closeness)
    shares *= 1 / (m - 1)
    # Subnormal numbers are very slow, so shares stop at a floor far below rounding.
    np.maximum(shares, 0.6 * math.log(np.finfo(shares.dtype).tiny), out=shares)
    return np.exp(shares, out=shares)


class _Ruler:
    """Squared distances to the centres, by one matrix product of the cheapest type that tells them apart."""

    def __init__(self, centers: np.ndarray, dtype: np.dtype) -> None:
        k, d = centers.shape
        self._centers = centers
        self.origin = np.median(centers, axis=0).astype(dtype)
        self._shifted = centers - self.origin
        lengths = np.einsum("ij,ij->i", self._shifted, self._shifted)
        crowding = _crowding(self._shifted, lengths)
        self._is_direct = crowding > _CROWDING_LIMITS[np.dtype(np.float64)]
        self._dtype = dtype if crowding <= _CROWDING_LIMITS[dtype] else np.dtype(np.float64)
        self._factors = np.column_stack([-2 * self._shifted, lengths, np.ones(k)]).astype(self._dtype)
        self.block_rows = 64 * max(2, _BLOCK_BYTES // (64 * self._dtype.itemsize * (2 * k + d)))

    def blocks(self, points: Array) -> Iterator[tuple[int, Array, np.ndarray]]:
        """(start, block, (k, rows) squared distances). A block's columns are its rows less `origin`, then ones."""
        if sparse.issparse(points):
            yield 0, *self._sparse_block(points)
            return
        (n, d), k = points.shape, len(self._centers)
        rows = min(n, self.block_rows)
        buffer, distances = np.empty((rows, d + 2), self._dtype), np.empty(k * rows, self._dtype)
        buffer[:, d] = 1
        for start in range(0, n, rows):
            block = buffer[: n - start]
            shifted, squared = block[:, :d], distances[: k * len(block)].reshape(k, -1)
            np.subtract(points[start : start + rows], self.origin, out=shifted, dtype=self._dtype)
            if self._is_direct:
                cdist(self._shifted, shifted, "sqeuclidean", out=squared)
            else:
                np.einsum("ij,ij->i", shifted, shifted, out=block[:, d + 1])
                np.matmul(self._factors, block.T, out=squared)
            yield start, block, squared

    def refine_nearest(self, points: Array, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre and its distance, which a product gets wrong when it is very small."""
        labels = squared.argmin(axis=0)
        if sparse.issparse(points):
            return labels, np.maximum(squared.min(axis=0), 0)
        offsets = self._centers.astype(points.dtype, copy=False)[labels]
        offsets -= points
        nearest = np.einsum("ij,ij->i", offsets, offsets)
        squared[labels, np.arange(len(labels))] = nearest
        return labels, nearest

    def _sparse_block(self, points: Array) -> tuple[Array, np.ndarray]:
        points = points.astype(np.float64)
        squared = np.ascontiguousarray((points @ self._centers.T).T)
        squared *= -2
        squared += np.einsum("ij,ij->i", self._centers, self._centers)[:, None]
        squared += points.multiply(points).sum(axis=1)
        return sparse.hstack([points, sparse.csr_array(np.ones((points.shape[0], 1)))], "csr"), squared


def _crowding(centers: np.ndarray, lengths: np.ndarray) -> float:
    worst = 0.0
    for start in range(0, len(centers), 256):
        own = lengths[start : start + 256]
        gaps = lengths - 2 * centers[start : start + 256] @ centers.T
        np.fill_diagonal(gaps[:, start:], np.inf)
        worst = max(worst, float(np.max(own / np.maximum(gaps.min(axis=1) + own, 1e-16 * own + 1e-300))))
    return worst
