"""The method that suits a table: the tree where gaps part the rows, and otherwise the best-scoring segments.

docs/dev/architecture.md gives the reasons for each step.
"""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.api.settings import make_estimator
from gpuclust.backends import CPU
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.core.svd import is_flat
from gpuclust.io.dataset import Dataset
from gpuclust.preprocessing.fields import EMBEDDING_WIDTH
from gpuclust.registry import METHODS, Method
from gpuclust.selection.choice import CLEAN_SEPARATION, Choice
from gpuclust.selection.score import Grade, sample_scorer

_TRIAL_ROWS = 12_000  # the methods compete on this many, since the tree's time can grow with n²
_COMPACT_SEPARATION = 0.6  # rings and stripes lie below, and the score would slice them
_MOST_SLICES = 12


def fit_best(dataset: Dataset, features: Any, settings: Mapping[str, Any]) -> tuple[Method, Any, str]:
    """(the method, its estimator fitted on `features`, why it was taken). `features` may lie on a cluster."""
    rows = dataset.features
    if len(rows) > _TRIAL_ROWS:
        source = RowSource(rows)
        rows = source.read(np.sort(draw_rows(source, _TRIAL_ROWS)), CPU)
    with progress.task("Choosing a method"), warnings.catch_warnings(record=True) as trial_warnings:
        warnings.simplefilter("always")
        name, best, reason = _compete(rows, dataset, settings)
    method, is_asked = METHODS[name], settings.get("n_clusters") is not None
    may_cross = _has_categories(dataset) and not (name == "mst" and best.choice_.is_distinct)
    level = None if is_asked else _readable_level(best.choice_, may_cross)
    if is_asked or rows is not features or trial_warnings or settings.get("checkpoint"):
        best = make_estimator(method, settings)
        if not level:
            best.fit(features)
            level = None if is_asked else _readable_level(best.choice_, may_cross)
    if level:
        best.move_to(*level, features)
    return method, best, f"Took {method.title}, {reason}."


def _compete(rows: np.ndarray, dataset: Dataset, settings: Mapping[str, Any]) -> tuple[str, Any, str]:
    """(a method's name, its estimator fitted with no count given, why it suits the rows).

    Each kind of table goes to one method where it can: a vote among close scores would turn on a few rows.
    """
    numbers, scorer = sample_scorer(rows, settings["metric"])
    trials: dict[str, Any] = {}

    def trial(name: str) -> Choice:
        estimator = make_estimator(METHODS[name], {**settings, "n_clusters": None, "checkpoint": None})
        return trials.setdefault(name, estimator.fit(rows)).choice_

    @cache
    def grade(name: str) -> Grade:
        labels = trials[name].labels_at(trials[name].choice_.best_split, None if METHODS[name].keeps_rows else rows)
        return scorer.grade(np.asarray(labels)[numbers])

    tree, by_gaps = trial("mst"), ("mst", trials["mst"], "since it found clean gaps")
    if settings["metric"] not in METHODS["ants"].metrics:
        return by_gaps if tree.is_distinct else ("mst", trials["mst"], "which measures distances on the globe")
    has_categories = _has_categories(dataset)
    # Gaps need a second opinion only between compact groups that are neither cleanly apart nor a plain shape.
    is_doubtful = tree.is_distinct and _COMPACT_SEPARATION < grade("mst").separation < CLEAN_SEPARATION
    if tree.is_distinct and (not is_doubtful or (not has_categories and is_flat(rows[numbers]))):
        return by_gaps
    ants = trial("ants")
    if tree.is_distinct and ants.n_clusters == tree.n_clusters:
        return by_gaps
    name, reason = "ants", "which follows groups that shade into each other"
    if dataset.is_embedding:
        reason = "since the rows are embeddings"
    elif ants.best_split <= 1:
        reason = "since the rows cannot be divided"
    elif ants.n_clusters == 1 or grade("ants").is_lucky:  # centres slice a cloud more steadily than neighbours do
        trial("fuzzy")
        name, reason = max(trials, key=lambda name: grade(name).score), "whose slices scored best"
    elif rows.shape[1] >= EMBEDDING_WIDTH and not has_categories:
        reason = "which does best on many columns of numbers"
    elif ants.is_distinct:
        rivals = ["ants"] if _readable_level(tree, has_categories) else ["ants", "mst"]
        name, reason = max(rivals, key=lambda name: grade(name).separation), "whose clusters lie furthest apart"
    return name, trials[name], reason


def _has_categories(dataset: Dataset) -> bool:
    return not dataset.is_embedding and any(column.kind in ("category", "flag") for column in dataset.columns)


def _readable_level(choice: Choice, may_cross: bool) -> tuple[int, str] | None:
    """(a count, the reason for it) in place of one that says nothing, or None if the method's own will do."""
    if choice.n_clusters == 1 < choice.best_split:
        return min(choice.best_split, _MOST_SLICES), "No count stands out, so this one is a convenience."
    if choice.n_clusters > _MOST_SLICES and may_cross:
        return _MOST_SLICES, "Crossing the categories gives ever finer groups, so these are as many as stay readable."
    return None
