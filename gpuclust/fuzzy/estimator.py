"""The scikit-learn face of immune-seeded fuzzy c-means."""

import os
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags

from gpuclust.backends import Array, Backend
from gpuclust.backends.cpu.center_distances import few_at_a_time
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import backend_holding
from gpuclust.core.extent import far_rows, measure_extent
from gpuclust.core.jobs import choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.validation import METRICS, check_choice, check_integer, check_number, checked_weights
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.fuzzy import labeling
from gpuclust.fuzzy.fitting import FitSettings, fit_centers
from gpuclust.fuzzy.inputs import checked_goal, checked_init, kept_seed, placed_init
from gpuclust.fuzzy.iteration import under_metric
from gpuclust.fuzzy.memory import ANONYMOUS_ROWS, MemoryCells, memory_cells
from gpuclust.fuzzy.points import WeightedPoints
from gpuclust.fuzzy.sample import Sampler
from gpuclust.fuzzy.seeding import Seeding, first_size
from gpuclust.selection.choice import Choice
from gpuclust.selection.levels import LevelClusterer

_USUAL_CLUSTERS, _USUAL_PASSES = 20, 25
_SMALL_CLUSTERS = f"A centre of fewer than {ANONYMOUS_ROWS} rows gives those rows away to whoever has the model"


class FuzzyCMeans(LevelClusterer):
    """Fuzzy c-means, seeded by an immune network that also finds the number of clusters (d-AIFCM).

    X may be an array on the host or the GPU, a data frame, a SciPy sparse matrix, a memory map, or any object with
    `shape`, `dtype` and slicing by rows. It is read in blocks. The model keeps no row of it.

    Parameters
    ----------
    n_clusters : int, optional
        At most the number of distinct rows. By default it is found.
    m : float or "auto"
        The fuzzifier, above 1; higher is softer. "auto" takes one of at most 2 at which the centres stay apart.
    init : "immune", "k-means++", "random" or array
        The first centres. A saved model holds its fitted centres in place of an array.
    sigma : float, optional
        Sets the count instead: clusters merge while that loses less than sigma² of the variance. At most 1.
    max_iter : int
    tol : float
        Stop once no centre moves more than `tol` times the RMS radius of the data.
    metric : "euclidean" or "cosine"
        "cosine" puts rows and centres at length 1. A row of zeros gets the label -1 and memberships of 0.
    random_state : int, NumPy generator or None
    backend : "auto", "cuda" or "cpu"
        "auto" keeps sparse input on the CPU; "cuda" makes it dense batch by batch.
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". The result does not depend on it.
    checkpoint : path, optional
        A folder. A killed fit repeats its seeding, and goes on from its last finished iteration.

    Attributes
    ----------
    labels_, n_clusters_, cluster_centers_
        The largest cluster comes first. A label is the nearest centre.
    levels_, choice_
        The counts worth a look, for `labels_at`, and the evidence behind them.
    count_reason_, candidate_counts_, count_scores_
        Why this count, and how the others scored. The count found scores highest.
    structure_ : str
        "clear" or "likely": a count holds over a wide or a narrow range of sigma. "weak": none does, and the levels'
        scores decided. "none": one cloud. "sites": a few distinct rows, each repeated.
    sigma_path_ : array
        Entry k - 1 is the largest `sigma` that gives at least k clusters. With both a count and another `init`, it
        and the scores are empty, and `structure_` is None.
    m_, n_iter_, converged_, backend_
        What ran. `n_iter_` counts the iterations over all rows at the final `m`.
    objective_ : float
        The sum of w u^m d² over the rows that are no outliers.
    partition_coefficient_, partition_entropy_ : float
        The weighted means of sum(u²) and of -sum(u ln u).
    xie_beni_ : float
        The mean objective over the least squared distance between centres. Lower is better.
    n_outliers_ : int
        Rows so far out that they are labelled, but pull no centre. Only with init="immune".

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, 8, centers=4, random_state=0)
    >>> model = FuzzyCMeans().fit(X)
    >>> model.memberships(X).shape
    (600, 4)

    References
    ----------
    J. C. Bezdek, Pattern Recognition with Fuzzy Objective Function Algorithms, 1981.
    J. Yu, Q. Cheng and H. Huang, "Analysis of the weighting exponent in the FCM", 2004.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        m: float | str = "auto",
        init: Any = "immune",
        sigma: float | None = None,
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        random_state: Any = 0,
        backend: str = "auto",
        memory_limit: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.sigma = sigma
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres and label the rows. Whole-number weights count as copies; others are relative."""
        m = self._checked_settings()
        matrix = self._matrix(X, fitting=True, accept_sparse=True)
        init = checked_init(self.init, matrix.shape[1])
        goal, owner = checked_goal(self.n_clusters, self.sigma, init), backend_holding(matrix)
        with limited_to(self.memory_limit):
            rows = self._rows(matrix, (goal.clusters or _USUAL_CLUSTERS) * _USUAL_PASSES)
            owner.require(8 * len(rows), f"labelling {len(rows):,} rows")
            weights = checked_weights(sample_weight, len(rows), rows.workers.backend)
            checkpoint = self._open_checkpoint(matrix, weights, init, rows.workers.backend_name)
            seed = kept_seed(self.random_state, checkpoint)
            sampler = Sampler(rows, self.metric, weights, seed, first_size(goal.clusters or 1))
            data = sampler.data
            settings = FitSettings(goal, placed_init(init, data), m, float(self.tol), int(self.max_iter), seed)
            state, seeding = fit_centers(sampler, settings, checkpoint)
            found = labeling.label_rows(data, state.model, owner)
            self.extent_ = measure_extent(rows, self.metric)
        order = np.argsort(-found.sizes, kind="stable")
        # Centres keep their own order inside, so that ties in `predict` fall as they did here.
        self._space, self._centers, self._numbers = data.space, state.model.centers, np.argsort(order)
        self._remember(seeding, found.sizes, data.dtype)
        del seeding  # its sample may be as large as the centres
        self.labels_ = _without_zero_rows(
            labeling.renumber(found.labels, self._numbers, owner), sampler.placed, -1, owner
        )
        centers = np.empty(self._centers.shape, data.dtype)
        for some in few_at_a_time(centers):
            centers[some] = data.space.restore(self._centers[order[some]])
        self.cluster_centers_, self.backend_ = owner.arrays.asarray(centers), rows.workers.backend_name
        self.m_, self.n_iter_, self.converged_ = state.model.m, state.iterations, state.converged
        self.objective_, self.xie_beni_, self.n_outliers_ = found.objective, found.xie_beni, found.outliers
        self.partition_coefficient_, self.partition_entropy_ = found.partition_coefficient, found.partition_entropy
        if (small := np.flatnonzero(found.members[order] < ANONYMOUS_ROWS)).size:
            names = f"cluster{'s' * (len(small) > 1)} {format_names(small.tolist())}"
            warnings.warn(f"{_SMALL_CLUSTERS}: {names}.", stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """(n,) the cluster of each row's nearest centre, or -1 for a row far outside the training data."""
        return self.predict_with_membership(X)[0]

    def predict_with_membership(self, X: Any) -> tuple[Array, Array]:
        """(n,) labels, and (n,) each row's membership in its own cluster, which is 0 where the label is -1."""
        return self._nearest(self._matrix(X, fitting=False, accept_sparse=True), self._centers, self._numbers)

    def memberships(self, X: Any) -> Array:
        """(n, n_clusters_) memberships. Each row's sum to 1, but those of a zero row under cosine are 0."""
        matrix = self._matrix(X, fitting=False, accept_sparse=True)
        with limited_to(self.memory_limit):
            rows, owner = self._rows(matrix, self.n_clusters_), backend_holding(matrix)
            model = Model(self._centers[np.argsort(self._numbers)], self.m_)
            memberships = labeling.all_memberships(WeightedPoints(rows, self._space), model, owner)
            return _without_zero_rows(memberships, rows.placed(self._space.metric), 0, owner)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_settings(self) -> float | None:
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)
        check_choice("metric", self.metric, METRICS)
        if isinstance(self.m, str) and self.m == "auto":
            return None
        check_number("m (unless 'auto')", self.m, 1, above=True)
        return float(self.m)

    def _rows(self, matrix: Any, center_passes: int) -> RowSource:
        n, d = matrix.shape
        # The GPU works on dense rows, which would waste what a sparse matrix saves.
        seconds = 0 if sparse.issparse(matrix) else 4e-11 * n * (d + 40) * center_passes
        return RowSource(matrix, choose_workers(self.backend, seconds, matrix))

    def _open_checkpoint(self, source: Any, weights: Array | None, init: Any, backend: str) -> Checkpoint:
        settings = self.get_params() | {"backend": backend, "memory_limit": None, "checkpoint": None}
        arrays = [source] if weights is None else [source, weights]
        if not isinstance(init, str):
            settings["init"] = init.tolist()
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        return Checkpoint.open(self.checkpoint, settings, *arrays)

    def _remember(self, seeding: Seeding | None, sizes: np.ndarray, dtype: Any) -> None:
        self._record(seeding.choice if seeding else Choice(len(sizes), "The number of clusters was given."))
        self.sigma_path_ = seeding.sigmas if seeding else np.zeros(0)
        self.structure_ = seeding.structure if seeding else None
        self._shares, self._cells = np.maximum(sizes, 1) / sizes.sum(), None
        if seeding:
            islands = slice(len(sizes) - seeding.islands, None)
            self._cells = memory_cells(seeding.network, self._centers[islands], self._shares[islands], dtype)

    def _labels_at(self, n_clusters: int, X: Any) -> Array:
        if X is None:
            raise InputError("fuzzy c-means keeps no rows, so labels_at needs them: labels_at(n_clusters, X)")
        matrix = self._matrix(X, fitting=False, accept_sparse=True)
        if n_clusters == self.n_clusters_:
            return self._nearest(matrix, self._centers, self._numbers)[0]
        for cells in (self._cells, MemoryCells(self._centers, self._shares)):
            if cells and max(n_clusters, self.n_clusters_) <= len(cells.mass):
                centers = under_metric(cells.centers(n_clusters, matrix.shape[1]), self._space.metric)
                return self._nearest(matrix, centers, np.arange(n_clusters))[0]
        # Cells so fine would give rows away, so they were not kept.
        finer = clone(self).set_params(n_clusters=n_clusters, sigma=None, init="immune", checkpoint=None)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _SMALL_CLUSTERS)
            return finer.fit_predict(matrix)

    def _nearest(self, matrix: Any, centers: np.ndarray, numbers: np.ndarray) -> tuple[Array, Array]:
        with limited_to(self.memory_limit):
            rows, owner = self._rows(matrix, len(centers)), backend_holding(matrix)
            labels, top = labeling.top_memberships(WeightedPoints(rows, self._space), Model(centers, self.m_), owner)
            labels = _without_zero_rows(
                labeling.renumber(labels, numbers, owner), rows.placed(self._space.metric), -1, owner
            )
            if self._extent():
                labels[owner.arrays.asarray(rows.collect(far_rows, self._extent()))] = -1
        top[labels < 0] = 0
        return labels, top


def _without_zero_rows(values: Array, placed: RowSource, fill: int, owner: Backend) -> Array:
    if placed.kept is not None:
        is_zero = np.ones(len(values), bool)
        is_zero[placed.kept] = False
        values[owner.arrays.asarray(is_zero)] = fill
    return values
