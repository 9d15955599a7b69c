"""The HDBSCAN estimator."""

import copy
import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust import progress
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.estimator import backend_holding, like_input, numbers_by_size, open_matrix
from gpuclust.core.extent import measure_extent
from gpuclust.core.jobs import Part, choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.space import choose_space, zero_rows
from gpuclust.core.validation import check_choice, check_integer, check_number
from gpuclust.density.base import DensityClusterer
from gpuclust.density.centers import centroids, medoids
from gpuclust.density.condensing import condense, density_at, outlier_scores
from gpuclust.density.extraction import Extraction, extract, strengths
from gpuclust.density.memberships import memberships
from gpuclust.density.reachability import reachability_tree
from gpuclust.errors import InputError
from gpuclust.geometry.neighbors import search_seconds
from gpuclust.geometry.predict import TrainingSearch
from gpuclust.geometry.spanning import SpanningTree
from gpuclust.graph.components import large_components
from gpuclust.graph.dendrogram import linkage_matrix

_SELECTION_PARAMETERS = {
    "min_cluster_size",
    "cluster_selection_epsilon",
    "max_cluster_size",
    "cluster_selection_method",
    "allow_single_cluster",
    "store_centers",
}
_VALUES_AT_ONCE = 1 << 22


class HDBSCAN(DensityClusterer):
    """Exact hierarchical density-based clustering, with the parameters of scikit-learn's estimator.

    Parameters
    ----------
    min_cluster_size : int
        The fewest rows in a cluster.
    min_samples : int, optional
        A row's core distance reaches this many rows, **the row itself included**. The `hdbscan` package and cuML leave
        it out, so add 1 to their value. The default is `min_cluster_size`.
    cluster_selection_epsilon : float
        Clusters that part at a shorter distance stay together.
    max_cluster_size : int, optional
        "eom" takes no larger cluster.
    metric : "euclidean", "cosine" or "haversine"
        Under cosine, rows of zeros are noise. Haversine takes latitude and longitude, and gives distances, in radians.
    alpha : float
        Divides the distances between rows, but not their core distances. Only for the Euclidean metric.
    cluster_selection_method : "eom" or "leaf"
        The most stable clusters (by excess of mass), or the finest.
    allow_single_cluster : bool
    store_centers : "centroid", "medoid", "both" or None
        Medoids take time that grows with the square of a cluster's size.
    metric_params, algorithm, leaf_size, n_jobs, copy
        Accepted as in scikit-learn. They change nothing here, and the input is never written to.
    prediction_data, gen_min_span_tree
        Accepted as in the `hdbscan` package and cuML. `predict` and `tree_` are always there.
    backend : "auto", "cuda" or "cpu"
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". It never changes the result.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    labels_ : (n,) int32, numbered from the largest cluster down; -1 is noise
    probabilities_ : (n,) how firmly each row belongs to its cluster, from 0 to 1
    outlier_scores_ : (n,) GLOSH, from 0 in the densest part of a cluster to 1 far from any
    cluster_persistence_ : (clusters,) each cluster's stability for its size, from 0 to 1
    exemplar_indices_ : the rows in the densest parts of the clusters
    centroids_, medoids_ : (clusters, d) host arrays, if `store_centers` asks for them
    core_distances_ : (n,)
    tree_ : the mutual-reachability spanning tree, as `.edges` (n - 1, 2) and ascending `.weights` (n - 1,)
    condensed_tree_ : host records of `parent`, `child`, `lambda_val` and `child_size`; the root is node n
    n_clusters_ : int
    count_reason_ : str
    training_rows_ : the rows, which `predict` searches; a file or other row source is referred to, not copied
    effective_metric_, backend_ : str

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(300, centers=[[0, 0], [9, 9]], random_state=0)
    >>> model = HDBSCAN(min_cluster_size=15).fit(X)
    >>> model.n_clusters_, model.predict([[99, 0]]).tolist()
    (2, [-1])

    References
    ----------
    Campello, Moulavi, Zimek and Sander, "Hierarchical density estimates for data clustering, visualization, and outlier
    detection", 2015. Malzer and Baum, "A hybrid approach to hierarchical density-based cluster selection", 2020.
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        prediction_data: bool = False,
        gen_min_span_tree: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.prediction_data = prediction_data
        self.gen_min_span_tree = gen_min_span_tree
        self.backend = backend
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None) -> Self:
        metric, rule = self._checked_metric(), self._extraction()
        min_samples = self.min_cluster_size if self.min_samples is None else self.min_samples
        check_integer("min_samples", min_samples, 1)
        check_number("alpha", self.alpha, 0, above=True)
        if self.alpha != 1 and metric != "euclidean":
            raise InputError(f"alpha must be 1 with metric={metric!r}, not {self.alpha!r}")
        matrix, settings = self._matrix(X, fitting=True), (metric, int(min_samples), float(self.alpha))
        if matrix.shape[0] == 1:
            raise InputError("HDBSCAN needs more than one row (n_samples=1)")
        with limited_to(self.memory_limit):
            workers = choose_workers(self.backend, search_seconds(*matrix.shape), matrix)
            checkpoint = Checkpoint.open(self.checkpoint, {"hdbscan": settings}, matrix)
            asked_by = "min_cluster_size" if self.min_samples is None else "min_samples"
            tree, core = reachability_tree(matrix, *settings, workers, checkpoint, asked_by)
            self.tree_ = SpanningTree(like_input(tree.edges, matrix), like_input(tree.weights, matrix))
            self.core_distances_, self._min_samples = like_input(core, matrix), int(min_samples)
            self._keep_rows(X, matrix, metric, workers)
            self.extent_ = measure_extent(RowSource(matrix, workers), metric)
            self._select(tree, rule, matrix, workers.backend)
        return self

    def reselect(self, min_cluster_size: int | None = None, **parameters: Any) -> Self:
        """A new fitted model whose clusters are selected again from this one's tree, without a search.

        It takes `min_cluster_size`, `max_cluster_size`, `allow_single_cluster`, `store_centers` and the two
        `cluster_selection_` parameters. `min_samples` stays as it was fitted, since it shaped the tree.
        """
        check_is_fitted(self)
        if others := sorted(parameters.keys() - _SELECTION_PARAMETERS):
            raise InputError(f"reselect cannot change {others[0]}; that takes a new fit")
        size = self.min_cluster_size if min_cluster_size is None else min_cluster_size
        model = copy.copy(self).set_params(min_cluster_size=size, min_samples=self._min_samples, **parameters)
        model._select(self.tree_, model._extraction(), None, backend_holding(self.labels_))
        return model

    def predict(self, X: Any) -> Array:
        """The cluster that each row would join, or -1. The clusters stay as they are."""
        return self.predict_with_probability(X)[0]

    def predict_with_probability(self, X: Any) -> tuple[Array, Array]:
        """(labels, probabilities), as `approximate_predict` in the `hdbscan` package. A training row gets its own."""
        matrix = self._matrix(X, fitting=False)
        with limited_to(self.memory_limit):
            labels, probabilities = self._join(TrainingSearch(self, self.effective_metric_, matrix))
        return like_input(labels, matrix), like_input(probabilities, matrix)

    def membership_batches(self, X: Any = None, batch_size: int | None = None) -> Iterator[Array]:
        """Yield the (rows, clusters) soft memberships of X, or of the training rows, one batch after another.

        A row gives its probability to its own cluster. It shares the rest among all clusters, in inverse proportion
        to the squared distance of each one's nearest exemplar. So its memberships sum to 1, unless it has no place.
        """
        check_is_fitted(self)
        training = open_matrix(self.training_rows_)
        matrix = training if X is None else self._matrix(X, fitting=False)
        if batch_size is not None:
            check_integer("batch_size", batch_size, 1)
        found = (self.labels_, self.probabilities_) if X is None else self.predict_with_probability(X)
        n, count, metric = matrix.shape[0], self.n_clusters_, self.effective_metric_
        seconds = search_seconds(len(self.exemplar_indices_), matrix.shape[1], n)
        backend = choose_workers(self.backend, seconds, matrix).backend
        labels, probabilities, owners = map(backend.arrays.asarray, (*found, self.labels_[self.exemplar_indices_]))
        if count:
            exemplars = merge_duplicates(RowSource(training).read(to_host(self.exemplar_indices_), backend), backend)
            owners = owners[exemplars.first_rows]
        with limited_to(self.memory_limit):
            values = min(_VALUES_AT_ONCE, backend.arrays.available_bytes() // 64)
        step = batch_size or max(1, values // (len(owners) + matrix.shape[1]))
        for start in range(0, n, step):
            span = slice(start, min(start + step, n))
            batch = backend.xp.zeros((span.stop - start, 0))
            if count:
                rows = RowSource(Part(matrix, span).read()).read(backend=backend)
                space = choose_space(metric, backend, rows, exemplars.points)
                points, known = (space.transform(part, backend).astype(np.float64) for part in (rows, exemplars.points))
                batch = memberships(points, labels[span], probabilities[span], known, owners, count, backend)
                batch[zero_rows(rows, metric, backend)] = 0
            yield like_input(batch, matrix)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """The labels of DBSCAN* at eps = `cut_distance`: those of DBSCAN, with border rows as noise."""
        check_is_fitted(self)
        check_number("cut_distance", cut_distance, 0)
        check_integer("min_cluster_size", min_cluster_size, 1)
        backend, edges = backend_holding(self.labels_), self.tree_.edges[self.tree_.weights < cut_distance]
        roots, labels = large_components(edges, self.core_distances_ < np.inf, int(min_cluster_size), backend)
        return numbers_by_size(labels, len(roots), backend)[labels]

    def linkage_matrix(self) -> np.ndarray:
        """The tree as SciPy's (n - 1, 4) host array, for `scipy.cluster.hierarchy`."""
        check_is_fitted(self)
        return linkage_matrix(self.tree_.edges, self.tree_.weights, backend_holding(self.labels_))

    @property
    def condensed_tree_(self) -> np.ndarray:
        check_is_fitted(self)
        return condense(self.tree_, self.min_cluster_size, backend_holding(self.labels_)).records()

    def _extraction(self) -> Extraction:
        check_integer("min_cluster_size", self.min_cluster_size, 2)
        check_number("cluster_selection_epsilon", self.cluster_selection_epsilon, 0)
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        if self.max_cluster_size is not None:
            check_integer("max_cluster_size", self.max_cluster_size, 1)
        if self.store_centers is not None:
            check_choice("store_centers", self.store_centers, ("centroid", "medoid", "both"))
        if not isinstance(self.allow_single_cluster, bool | np.bool):
            raise InputError(f"allow_single_cluster must be True or False, not {self.allow_single_cluster!r}")
        largest = min(int(self.max_cluster_size or 2**31), 2**31 - 1)
        epsilon = float(self.cluster_selection_epsilon)
        return Extraction(self.cluster_selection_method, epsilon, largest, bool(self.allow_single_cluster))

    def _select(self, tree: SpanningTree, rule: Extraction, matrix: Any, backend: Backend) -> None:
        with progress.task("Selecting clusters"):
            condensed = condense(tree, int(self.min_cluster_size), backend)
            flat = extract(condensed, rule, backend)
        like, count = self.core_distances_, len(flat.peak)
        self._keep_labels(
            flat.labels, count, like, f"Asking for {self.min_cluster_size:,} rows or more in a dense group"
        )
        self.probabilities_, self.cluster_persistence_, self.exemplar_indices_, self.outlier_scores_ = (
            like_input(array, like)
            for array in (flat.probabilities, flat.persistence, flat.exemplars, outlier_scores(condensed, backend))
        )
        self._floors, self._peaks = to_host(flat.floor), to_host(flat.peak)
        for name in ("centroids_", "medoids_"):
            self.__dict__.pop(name, None)
        if self.store_centers:
            rows = RowSource(open_matrix(self.training_rows_) if matrix is None else matrix)
            members = rows, to_host(flat.labels), to_host(flat.probabilities), count
            if self.store_centers != "medoid":
                self.centroids_ = centroids(*members)
            if self.store_centers != "centroid":
                self.medoids_ = medoids(*members, self.effective_metric_)

    def _join(self, search: TrainingSearch) -> tuple[Array, Array]:
        """A new row hangs on the tree by its lightest edge, and belongs to that row's cluster if it is dense enough."""
        backend = search.workers.backend
        xp, asarray = backend.xp, backend.arrays.asarray
        distances, numbers = search.nearest(min(2 * self._min_samples, len(self.labels_)), self._extent())
        core = distances[:, self._min_samples - 2, None] if self._min_samples > 1 else 0.0
        reach = xp.maximum(xp.maximum(distances / self.alpha, core), asarray(self.core_distances_)[numbers])
        is_known, each = distances[:, 0] == 0, xp.arange(len(numbers))
        lightest = xp.where(is_known, 0, reach.argmin(axis=1))
        partner, density = numbers[each, lightest], density_at(reach[each, lightest])
        labels = asarray(self.labels_)[partner]
        floor, peak = (asarray(np.append(bounds, np.inf))[labels] for bounds in (self._floors, self._peaks))
        belongs = is_known | ((labels >= 0) & (density >= floor) & (density > 0))
        firmness = xp.where(is_known, asarray(self.probabilities_)[partner], strengths(density, peak, backend))
        return xp.where(belongs, labels, np.int32(-1)), xp.where(belongs, firmness, 0.0)
