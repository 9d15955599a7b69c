"""The scikit-learn face of immune-seeded fuzzy c-means."""

import os
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from gpuclust.backends import CPU, Array, Backend, is_on_device, select_backend
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import Clusterer
from gpuclust.core.jobs import Workers, choose_workers
from gpuclust.core.validation import METRICS, check_choice, check_integer, check_number
from gpuclust.fuzzy import labeling
from gpuclust.fuzzy.explanation import count_reason
from gpuclust.fuzzy.fitting import Settings, fit_centers
from gpuclust.fuzzy.inputs import checked_goal, checked_init, checked_weights, generator, placed_init
from gpuclust.fuzzy.network import Network
from gpuclust.fuzzy.rows import Rows, open_rows
from gpuclust.fuzzy.seeding import Goal

_USUAL_CLUSTERS, _USUAL_PASSES = 20, 25


class FuzzyCMeans(Clusterer):
    """Fuzzy c-means, seeded by an immune network that also finds the number of clusters (d-AIFCM).

    X may be an array on either side, a data frame, a SciPy sparse matrix, a memory map, or any object with
    `shape`, `dtype` and slicing by rows. It is read in blocks, and never copied whole on the host.

    Parameters
    ----------
    n_clusters : the number of clusters, or None to find it.
    m : the fuzzifier, above 1. "auto" takes one of at most 2 at which the centres stay apart.
    init : "immune", "k-means++", "random" (rows), or an array of centres.
    sigma : sets the count by suppression: cells merge while that loses less than sigma² of the variance.
    max_iter, tol : stop once no centre moves more than `tol` times the RMS radius of the data.
    metric : "euclidean", or "cosine", which puts rows and centres at length 1.
    random_state : an integer, a NumPy generator or None.
    backend : "auto", "cuda" or "cpu".
    memory_limit : bytes, or a size such as "2GB". The result does not depend on it.
    checkpoint : a folder in which a killed fit finds its last finished iteration.

    Attributes
    ----------
    labels_, n_clusters_, cluster_centers_ : largest cluster first. A zero row has label -1 under cosine.
    m_, n_iter_, converged_, backend_ : what ran.
    objective_, partition_coefficient_, partition_entropy_, xie_beni_ : the quality of the result.
    n_outliers_ : rows so far out that they were labelled, but kept from pulling the centres.
    sigma_path_ : entry k - 1 is the largest `sigma` that gives at least k clusters.
    structure_, count_reason_, candidate_counts_, count_scores_ : why this count, and how the others scored.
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
        """Find the centres and label the rows. A weight of 3 counts as three copies of its row."""
        m = self._checked_settings()
        source = self._matrix(X, fitting=True, accept_sparse=True)
        init = checked_init(self.init, source.shape[1])
        goal = checked_goal(self.n_clusters, self.sigma, init)
        with limited_to(self.memory_limit):
            workers, owner = self._workers(source, (goal.clusters or _USUAL_CLUSTERS) * _USUAL_PASSES)
            owner.require(8 * source.shape[0], f"labelling {source.shape[0]:,} rows")
            weights = checked_weights(sample_weight, source.shape[0], workers.backend)
            checkpoint = self._open_checkpoint(source, weights, init, workers.backend_name)
            data = open_rows(source, self.metric, workers.backend, weights, workers)
            is_zero = data.set_aside_zero_rows()
            settings = Settings(goal, placed_init(init, data), m, float(self.tol), int(self.max_iter))
            state, network = fit_centers(data, settings, generator(self.random_state, checkpoint), checkpoint)
            labels, sizes, quality = labeling.label_rows(data, state.model, owner)
        order = np.argsort(-sizes, kind="stable")
        # Centres keep their own order inside, so that ties in `predict` fall as they did here.
        self._frame, self._centers, self._numbers = data.frame, state.model.centers, np.argsort(order)
        self.labels_ = self._numbered(labels, is_zero, owner)
        self.cluster_centers_ = owner.arrays.asarray(data.frame.restore(self._centers[order]).astype(data.dtype))
        self.n_clusters_, self.backend_ = len(order), workers.backend_name
        self.m_, self.n_iter_, self.converged_ = state.model.m, state.iterations, state.converged
        self.objective_, self.xie_beni_, self.n_outliers_ = quality.objective, quality.xie_beni, quality.outliers
        self.partition_coefficient_ = quality.partition_coefficient
        self.partition_entropy_ = quality.partition_entropy
        self._explain(goal, network)
        return self

    def predict(self, X: Any) -> Array:
        """(n,) the cluster of each row's nearest centre."""
        return self.predict_with_membership(X)[0]

    def predict_with_membership(self, X: Any) -> tuple[Array, Array]:
        """(n,) labels, and (n,) each row's membership in its own cluster."""
        with limited_to(self.memory_limit):
            data, owner = self._new_rows(X)
            is_zero = data.zero_rows()
            labels, memberships = labeling.top_memberships(data, Model(self._centers, self.m_), owner)
        return self._numbered(labels, is_zero, owner), _zeroed(memberships, is_zero, 0, owner)

    def memberships(self, X: Any) -> Array:
        """(n, n_clusters_) memberships. Each row's sum to 1, but those of a zero row under cosine are 0."""
        with limited_to(self.memory_limit):
            data, owner = self._new_rows(X)
            is_zero = data.zero_rows()
            model = Model(self._centers[np.argsort(self._numbers)], self.m_)
            return _zeroed(labeling.all_memberships(data, model, owner), is_zero, 0, owner)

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

    def _workers(self, source: Any, center_passes: int) -> tuple[Workers, Backend]:
        """(who does the work, the backend that holds the input and so gets the output)."""
        n, d = source.shape
        # The GPU works on dense rows, which would waste what a sparse matrix saves.
        seconds = 0 if sparse.issparse(source) else 4e-11 * n * (d + 40) * center_passes
        return choose_workers(self.backend, seconds, source), select_backend("cuda") if is_on_device(source) else CPU

    def _open_checkpoint(self, source: Any, weights: Array | None, init: Any, backend: str) -> Checkpoint:
        settings = self.get_params() | {"backend": backend, "memory_limit": None, "checkpoint": None}
        arrays = [source] if weights is None else [source, weights]
        if not isinstance(init, str):
            settings["init"] = init.tolist()
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        return Checkpoint.open(self.checkpoint, settings, *arrays)

    def _new_rows(self, X: Any) -> tuple[Rows, Backend]:
        source = self._matrix(X, fitting=False, accept_sparse=True)
        workers, owner = self._workers(source, self.n_clusters_)
        return Rows(source, self._frame, workers.backend, workers=workers), owner

    def _numbered(self, labels: Array, is_zero: Array | None, owner: Backend) -> Array:
        labeling.renumber(labels, self._numbers.astype(np.int32), owner)
        return _zeroed(labels, is_zero, -1, owner)

    def _explain(self, goal: Goal, network: Network | None) -> None:
        self.sigma_path_ = network.sigmas if network else np.zeros(0)
        self.structure_ = network.count.structure if network else None
        self.count_scores_ = network.count.scores if network else np.zeros(0)
        self.candidate_counts_ = np.arange(1, len(self.count_scores_) + 1)
        self.count_reason_ = count_reason(goal, network)


def _zeroed(values: Array, is_zero: Array | None, value: int, owner: Backend) -> Array:
    if is_zero is not None:
        values[owner.arrays.asarray(is_zero)] = value
    return values
