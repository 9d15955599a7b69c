"""The spanning-tree clustering estimator."""

import math
import os
import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import Array, is_on_device, select_backend
from gpuclust.backends.memory import limited_to
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import backend_holding, like_input, rows_to_keep
from gpuclust.core.extent import measure_extent
from gpuclust.core.jobs import choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.validation import SEARCH_METRICS, check_choice, check_integer, check_number
from gpuclust.errors import InputError, parameter
from gpuclust.geometry.neighbors import search_seconds
from gpuclust.geometry.predict import nearest_labels
from gpuclust.geometry.spanning import SpanningTree
from gpuclust.graph.dendrogram import linkage_matrix
from gpuclust.mst.cutting import CUTS, CutSettings
from gpuclust.mst.fitting import Levels, Measured, find_levels, labels_of_rows, measure_rows, only_count
from gpuclust.selection.levels import LevelClusterer

_CUTTING_SECONDS_PER_ROW = 4e-6  # a rough cost on the CPU, for choosing a backend


class MSTClustering(LevelClusterer):
    """Clusters of any shape, found by cutting the exact minimum spanning tree of the rows.

    Parameters
    ----------
    n_clusters : int, optional
        Found from the data if left out. If the allowed cuts run out first, there are fewer, with a warning.
    radius : "auto", float or None
        "auto" flags rows that are far sparser than the rest of their cluster. With a number, no longer edge exists,
        and trees of one row or under `min_cluster_size` rows are noise; trees are never joined, so there may be more
        than `n_clusters`. None flags nothing, in `predict` too.
    cut : "graph", "local" or "length"
        Cut where the neighbour graph is weakest, where an edge is longest for its surroundings, or the longest edges.
        The last two borrow the count that "graph" finds.
    prune : int
        How often to remove the tree's leaves before cutting. A pruned row stays with its neighbour in the tree.
        A row with `min_cluster_size` copies is never pruned.
    min_cluster_size : int
        The fewest rows on either side of a cut, copies included. Outliers are flagged afterwards.
    balance : float from 0 to 4
        How strongly "graph" and "local" favour cuts into even parts. Raise it if a count is spent on small groups.
    side_edges : int
        How many edges on each side make up an edge's surroundings, under "local".
    metric : "euclidean", "cosine" or "haversine"
        Under cosine, rows of zeros get the label -1. Haversine takes latitude, longitude and `radius` in radians.
    backend : "auto", "cuda" or "cpu"
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". It never changes the result. Cutting needs about 700 bytes a distinct row.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes. A refit with another `n_clusters` or `cut` reuses it too.

    Attributes
    ----------
    labels_ : (n,) int32, numbered from the largest cluster down; -1 is noise
    n_clusters_ : int
    levels_ : the counts worth a look, ascending. `labels_at` takes any count; in a saved model, only these.
    choice_ : the evidence for the count. Its `is_distinct` is true only if gaps part the rows.
    count_reason_ : why this count, in a sentence; or why a given count was not met
    candidate_counts_, count_scores_ : the counts that were weighed, ascending, and their scores; the highest wins
    cut_scores_ : for each of those counts, the min-max score of the split that makes it; lower is cleaner
    tree_ : the minimum spanning tree, or forest, as `.edges` (e, 2) and ascending `.weights` (e,)
    training_rows_ : the rows, which `predict` searches; a file or other row source is referred to, not copied
    backend_ : str

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> model = MSTClustering().fit(make_moons(500, noise=0.05, random_state=0)[0])
    >>> model.n_clusters_, model.choice_.is_distinct
    (2, True)

    References
    ----------
    Patent CN104462139A, on clustering user behaviour. Ding, He, Zha, Gu and Simon, "A min-max cut algorithm for graph
    partitioning and data clustering", 2001.
    """

    _measured: Measured | None = None  # named here, so that model files leave it out

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        radius: float | str | None = "auto",
        cut: str = "graph",
        prune: int = 1,
        min_cluster_size: int = 5,
        balance: float = 0.5,
        side_edges: int = 30,
        metric: str = "euclidean",
        backend: str = "auto",
        memory_limit: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.radius = radius
        self.cut = cut
        self.prune = prune
        self.min_cluster_size = min_cluster_size
        self.balance = balance
        self.side_edges = side_edges
        self.metric = metric
        self.backend = backend
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None) -> Self:
        settings, radius = self._settings(), self._radius()
        matrix = self._matrix(X, fitting=True)
        cost = search_seconds(*matrix.shape) + _CUTTING_SECONDS_PER_ROW * matrix.shape[0]
        with limited_to(self.memory_limit):
            workers = choose_workers(self.backend, cost, matrix)
            # Only the geometry is stored, and it serves every way of cutting.
            checkpoint = Checkpoint.open(self.checkpoint, {"mst": self.metric, "radius": radius}, matrix)
            tree, measured = measure_rows(matrix, self.metric, radius, settings, workers, checkpoint)
            rows = RowSource(matrix, workers)
            if measured is None:
                nothing = only_count(0, "Every row is all zeros, and so has no direction.")
                levels = Levels(np.full(len(rows), -1, np.int32), nothing, np.zeros(1), None)
            else:
                levels = find_levels(measured, rows, self.metric)
            self.extent_ = measure_extent(rows, self.metric) if settings.flags_outliers else None
        choice = levels.choice
        if self.n_clusters is not None:
            choice = choice.overruled(choice.n_clusters, self._given_count_reason(self.n_clusters, choice.n_clusters))
        self._record(choice)
        self.labels_, self.cut_scores_, self._kept = like_input(levels.labels, matrix), levels.cut_scores, levels.kept
        self.tree_ = SpanningTree(like_input(tree.edges, matrix), like_input(tree.weights, matrix))
        self._measured = measured and measured.on(backend_holding(matrix))
        self.training_rows_, self.backend_ = rows_to_keep(X, matrix), workers.backend_name
        if self.n_clusters not in (None, self.n_clusters_):
            warnings.warn(self.count_reason_, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row's nearest training row; -1 beyond a numeric `radius`, or far outside the data."""
        check_is_fitted(self)
        return self._spread(self.labels_, X)

    def linkage_matrix(self) -> np.ndarray:
        """The tree as the (n - 1, 4) host array that `scipy.cluster.hierarchy.linkage(X, "single")` gives."""
        check_is_fitted(self)
        if (trees := len(self.labels_) - len(self.tree_.weights)) > 1:
            raise InputError(
                f"a linkage matrix needs one tree, and the rows form {trees:,}; "
                "fit with radius=None, and under cosine without rows of zeros"
            )
        return linkage_matrix(self.tree_.edges, self.tree_.weights, backend_holding(self.labels_))

    def _settings(self) -> CutSettings:
        if self.n_clusters is not None:
            check_integer("n_clusters", self.n_clusters, 1)
        check_choice("cut", self.cut, CUTS)
        check_choice("metric", self.metric, SEARCH_METRICS)
        check_integer("prune", self.prune, 0)
        check_integer("min_cluster_size", self.min_cluster_size, 1)
        check_integer("side_edges", self.side_edges, 1)
        check_number("balance", self.balance, 0, 4)
        return CutSettings(
            n_clusters=None if self.n_clusters is None else int(self.n_clusters),
            cut=self.cut,
            prune=int(self.prune),
            min_cluster_size=min(int(self.min_cluster_size), 2**31 - 1),
            balance=float(self.balance),
            side_edges=int(self.side_edges),
            flags_outliers=isinstance(self.radius, str),
        )

    def _radius(self) -> float | None:
        if isinstance(self.radius, str):
            if self.radius != "auto":
                raise InputError(f"{parameter('radius')} must be a number, 'auto' or None, not {self.radius!r}")
        elif self.radius is not None:
            check_number("radius", self.radius, 0)
            return float(self.radius)
        return None

    def _labels_at(self, n_clusters: int, X: Any) -> Array:
        if n_clusters == self.n_clusters_:
            labels = self.labels_.copy()
        elif self._kept and n_clusters in self._kept.counts:
            labels = self._kept.at(n_clusters)
        elif self._measured:
            seconds, on_device = _CUTTING_SECONDS_PER_ROW * len(self.labels_), is_on_device(self.labels_)
            backend = select_backend(
                "cpu" if self.backend == "cpu" else "auto", cpu_seconds=seconds, on_device=on_device
            )
            labels = labels_of_rows(self._measured, n_clusters, backend)
            if (made := int(labels.max()) + 1) != n_clusters:
                warnings.warn(self._given_count_reason(n_clusters, made), stacklevel=3)
        else:
            kept = ", ".join(map(str, self.levels_))
            raise InputError(
                f"this model keeps the levels {kept}; for {n_clusters} clusters, fit again with that count"
            )
        return like_input(labels, self.labels_) if X is None else self._spread(labels, X)

    def _spread(self, labels: Array, X: Any) -> Array:
        radius = math.inf if (radius := self._radius()) is None else radius
        return nearest_labels(self, self._matrix(X, fitting=False), radius, labels=labels)

    def _given_count_reason(self, asked: int, made: int) -> str:
        if made == asked:
            return "The count was given."
        cause = f"no further cut is allowed; lower {parameter('min_cluster_size')} or {parameter('prune')}"
        if made > asked:
            cause = "no edge within the radius joins them"
        elif self._radius() is not None:
            cause += f", or raise {parameter('radius')}"
        return f"{parameter('n_clusters')} is {asked}, but the tree gives {made}: {cause}."
