"""Exact neighbour searches behind scikit-learn's interface."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import Array, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.core.estimator import Estimator, backend_holding, like_input, rows_to_keep
from gpuclust.core.jobs import choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.space import refuse_unplaced
from gpuclust.core.validation import check_choice, check_integer, check_number, searched_metric
from gpuclust.errors import InputError
from gpuclust.geometry.predict import TrainingSearch

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
_MODES = ("connectivity", "distance")


class _Neighbors(Estimator):
    """Fitting keeps the rows. The first search arranges them, and later ones reuse that."""

    n_neighbors: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X to search among."""
        self._check_parameters()
        metric = searched_metric(self.metric, self.metric_params, self.p)
        matrix = self._matrix(X, fitting=True)
        with limited_to(self.memory_limit):
            self._check_rows(matrix, metric)
        self.effective_metric_, self.effective_metric_params_ = metric, dict[str, Any]()
        self.training_rows_, self.n_samples_fit_ = rows_to_keep(X, matrix), matrix.shape[0]
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """(distances, indices), each (len(X), n_neighbors), nearest first. Ties go to the lower index.

        Without X, the neighbours of the fitted rows, each of which is left out of its own list.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", k, 1)
        with limited_to(self.memory_limit):
            search = self._search(X)
            if k > self.n_samples_fit_ - (X is None):
                raise InputError(
                    f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, "
                    f"but n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}"
                )
            distances, indices = search.nearest(int(k))
        indices = like_input(indices, search.matrix).astype(np.int64)
        return (like_input(distances, search.matrix), indices) if return_distance else indices

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a CSR matrix of ones or distances. Each row's entries are stored nearest first."""
        check_choice("mode", mode, _MODES)
        distances, indices = self.kneighbors(X, n_neighbors)
        return self._lists_graph(distances, indices, mode)

    def _lists_graph(self, distances: Array, indices: Array, mode: str) -> Any:
        row_starts = backend_holding(indices).xp.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(distances.ravel(), indices.ravel(), row_starts, mode)

    def _graph(self, distances: Array, columns: Array, row_starts: Array, mode: str) -> Any:
        backend = backend_holding(columns)
        values = distances if mode == "distance" else backend.xp.ones_like(distances)
        return backend.arrays.csr_matrix(values, columns, row_starts, (len(row_starts) - 1, self.n_samples_fit_))

    def _search(self, X: Any) -> TrainingSearch:
        check_is_fitted(self)
        matrix = None if X is None else self._matrix(X, fitting=False)
        if matrix is not None and self.effective_metric_ == "cosine":
            self._check_rows(matrix, "cosine")
        return TrainingSearch(self, self.effective_metric_, matrix)

    def _check_rows(self, matrix: Any, metric: str) -> None:
        for _ in RowSource(matrix, choose_workers(self.backend, 0, matrix)).map(refuse_unplaced, metric):
            pass

    def _check_parameters(self) -> None:
        if self.n_neighbors is not None:  # scikit-learn allows none, for radius searches
            check_integer("n_neighbors", self.n_neighbors, 1)
        check_choice("algorithm", self.algorithm, ALGORITHMS)


class NearestNeighbors(_Neighbors):
    """Exact nearest-neighbour and radius searches, in place of `sklearn.neighbors.NearestNeighbors`.

    Rows on a GPU give results there. Distances are float64, whatever the input.

    Parameters
    ----------
    n_neighbors : int
        The default of `kneighbors`.
    radius : float
        The default of `radius_neighbors`. A pair at exactly this distance is included.
    metric : "minkowski" (with p=2), "euclidean", "l2", "cosine" or "haversine"
        Haversine takes latitude and longitude, and gives distances, in radians. Cosine refuses a row of zeros.
    algorithm, leaf_size, p, metric_params, n_jobs
        Accepted as scikit-learn's. They change nothing.
    backend : "auto", "cuda" or "cpu"
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". Rows that do not fit are searched in parts, with the same result.

    Attributes
    ----------
    effective_metric_ : str
    n_samples_fit_, n_features_in_ : int
    training_rows_ : the fitted rows; a file or other row source is referred to, not copied

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [3]]).kneighbors([[2.5]])
    (array([[0.5, 1.5]]), array([[2, 1]]))

    References
    ----------
    Bentley, "Multidimensional binary search trees used for associative searching", CACM 18(9), 1975.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.backend = backend
        self.memory_limit = memory_limit

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """(distances, indices), each an array that holds one array for each row of X.

        A row's neighbours ascend by index, or with `sort_results` by distance. Without X, the neighbours of the fitted
        rows, each of which is left out of its own list.
        """
        distances, columns, row_starts = self._pairs(X, radius, sort_results)
        indices = _ragged(columns.astype(np.int64), row_starts)
        return (_ragged(distances, row_starts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or distances. A distance of 0 is stored."""
        check_choice("mode", mode, _MODES)
        distances, columns, row_starts = self._pairs(X, radius, sort_results)
        return self._graph(distances, columns, row_starts, mode)

    def _pairs(self, X: Any, radius: float | None, by_distance: bool) -> list[Array]:
        radius = self.radius if radius is None else radius
        if radius != np.inf:
            check_number("radius", radius, 0)
        with limited_to(self.memory_limit):
            search = self._search(X)
            distances, columns, row_starts = search.within(radius)
        if by_distance:
            xp = search.workers.backend.xp
            order = xp.argsort(distances, kind="stable")
            order = order[xp.argsort(xp.searchsorted(row_starts, order, side="right"), kind="stable")]
            distances, columns = distances[order], columns[order]
        return [like_input(part, search.matrix) for part in (distances, columns, row_starts)]


def _ragged(values: Array, row_starts: Array) -> np.ndarray:
    starts = to_host(row_starts).tolist()
    return np.fromiter((values[start:stop] for start, stop in pairwise(starts)), object, len(starts) - 1)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Neighbors):
    """Rows to their exact neighbour graph, in place of `sklearn.neighbors.KNeighborsTransformer`.

    The graph is a CSR matrix whose rows are equally long and stored nearest first. `fit_transform` puts each row
    itself first, even among copies, as scanpy needs.

    Parameters
    ----------
    n_neighbors : int
        Under mode="distance" each row has one entry more, since a fitted row is its own nearest.
    mode : "distance" or "connectivity"
        Whether the entries are distances or ones.
    metric, algorithm, leaf_size, p, metric_params, n_jobs, backend, memory_limit
        As for `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, n_samples_fit_, n_features_in_, training_rows_ : as for `NearestNeighbors`

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).indices.tolist()
    [0, 1, 1, 0, 2, 1]

    References
    ----------
    Wolf, Angerer and Theis, "SCANPY: large-scale single-cell gene expression data analysis", Genome Biology 19, 2018.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.backend = backend
        self.memory_limit = memory_limit

    def transform(self, X: Any) -> Any:
        """(len(X), n_samples_fit_) the graph from the rows of X to their nearest fitted rows."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The graph among the rows of X, from one search that serves both ends of each pair."""
        self.fit(X)
        others, xp = self.n_neighbors - (self.mode != "distance"), backend_holding(self.training_rows_).xp
        lists = [(xp.zeros((self.n_samples_fit_, 1)), xp.arange(self.n_samples_fit_)[:, None])]
        lists += [self.kneighbors(None, others)] if others else []
        distances, indices = map(xp.hstack, zip(*lists, strict=True))
        return self._lists_graph(distances, indices, self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_choice("mode", self.mode, _MODES)
