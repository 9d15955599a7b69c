"""How well a labelling keeps near rows together, beyond what slicing one Gaussian cloud would achieve.

docs/dev/selection.md derives the score. It is taken on a bounded sample, on the host, from exact integer distances.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU
from gpuclust.backends.cpu.threads import map_blocks, one_blas_thread, run_blocks, spans
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.jobs import choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.core.space import Space
from gpuclust.selection.cloud import is_featureless
from gpuclust.selection.quantise import choose_lattice

SAMPLE_SIZE = 4096
FEWEST_TESTED_ROWS = 100
_PROBES = 1024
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


class Scorer:
    """Scores labellings of `rows`: a finite host array or CSR matrix, without rows of zeros under cosine.

    It looks at no more than SAMPLE_SIZE of them, chosen by value, so the order of rows and columns does not matter.
    A weight of 3 counts as three copies.
    """

    def __init__(self, rows: Any, metric: str = "euclidean", weights: np.ndarray | None = None) -> None:
        self.sample = _draw(rows, weights)
        self._rows, self._metric = _unrounded(_dense(rows[self.sample])), metric
        if metric == "haversine":  # chords rank pairs as arcs do
            self._rows, self._metric = Space(metric).transform(self._rows, CPU), "cosine"
        self._points = _points(self._rows, self._metric)

    def score(self, labels: np.ndarray) -> float:
        """Of `labels`, one for each row given. A row labelled -1 counts as a miss."""
        return self.grade(labels).score

    def leak(self, labels: np.ndarray) -> float:
        """The share of each row's few nearest that lie in another cluster."""
        labels = np.asarray(labels)[self.sample]
        nearest = self._neighbours[:, : min(_LEAST_DEPTH, len(labels) - 1)]
        return float(np.mean(labels[nearest] != labels[: len(nearest), None])) if nearest.size else 0.0

    def grade_all(self, labellings: Sequence[np.ndarray]) -> list[Grade]:
        self._neighbours, self._variances  # noqa: B018 (once, before the threads need them)
        return list(map_blocks(self.grade, labellings))

    def grade(self, labels: np.ndarray) -> Grade:
        labels = np.asarray(labels)[self.sample]
        n, (names, clusters, sizes) = len(labels), np.unique(labels, return_inverse=True, return_counts=True)
        shares = np.sort(sizes[names >= 0]) / max(sizes[names >= 0].sum(), 1)
        if len(shares) < 2:
            return Grade()
        clusters = clusters.astype(np.int16)
        own = clusters[: len(self._neighbours)]
        mates = np.where(names >= 0, sizes - 1, 0)[own]
        # For each probe, the share of mates among its nearest: half as many as it has mates, and as many.
        depths = np.array([np.minimum(np.maximum(mates // 2, _LEAST_DEPTH), n - 1), np.maximum(mates, 2)], np.int16)
        near, whole = _mates_within(self._neighbours, clusters, depths) * (mates > 0) / depths
        entropy, at_random = float(-shares @ np.log(shares)), float(np.mean(mates)) / (n - 1)
        chance = at_random + chance_precision(self._variances, entropy, n)
        # A pair is no group. But a sample of very many groups holds some only once or twice, and those are excused.
        is_judged = (mates >= 2) | (names[own] < 0) | (n < SAMPLE_SIZE or np.median(mates) < 2)
        separation = (float(whole[is_judged].mean()) - at_random) / (1 - at_random)
        return Grade(float(near.mean()) - chance, 1 - chance, entropy, separation)

    @cached_property
    def is_cloud(self) -> bool:
        """Whether the rows pass for one Gaussian, evenly filled box or even sphere."""
        # Copies are no further evidence, unless they leave too few rows to test.
        distinct = merge_duplicates(np.ascontiguousarray(self._rows), CPU)
        tested, shares = distinct.first_rows, distinct.copies / len(self.sample)
        if shares @ shares > 1 / FEWEST_TESTED_ROWS:
            tested, shares = np.arange(len(self.sample)), np.full(len(self.sample), 1 / len(self.sample))
        views = [self._points]
        if self._metric == "cosine":
            views = [CPU.rows.unit_rows(self._rows), _points(self._rows, "euclidean")]
        with one_blas_thread():
            return any(is_featureless(view[tested], shares, _CLOUD_SIGNIFICANCE) for view in views)

    @cached_property
    def flag_share(self) -> float:
        """The share of the variance in columns of two values, such as those that stand for a category."""
        rows, variances = self._rows, self._points.var(axis=0)
        is_flag = ((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))).all(axis=0)
        return float(variances[is_flag].sum() / (variances.sum() or 1))

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """(probes, sample) int16: the rows by their distance from each probe, which itself comes last."""
        points, n = self._points, len(self._points)
        offsets = np.einsum("ij,ij->i", points, points) * SAMPLE_SIZE + np.arange(n)
        neighbours = np.empty((min(_PROBES, n), n), np.int16)

        def rank(span: slice) -> None:
            # Whole numbers below 2**53, so the product is exact, and the low bits carry the row through the sort.
            keys = (points[span] * (-2 * SAMPLE_SIZE)) @ points.T
            keys += offsets
            np.fill_diagonal(keys[:, span], 2**52 + np.arange(n)[span])
            keys.sort(axis=1)
            neighbours[span] = keys.astype(np.int64) & (SAMPLE_SIZE - 1)

        run_blocks(rank, spans(len(neighbours), _PROBES // 16))
        return neighbours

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
    whole = RowSource(matrix, choose_workers("auto", 0, matrix))
    rows = whole.placed(metric) or whole
    numbers = np.sort(draw_rows(rows, SAMPLE_SIZE))
    return numbers if rows.kept is None else rows.kept[numbers], Scorer(rows.read(numbers, CPU), metric)


def _mates_within(neighbours: np.ndarray, clusters: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """For each row of `depths`, how many of so many of each probe's nearest lie in its cluster."""
    counts, reaches = np.empty(depths.shape), depths.max(axis=0)
    octaves = np.frexp(reaches)[1]  # probes that look about as far go together, so that small clusters cost little
    for octave in np.unique(octaves):
        probes = np.flatnonzero(octaves == octave)
        width = reaches[probes].max()
        is_hit = np.arange(width, dtype=np.int16) < depths[:, probes, None]
        is_hit &= clusters.take(neighbours[probes, :width]) == clusters[probes, None]
        counts[:, probes] = np.bitwise_count(np.packbits(is_hit, axis=2)).sum(axis=2)
    return counts


def _points(rows: np.ndarray, metric: str) -> np.ndarray:
    return choose_lattice(rows, metric, CPU).quantise(rows, CPU).astype(np.float64)


def _unrounded(rows: np.ndarray) -> np.ndarray:
    """If most rows are copies, columns of evenly spaced values are spread over their step: rounding makes no gaps."""
    if 2 * len(np.unique(CPU.rows.first_copies(rows))) > len(rows):
        return rows
    rows, offsets = rows.astype(np.float64), np.random.default_rng(0).random(rows.shape[::-1]) - 0.5
    for column, offset in zip(rows.T, offsets, strict=True):
        steps = np.diff(np.unique(column))
        if len(steps) >= _FEWEST_STEPS and np.median(steps) < 1.001 * steps.min():
            column += steps.min() * offset
    return rows


def _dense(rows: Any) -> np.ndarray:
    """Rows of floats. Wide sparse ones are folded with random signs (a count sketch), which keeps distances roughly."""
    if sparse.issparse(rows):
        if (d := rows.shape[1]) > _FOLDED_COLUMNS:
            random = np.random.default_rng(0)
            folds = (np.arange(d), random.integers(_FOLDED_COLUMNS, size=d))
            rows = rows @ sparse.csr_array((random.choice([-1.0, 1.0], d), folds), (d, _FOLDED_COLUMNS))
        rows = rows.toarray()
    return np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def _draw(rows: Any, weights: np.ndarray | None) -> np.ndarray:
    """Row numbers in random order, with repeats in proportion to the weights."""
    order = draw_rows(RowSource(rows), rows.shape[0])
    if weights is None or (weights == 1).all():
        return order[:SAMPLE_SIZE]
    ends = np.cumsum(weights[order], dtype=np.float64)
    size = min(max(len(order), round(ends[-1])), SAMPLE_SIZE)
    drawn = order[np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))]
    return np.random.default_rng(0).permutation(drawn)
