"""What HDBSCAN and DBSCAN share."""

from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, count_true
from gpuclust.core.estimator import Clusterer, like_input, rows_to_keep
from gpuclust.core.jobs import Workers
from gpuclust.core.validation import check_choice, searched_metric
from gpuclust.geometry.estimators import ALGORITHMS
from gpuclust.geometry.points import Placement


class DensityClusterer(Clusterer):
    algorithm: str
    metric: str
    metric_params: dict[str, Any] | None

    def _checked_metric(self, p: float | None = None) -> str:
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        return searched_metric(self.metric, self.metric_params, p)

    def _keep_rows(self, X: Any, matrix: Any, metric: str, workers: Workers) -> None:
        self.training_rows_, self.effective_metric_ = rows_to_keep(X, matrix), metric
        self.backend_ = workers.backend_name

    def _keep_labels(self, labels: Array, count: int, like: Any, rule: str) -> None:
        self.labels_, self.n_clusters_ = like_input(labels, like), count
        found = {0: "no cluster", 1: "1 cluster"}.get(count, f"{count:,} clusters")
        self.count_reason_ = f"{rule} gives {found}, and leaves {count_true(labels < 0):,} rows as noise."


def placed_rows(placement: Placement, backend: Backend) -> Array:
    """The ascending int32 numbers of the rows that have a place: under cosine, those that are not all zeros."""
    if placement.is_zero is None:
        return backend.xp.arange(len(placement.points), dtype=np.int32)
    return backend.xp.flatnonzero(~placement.is_zero).astype(np.int32)
