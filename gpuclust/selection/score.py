"""How well a labelling keeps near rows together, beyond what slicing one Gaussian cloud would achieve.

docs/dev/selection.md derives the score. It is taken on a bounded sample, from exact integer distances.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.backends.protocol.scoring import SAMPLE_SIZE
from gpuclust.core.jobs import Workers, choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.core.space import Space
from gpuclust.selection.cloud import is_featureless
from gpuclust.selection.quantise import choose_lattice

FEWEST_TESTED_ROWS = 100
_PROBES = 1024
_BYTES_PER_VALUE = 48  # of the sample, while its columns are sorted
_LEAST_DEPTH = 5
_COST_PER_NAT = 0.07
_SHARE_BY_LUCK = 0.2  # of the headroom
_FOLDED_COLUMNS = 1024
_FEWEST_STEPS = 3
_CLOUD_SIGNIFICANCE = 0.001


@dataclass(frozen=True)
class Grade:
    excess: float = 0.0  # precision above that of a Gaussian's slices
    headroom: float = 1.0  # the excess that a perfect precision would have
    entropy: float = 0.0  # of the cluster sizes, in nats
    separation: float = 0.0  # 0 at random, and 1 if every row is nearer to all its mates than to any stranger

    @property
    def score(self) -> float:
        """Higher is better. One cluster scores 0, and slices of a featureless cloud less."""
        return round(self.excess - _COST_PER_NAT * self.entropy, 9)

    @property
    def is_lucky(self) -> bool:
        """Whether slices of a Gaussian might do as well."""
        return self.excess < _SHARE_BY_LUCK * self.headroom


class _Tally:
    """One labelling of the sample, whose first rows are the probes."""

    def __init__(self, labels: np.ndarray) -> None:
        names, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.clusters, self._is_outlier = clusters.astype(np.int16), labels[:_PROBES] < 0
        self._shares = np.sort(sizes[names >= 0]) / max(sizes[names >= 0].sum(), 1)
        self._mates = mates = np.where(self._is_outlier, 0, sizes[clusters[:_PROBES]] - 1)
        self.is_split = len(self._shares) > 1
        # How many of its nearest each probe looks at: half as many as it has mates, and as many.
        half = np.minimum(np.maximum(mates // 2, _LEAST_DEPTH), len(labels) - 1)
        self.depths = np.array([half, np.maximum(mates, 2)], np.int16)

    def grade(self, hits: np.ndarray, variances: np.ndarray) -> Grade:
        """`hits` are the mates found at each of `depths`."""
        n, mates = len(self.clusters), self._mates
        near, whole = hits * (mates > 0) / self.depths
        entropy, at_random = float(-self._shares @ np.log(self._shares)), float(np.mean(mates)) / (n - 1)
        chance = at_random + chance_precision(variances, entropy, n)
        # A pair is no group. But a sample of very many groups holds some only once or twice, and those are excused.
        is_judged = (mates >= 2) | self._is_outlier | (n < SAMPLE_SIZE or np.median(mates) < 2)
        separation = (float(whole[is_judged].mean()) - at_random) / (1 - at_random)
        return Grade(float(near.mean()) - chance, 1 - chance, entropy, separation)


class Scorer:
    """Scores labellings of `rows`: a finite array or CSR matrix, without rows of zeros under cosine.

    It looks at no more than SAMPLE_SIZE of them, chosen by value, so the order of rows and columns does not matter.
    A weight of 3 counts as three copies. `backend` does the heavy steps, and all that is kept is on the host.
    """

    def __init__(
        self, rows: Any, metric: str = "euclidean", weights: np.ndarray | None = None, backend: Backend = CPU
    ) -> None:
        size = min(rows.shape[0], SAMPLE_SIZE)
        if size * (_BYTES_PER_VALUE * rows.shape[1] + 2 * _PROBES) > backend.arrays.available_bytes():
            backend = CPU  # which gives the same scores
        holder = CPU if sparse.issparse(rows) else backend
        rows = rows if sparse.issparse(rows) else backend.arrays.asarray(rows)
        self.backend, self.sample = backend, _draw(RowSource(rows, Workers(holder)), weights)
        rows = backend.arrays.asarray(_dense(rows[self.sample], holder))
        self._first_copies = to_host(backend.rows.first_copies(rows))
        if 2 * len(np.unique(self._first_copies)) <= len(rows):
            rows = backend.arrays.asarray(_unrounded(to_host(rows)))
            self._first_copies = to_host(backend.rows.first_copies(rows))
        if metric == "haversine":  # chords rank pairs as arcs do
            rows, metric = backend.arrays.asarray(Space(metric).transform(to_host(rows), CPU)), "cosine"
        self._rows, self._metric, self._points = to_host(rows), metric, _points(rows, metric, backend)

    def score(self, labels: np.ndarray) -> float:
        """Of `labels`, one for each row given. A row labelled -1 counts as a miss."""
        return self.grade(labels).score

    def leak(self, labels: np.ndarray) -> float:
        """The share of each row's few nearest that lie in another cluster."""
        labels = np.asarray(labels)[self.sample]
        nearest = self._neighbours[:, : min(_LEAST_DEPTH, len(labels) - 1)]
        return float(np.mean(labels[nearest] != labels[: len(nearest), None])) if nearest.size else 0.0

    def grade(self, labels: np.ndarray) -> Grade:
        return self.grade_all([labels])[0]

    def grade_all(self, labellings: Sequence[np.ndarray]) -> list[Grade]:
        tallies = [_Tally(np.asarray(labels)[self.sample]) for labels in labellings]
        if not (splits := [tally for tally in tallies if tally.is_split]):
            return [Grade()] * len(tallies)
        clusters, depths = np.array([tally.clusters for tally in splits]), np.array([tally.depths for tally in splits])
        hits = iter(self.backend.scoring.count_mates(self._neighbours, clusters, depths))
        return [tally.grade(next(hits), self._variances) if tally.is_split else Grade() for tally in tallies]

    @cached_property
    def is_cloud(self) -> bool:
        """Whether the rows pass for one Gaussian, evenly filled box or even sphere."""
        # Copies are no further evidence, unless they leave too few rows to test.
        tested, copies = np.unique(self._first_copies, return_counts=True)
        shares = copies / len(self.sample)
        if shares @ shares > 1 / FEWEST_TESTED_ROWS:
            tested, shares = np.arange(len(self.sample)), np.full(len(self.sample), 1 / len(self.sample))
        views = [self._points]
        if self._metric == "cosine":
            rows = self.backend.arrays.asarray(self._rows)
            views = [to_host(self.backend.rows.unit_rows(rows)), _points(rows, "euclidean", self.backend)]
        with one_blas_thread():
            return any(is_featureless(view[tested], shares, _CLOUD_SIGNIFICANCE) for view in views)

    @cached_property
    def flag_share(self) -> float:
        """The share of the variance in columns of two values, such as those that stand for a category."""
        if not (is_flag := is_at_an_end(self._rows).all(axis=0)).any():
            return 0.0
        variances = self._points.var(axis=0)
        return float(variances[is_flag].sum() / (variances.sum() or 1))

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """(probes, sample) int16: the rows by their distance from each probe, which itself comes last."""
        return self.backend.scoring.rank_rows(self._points, min(_PROBES, len(self._points)))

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


def is_at_an_end(rows: np.ndarray) -> np.ndarray:
    """Which values are the least or greatest of their column, as all of a flag's are."""
    return (rows == rows.min(axis=0)) | (rows == rows.max(axis=0))


def sample_scorer(matrix: Any, metric: str = "euclidean") -> tuple[np.ndarray, Scorer]:
    """(ascending row numbers, the scorer of those rows) for any checked matrix, on either side."""
    whole = RowSource(matrix, choose_workers("auto", 0, matrix))
    rows = whole.placed(metric) or whole
    numbers = np.sort(draw_rows(rows, SAMPLE_SIZE))
    scorer = Scorer(rows.read(numbers), metric, backend=rows.workers.backend)
    return numbers if rows.kept is None else rows.kept[numbers], scorer


def _points(rows: Array, metric: str, backend: Backend) -> np.ndarray:
    return to_host(choose_lattice(rows, metric, backend).quantise(rows, backend))


def _unrounded(rows: np.ndarray) -> np.ndarray:
    """For rows that are mostly copies: evenly spaced values spread over their step, so that rounding makes no gaps."""
    rows, offsets = rows.astype(np.float64), np.random.default_rng(0).random(rows.shape[::-1]) - 0.5
    for column, offset in zip(rows.T, offsets, strict=True):
        steps = np.diff(np.unique(column))
        if len(steps) >= _FEWEST_STEPS and np.median(steps) < 1.001 * steps.min():
            column += steps.min() * offset
    return rows


def _dense(rows: Any, backend: Backend) -> Array:
    """Rows of floats. Wide sparse ones are folded with random signs (a count sketch), which keeps distances roughly."""
    if sparse.issparse(rows):
        if (d := rows.shape[1]) > _FOLDED_COLUMNS:
            random = np.random.default_rng(0)
            folds = (np.arange(d), random.integers(_FOLDED_COLUMNS, size=d))
            rows = rows @ sparse.csr_array((random.choice([-1.0, 1.0], d), folds), (d, _FOLDED_COLUMNS))
        rows = rows.toarray()
    return backend.xp.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def _draw(rows: RowSource, weights: np.ndarray | None) -> np.ndarray:
    """Row numbers in random order, with repeats in proportion to the weights."""
    order = draw_rows(rows, len(rows))
    if weights is None or (weights == 1).all():
        return order[:SAMPLE_SIZE]
    ends = np.cumsum(weights[order], dtype=np.float64)
    size = min(max(len(order), round(ends[-1])), SAMPLE_SIZE)
    drawn = order[np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))]
    return np.random.default_rng(0).permutation(drawn)
