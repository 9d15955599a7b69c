"""How well a labelling keeps near rows together, beyond what slicing one Gaussian cloud would achieve.

docs/dev/selection.md derives the score. It is taken on a bounded sample, on the host, from exact integer distances.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, to_host
from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.core.jobs import Part
from gpuclust.selection.cloud import is_featureless
from gpuclust.selection.quantise import choose_frame

SAMPLE_SIZE = 4096
_PROBES = 1024
_LEAST_DEPTH = 5
_COST_PER_NAT = 0.07
_FOLDED_COLUMNS = 1024
_CLOUD_SIGNIFICANCE = 0.001


@dataclass(frozen=True)
class Grade:
    excess: float  # precision above that of a Gaussian's slices
    entropy: float  # of the cluster sizes, in nats

    @property
    def score(self) -> float:
        """Higher is better. One cluster scores 0, and slices of a featureless cloud less."""
        return round(self.excess - _COST_PER_NAT * self.entropy, 9)


class Scorer:
    """Scores labellings of `rows`: a finite host array or CSR matrix, without rows of zeros under cosine.

    It looks at no more than SAMPLE_SIZE of them, chosen by value, so the order of rows and columns does not matter.
    A weight of 3 counts as three copies.
    """

    def __init__(self, rows: Any, metric: str = "euclidean", weights: np.ndarray | None = None) -> None:
        rows = _dense(rows)
        points = choose_frame(rows, metric, CPU).quantise(rows, CPU)
        self.sample = _sample_by_value(points, weights)
        self._rows, self._metric = rows[self.sample], metric
        self._points = points[self.sample].astype(np.float64)

    def score(self, labels: np.ndarray) -> float:
        """Of `labels`, one for each row given. A row labelled -1 counts as a miss."""
        return self.grade(labels).score

    def grade(self, labels: np.ndarray) -> Grade:
        labels = np.asarray(labels)[self.sample]
        n, (names, clusters, sizes) = len(labels), np.unique(labels, return_inverse=True, return_counts=True)
        shares = sizes[names >= 0] / max(sizes[names >= 0].sum(), 1)
        if len(shares) < 2:
            return Grade(0.0, 0.0)
        probes = np.arange(len(self._ranks))
        mates = np.where(names >= 0, sizes - 1, 0)[clusters[probes]]
        depths = np.maximum(mates // 2, min(_LEAST_DEPTH, n - 1)).astype(np.int16)
        clusters = clusters.astype(np.int16)
        is_hit = (self._ranks < depths[:, None]) & (clusters == clusters[probes, None])
        hits = np.bitwise_count(np.packbits(is_hit, axis=1)).sum(axis=1) * (mates > 0)
        entropy = float(-np.sort(shares) @ np.log(np.sort(shares)))
        precision = float(np.mean(hits / depths - mates / (n - 1)))
        return Grade(precision - chance_precision(self._variances, entropy, n), entropy)

    @cached_property
    def is_cloud(self) -> bool:
        """Whether the rows pass for one Gaussian, evenly filled box or even sphere."""
        shares = np.full(len(self.sample), 1 / len(self.sample))
        views = [self._points]
        if self._metric == "cosine":
            views = [
                CPU.rows.unit_rows(self._rows),
                choose_frame(self._rows, "euclidean", CPU).quantise(self._rows, CPU),
            ]
        with one_blas_thread():
            return any(is_featureless(view, shares, _CLOUD_SIGNIFICANCE) for view in views)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """(probes, sample) int16: each row's place among the probe's neighbours. The probe itself comes last."""
        points, probes = self._points, np.arange(min(_PROBES, len(self._points)))
        # Whole numbers below 2**53, so the product is exact, and the low bits carry the row through the sort.
        keys = (points[probes] * (-2 * SAMPLE_SIZE)) @ points.T
        keys += np.einsum("ij,ij->i", points, points) * SAMPLE_SIZE + np.arange(len(points))
        keys[probes, probes] = 2**52 + probes
        keys.sort(axis=1)
        ranks = np.empty(keys.shape, np.int16)
        ranks[probes[:, None], keys.astype(np.int64) & (SAMPLE_SIZE - 1)] = np.arange(len(points), dtype=np.int16)
        return ranks

    @cached_property
    def _variances(self) -> np.ndarray:
        """Along the principal axes, descending, in any unit."""
        offsets = self._points[:_PROBES] - np.rint(self._points[:_PROBES].mean(axis=0))
        offsets = offsets if offsets.shape[1] < len(offsets) else offsets.T
        with one_blas_thread():
            return np.linalg.eigvalsh(offsets.T @ offsets)[::-1].clip(1e-9)


def chance_precision(variances: np.ndarray, entropy: float, n: int) -> float:
    """The precision of modularity clusters of this entropy among n Gaussian rows with these descending variances.

    The formula was fitted to Leiden's clusters on 23 spectra, and is off by 0.03 on average.
    """
    # Cutting the widest axes first leaves cells of one variance along those (reverse water-filling).
    widest = np.exp(np.max((np.cumsum(np.log(variances)) - 2 * entropy) / np.arange(1, len(variances) + 1)))
    dimensions = np.sum(np.minimum(variances / widest, 1) ** 2)
    size = n * np.exp(-entropy)
    return float(-np.expm1(-entropy) * (3.9 / (dimensions + 4) + 0.67 / np.sqrt(size)) * min(size / 8, 1))


def sample_scorer(matrix: Any, metric: str = "euclidean") -> tuple[np.ndarray, Scorer]:
    """(ascending row numbers, the scorer of those rows) for any checked matrix, on either side."""
    n = matrix.shape[0]
    numbers = np.sort(np.random.default_rng(0).choice(n, min(n, 4 * SAMPLE_SIZE), replace=False))
    rows = Part(matrix, numbers).read()
    rows = _dense(rows if sparse.issparse(rows) else to_host(rows))
    is_placed = rows.any(axis=1) if metric == "cosine" and rows.any() else slice(None)
    return numbers[is_placed], Scorer(rows[is_placed], metric)


def _dense(rows: Any) -> np.ndarray:
    """Rows of floats. Wide sparse ones are folded with random signs (a count sketch), which keeps distances roughly."""
    if sparse.issparse(rows):
        if (d := rows.shape[1]) > _FOLDED_COLUMNS:
            random = np.random.default_rng(0)
            folds = (np.arange(d), random.integers(_FOLDED_COLUMNS, size=d))
            rows = rows @ sparse.csr_array((random.choice([-1.0, 1.0], d), folds), (d, _FOLDED_COLUMNS))
        rows = rows.toarray()
    return np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def _sample_by_value(points: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Row numbers in a random-looking order that follows from the values alone."""
    order = np.argsort(value_keys(points), kind="stable")
    if weights is None or (weights == 1).all():
        return order[:SAMPLE_SIZE]
    ends = np.cumsum(weights[order], dtype=np.float64)
    size = min(max(len(order), round(ends[-1])), SAMPLE_SIZE)
    drawn = order[np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))]
    return np.random.default_rng(0).permutation(drawn)


def value_keys(points: np.ndarray) -> np.ndarray:
    """(n,) uint64 hashes of integer points, the same for any order of the rows and of the columns."""
    multipliers = _scramble(points.sum(axis=0) + (np.einsum("ij,ij->j", points, points, dtype=np.int64) << 20))
    return _scramble(points @ multipliers.view(np.int64))


def _scramble(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    x = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> 31
