"""The rows that seeding looks at: distinct, weighted, on the host, and in an order set by their values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import Backend
from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.fuzzy.frame import Frame
from gpuclust.fuzzy.rows import Draw, Rows

_WIDEST = 256
_SKETCH_COLUMNS = 128


@dataclass(frozen=True)
class Sample:
    rows: Any  # (s, d) placed rows; CSR if the input is sparse and wide
    points: np.ndarray  # (s, at most 256) the rows, or their leading principal components
    residual: np.ndarray  # (s,) the squared length that `points` leaves out
    mass: np.ndarray
    copies: np.ndarray
    indices: np.ndarray  # a row of the input that holds each

    def __len__(self) -> int:
        return len(self.mass)

    def subset(self, kept: np.ndarray) -> "Sample":
        return self if kept.all() else Sample(*(part[kept] for part in vars(self).values()))

    def on(self, backend: Backend, *, sketched: bool) -> Rows:
        return Rows(self.points if sketched else self.rows, Frame(), backend, backend.arrays.asarray(self.mass))

    def offsets(self) -> np.ndarray:
        """(s, columns) float64 points less their mean."""
        points = self.points.astype(np.float64)
        return points - np.einsum("i,ij->j", self.mass, points) / self.mass.sum()

    def squared_radii(self) -> np.ndarray:
        """(s,) each row's squared distance from the mean."""
        offsets = self.offsets()
        return np.einsum("ij,ij->i", offsets, offsets) + self.residual


def take_sample(data: Rows, draw: Draw) -> Sample:
    """Equal rows merge, so a weight of 3 is three copies and the order of the input does not matter."""
    rows = data.gather(draw.indices)
    if sparse.issparse(rows) and rows.shape[1] <= _WIDEST:
        rows = rows.toarray()
    _, firsts, of_row = np.unique(_keys(rows), return_index=True, return_inverse=True)
    rows, mass = rows[firsts], np.bincount(of_row, draw.mass)
    return Sample(rows, *_sketch(rows), mass / mass.max(), np.bincount(of_row, draw.copies), draw.indices[firsts])


def group_means(rows: Any, mass: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """((count, d) weighted mean, (count,) mass) of the host rows with each label. Empty groups give zeros."""
    totals = np.bincount(labels, mass, count)
    shares = sparse.csr_array((mass / totals[labels], (labels, np.arange(len(labels)))), (count, len(labels)))
    means = shares @ rows
    return means.toarray() if sparse.issparse(means) else means, totals


def weighted_quantile(values: np.ndarray, mass: np.ndarray, share: Any) -> Any:
    return np.quantile(values, share, weights=mass, method="inverted_cdf")


def _keys(rows: Any) -> np.ndarray:
    if sparse.issparse(rows):
        rows = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], 2))
    return np.ascontiguousarray(rows + 0).view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def _sketch(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Wide rows on their leading principal axes, found by one round of subspace iteration."""
    s, d = rows.shape
    if d <= _WIDEST:
        return rows, np.zeros(s)
    with one_blas_thread():
        mean = np.asarray(rows.mean(axis=0)).ravel()
        if not sparse.issparse(rows):
            rows, mean = rows - mean, np.zeros_like(mean)
        points = np.random.default_rng(0).standard_normal((s, min(s, _SKETCH_COLUMNS)), rows.dtype)
        for _ in range(2):
            axes = np.linalg.qr(rows.T @ (points - points.mean(axis=0)))[0]
            points = rows @ axes - mean @ axes
        lengths = (rows * rows).sum(axis=1) - 2 * (rows @ mean) + mean @ mean
    return np.ascontiguousarray(points), np.maximum(lengths - (points * points).sum(axis=1), 0)
