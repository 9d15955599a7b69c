"""The DBSCAN estimator."""

import os
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import Array, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import backend_holding, like_input, open_matrix
from gpuclust.core.jobs import Workers, choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.validation import check_integer, check_number, checked_weights, float_type
from gpuclust.density.base import DensityClusterer, placed_rows
from gpuclust.density.close_pairs import cluster_pairs, few_pairs
from gpuclust.density.neighborhoods import Neighborhoods
from gpuclust.geometry.neighbors import search_seconds
from gpuclust.geometry.pairs import StreamedPoints
from gpuclust.geometry.points import connect, distinct_points, place
from gpuclust.geometry.predict import TrainingSearch
from gpuclust.graph.components import large_components


class DBSCAN(DensityClusterer):
    """Exact DBSCAN with scikit-learn's parameters and labels, in linear memory however many pairs `eps` joins.

    Parameters
    ----------
    eps : float
        Rows at most this far apart are neighbours.
    min_samples : int
        A core row has this many neighbours, itself included, or that much `sample_weight` among them.
    metric : "euclidean", "cosine" or "haversine"
        Under cosine, rows of zeros are noise. Haversine takes latitude, longitude and `eps` in radians.
    metric_params, algorithm, leaf_size, p, n_jobs
        Accepted as in scikit-learn. They change nothing here.
    backend : "auto", "cuda" or "cpu"
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". It never changes the result.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    labels_ : (n,) int32; -1 is noise. Clusters are numbered in the order of their first core rows, and a border row
        joins the lowest that reaches it.
    core_sample_indices_ : the core rows, ascending
    components_ : their values
    n_clusters_ : int
    count_reason_ : str
    training_rows_ : the rows, which `predict` searches; a file or other row source is referred to, not copied
    effective_metric_, backend_ : str

    Examples
    --------
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [2], [7], [8], [20]]).tolist()
    [0, 0, 0, 1, 1, -1]

    References
    ----------
    Ester, Kriegel, Sander and Xu, "A density-based algorithm for discovering clusters in large spatial databases with
    noise", 1996.
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.backend = backend
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A row's `sample_weight` counts towards `min_samples`, for itself and its neighbours. It may be negative."""
        metric = self._checked_metric(self.p)
        check_number("eps", self.eps, 0, above=True)
        check_integer("min_samples", self.min_samples, 1)
        matrix = self._matrix(X, fitting=True)
        with limited_to(self.memory_limit):
            workers = choose_workers(self.backend, search_seconds(*matrix.shape), matrix)
            weights = checked_weights(sample_weight, matrix.shape[0], workers.backend, signed=True)
            self._keep_rows(X, matrix, metric, workers)
            labels, cores = self._cluster(matrix, weights, workers)
        self.extent_ = None  # `eps` alone keeps far rows out
        self.core_sample_indices_ = like_input(cores, matrix)
        rule = f"Asking for {self.min_samples:,} rows within a distance of {self.eps:.4g}"
        self._keep_labels(labels, int(labels.max()) + 1, matrix, rule)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest core row, or -1 if that is farther than `eps`."""
        matrix = self._matrix(X, fitting=False)
        with limited_to(self.memory_limit):
            search = TrainingSearch(self, self.effective_metric_, matrix, self.core_sample_indices_)
            distances, numbers = search.nearest(1)
        labels = search.workers.backend.arrays.asarray(self.labels_)[numbers[:, 0]]
        labels[distances[:, 0] > self.eps] = -1
        return like_input(labels, matrix)

    @property
    def components_(self) -> Array:
        check_is_fitted(self)
        matrix, backend = open_matrix(self.training_rows_), backend_holding(self.labels_)
        if not self.core_sample_indices_.size:
            return backend.xp.empty((0, matrix.shape[1]), float_type(matrix))
        return RowSource(matrix).read(to_host(self.core_sample_indices_), backend)

    def _cluster(self, matrix: Any, weights: Array | None, workers: Workers) -> tuple[Array, Array]:
        """(labels, core rows). Clusters are the trees of the core points' spanning forest, with no edge above eps."""
        backend, xp, (n, d) = workers.backend, workers.backend.xp, matrix.shape
        k = max(min(int(self.min_samples), n) - 1, backend.search.list_length(n, d))
        placement = place(matrix, self.effective_metric_, k, workers)
        rows, labels = placed_rows(placement, backend), xp.full(n, -1, np.int32)
        if not rows.size:
            return labels, rows.astype(np.int64)
        settings = {"dbscan": (self.effective_metric_, float(self.eps), int(self.min_samples))}
        checkpoint = Checkpoint.open(self.checkpoint, settings, matrix, *([] if weights is None else [weights]))
        distinct, limit = distinct_points(placement.points, backend), placement.space.squared_limit(self.eps)
        totals = distinct.weigh(None if weights is None else weights[rows], backend)

        def of_rows(of_points: Array, is_core: Array) -> tuple[Array, Array]:
            labels[rows] = of_points[distinct.of_row]
            return labels, rows[is_core[distinct.of_row]].astype(np.int64)

        is_in_parts = self.checkpoint is not None or isinstance(distinct.points, StreamedPoints)
        if not is_in_parts and (pairs := few_pairs(distinct.points, limit, backend)):
            return of_rows(*cluster_pairs(*pairs, totals, int(self.min_samples), backend))

        def search(points: np.ndarray) -> tuple[Array, Array]:
            some = RowSource(matrix, workers).read(to_host(rows[distinct.first_rows[points]]))
            return TrainingSearch(self, self.effective_metric_, some).within(self.eps)[1:]

        around = Neighborhoods(limit, weights, totals, int(self.min_samples), search, backend)
        found: list[Array] = []

        def cores(lists: Neighbors) -> Array:
            found[:] = around.find_cores(lists)
            return xp.where(found[0], 0.0, np.inf)

        lists, forest = connect(distinct.points, k, limit, backend, cores=cores, checkpoint=checkpoint)
        (is_core, is_open), of_row = found, xp.zeros(n, np.int32)
        of_row[rows] = distinct.of_row
        of_cores = large_components(forest.edges, is_core, 1, backend)[1]
        return of_rows(around.with_borders(of_cores, lists, is_open, of_row), is_core)
