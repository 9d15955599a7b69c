"""The method that suits a table: the tree where gaps part the rows, and otherwise the best-scoring segments."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.api.settings import make_estimator
from gpuclust.backends import CPU
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.io.dataset import Dataset
from gpuclust.registry import METHODS, Method
from gpuclust.selection.choice import compare

_TRIAL_ROWS = 12_000  # the methods compete on this many, since the tree's time can grow with n²
_SLICES = "The rows are one even cloud. These are slices of it, so their number and borders are a convenience."


def fit_best(dataset: Dataset, features: Any, settings: Mapping[str, Any]) -> tuple[Method, Any, str]:
    """(the method, its estimator fitted on `features`, why it was taken). `features` may lie on a cluster."""
    rows, asked = dataset.features, settings.get("n_clusters")
    if len(rows) > _TRIAL_ROWS:
        source = RowSource(rows)
        rows = source.read(np.sort(draw_rows(source, _TRIAL_ROWS)), CPU)
    with progress.task("Choosing a method"), warnings.catch_warnings(record=True) as trial_warnings:
        warnings.simplefilter("always")
        name, best, reason = _compete(rows, dataset.is_embedding, settings)
    if asked or rows is not features or trial_warnings or settings.get("checkpoint"):
        best = make_estimator(METHODS[name], settings).fit(features)
    if not asked and (count := best.choice_.best_split) != best.n_clusters_:
        slices = best.choice_.overruled(count, _SLICES)
        best.set_params(n_clusters=count, checkpoint=None).fit(features)._record(slices)
    return METHODS[name], best, f"Took {METHODS[name].title}, {reason}."


def _compete(rows: np.ndarray, is_embedding: bool, settings: Mapping[str, Any]) -> tuple[str, Any, str]:
    asked, metric = settings.get("n_clusters"), settings["metric"]

    def trial(name: str) -> Any:
        return make_estimator(METHODS[name], {**settings, "n_clusters": None, "checkpoint": None}).fit(rows)

    if (tree := trial("mst")).choice_.is_distinct:
        return "mst", tree, "since gaps part the rows"
    if metric not in METHODS["ants"].metrics:
        return "mst", tree, "which measures distances on the globe"
    if is_embedding:
        return "ants", trial("ants"), "since the rows are embeddings without clean gaps"
    rivals = {name: trial(name) for name in ("ants", "fuzzy")}
    splits = [rival.labels_at(asked or rival.choice_.best_split, rows) for rival in rivals.values()]
    name = list(rivals)[int(compare(rows, splits, metric).argmax())]
    return name, rivals[name], "whose clusters scored best"
