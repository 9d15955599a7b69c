"""The spanning-tree clustering estimator."""

import math
import os
import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import Array
from gpuclust.backends.memory import limited_to
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import Clusterer, backend_holding, like_input, rows_to_keep
from gpuclust.core.jobs import choose_workers
from gpuclust.core.validation import METRICS, check_choice, check_integer, check_number
from gpuclust.errors import InputError
from gpuclust.geometry.neighbors import search_seconds
from gpuclust.geometry.predict import nearest_labels
from gpuclust.geometry.spanning import SpanningTree
from gpuclust.graph.dendrogram import linkage_matrix
from gpuclust.mst.cutting import CUTS, Settings
from gpuclust.mst.fitting import fit_rows

_CUTTING_SECONDS_PER_ROW = 4e-6  # a rough cost on the CPU, for choosing a backend


class MSTClustering(Clusterer):
    """Clusters of any shape, found by cutting the exact minimum spanning tree of the rows.

    Parameters
    ----------
    n_clusters : int, optional
        Found from the data if left out.
    radius : "auto", float or None
        "auto" flags rows that are far sparser than the rest of their cluster. With a number, no longer edge exists,
        and trees of one row or under `min_cluster_size` rows are noise. None flags nothing.
    cut : "graph", "local" or "length"
        Cut where the neighbour graph is weakest, where an edge is longest for its surroundings, or the longest edges.
    prune : int
        How often to remove the tree's leaves before cutting. A pruned row stays with its neighbour in the tree.
    min_cluster_size : int
        The fewest rows on either side of a cut.
    balance : float from 0 to 4
        How strongly "graph" and "local" favour cuts into even parts.
    side_edges : int
        How many edges on each side make up an edge's surroundings, under "local".
    metric : "euclidean" or "cosine"
        Under cosine, rows of zeros get the label -1.
    backend : "auto", "cuda" or "cpu"
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". It never changes the result.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    labels_ : (n,) int32, numbered from the largest cluster down; -1 is noise
    n_clusters_ : int
    tree_ : the minimum spanning tree, or forest, as `.edges` (e, 2) and ascending `.weights` (e,)
    candidate_counts_, count_scores_ : the counts that were weighed, ascending, and their scores; the highest wins
    cut_scores_ : for each of those counts, the min-max score of the split that makes it; lower is cleaner
    count_reason_ : str
    training_rows_ : the rows, which `predict` searches; a file or other row source is referred to, not copied
    backend_ : str
    """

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
            fit = fit_rows(matrix, self.metric, radius, settings, workers, checkpoint)
        evidence = fit.clusters.evidence
        self.labels_ = like_input(fit.clusters.labels, matrix)
        self.n_clusters_ = fit.clusters.count
        self.tree_ = SpanningTree(like_input(fit.tree.edges, matrix), like_input(fit.tree.weights, matrix))
        self.candidate_counts_, self.count_scores_ = evidence.candidates, evidence.scores
        self.cut_scores_ = evidence.cut_scores
        self.count_reason_ = evidence.reason if self.n_clusters is None else self._given_count_reason()
        self.training_rows_ = rows_to_keep(X, matrix)
        self.backend_ = workers.backend_name
        if self.n_clusters not in (None, self.n_clusters_):
            warnings.warn(self.count_reason_, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row's nearest training row; -1 if that lies beyond a numeric `radius`."""
        matrix = self._matrix(X, fitting=False)
        return nearest_labels(self, matrix, math.inf if (radius := self._radius()) is None else radius)

    def linkage_matrix(self) -> np.ndarray:
        """The tree as the (n - 1, 4) host array that `scipy.cluster.hierarchy.linkage(X, "single")` gives."""
        check_is_fitted(self)
        if (trees := len(self.labels_) - len(self.tree_.weights)) > 1:
            raise InputError(
                f"a linkage matrix needs one tree, and the rows form {trees:,}; "
                "fit with radius=None, and under cosine without rows of zeros"
            )
        return linkage_matrix(self.tree_.edges, self.tree_.weights, backend_holding(self.labels_))

    def _settings(self) -> Settings:
        if self.n_clusters is not None:
            check_integer("n_clusters", self.n_clusters, 1)
        check_choice("cut", self.cut, CUTS)
        check_choice("metric", self.metric, METRICS)
        check_integer("prune", self.prune, 0)
        check_integer("min_cluster_size", self.min_cluster_size, 1)
        check_integer("side_edges", self.side_edges, 1)
        check_number("balance", self.balance, 0, 4)
        return Settings(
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
                raise InputError(f"radius must be a number, 'auto' or None, not {self.radius!r}")
        elif self.radius is not None:
            check_number("radius", self.radius, 0)
            return float(self.radius)
        return None

    def _given_count_reason(self) -> str:
        if self.n_clusters_ == self.n_clusters:
            return "The count was given."
        cause = "no further cut is allowed; lower min_cluster_size or prune"
        if self.n_clusters_ > (self.n_clusters or 0):
            cause = "no edge within the radius joins them"
        elif self._radius() is not None:
            cause += ", or raise radius"
        return f"n_clusters is {self.n_clusters}, but there are {self.n_clusters_}: {cause}."
