"""The method that suits a table: the tree where gaps part the rows, and otherwise the best-scoring segments.

docs/dev/architecture.md gives the reasons for each step.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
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
from gpuclust.selection.choice import CLEAN_SEPARATION, Choice, choose
from gpuclust.selection.score import Scorer, sample_scorer

_TRIAL_ROWS = 12_000  # the methods compete on this many, since the tree's time can grow with n²
_COMPACT_SEPARATIONS = (0.6, CLEAN_SEPARATION)  # below: shapes that the score cannot judge; above: nothing left to judge
_ROUNDNESS_BONUS = 0.03  # what fuzzy c-means gains because the score favours round clusters
_NOISE_BETWEEN_METHODS = 0.06
_MOST_SLICES = 12
_EVEN_CLOUD = "The rows are one even cloud. These are slices of it, so their number and borders are a convenience."


@dataclass(frozen=True)
class _Winner:
    name: str
    trial: Any  # its estimator, fitted with no count given
    reason: str
    choice: Choice


def fit_best(dataset: Dataset, features: Any, settings: Mapping[str, Any]) -> tuple[Method, Any, str]:
    """(the method, its estimator fitted on `features`, why it was taken). `features` may lie on a cluster."""
    rows = dataset.features
    if len(rows) > _TRIAL_ROWS:
        source = RowSource(rows)
        rows = source.read(np.sort(draw_rows(source, _TRIAL_ROWS)), CPU)
    with progress.task("Choosing a method"), warnings.catch_warnings(record=True) as trial_warnings:
        warnings.simplefilter("always")
        winner = _compete(rows, dataset, settings)
    method, best, choice = METHODS[winner.name], winner.trial, winner.choice
    count = settings.get("n_clusters")
    if overrules := count is None and choice.best_split != best.n_clusters_:
        count = choice.best_split
    if count or rows is not features or trial_warnings or settings.get("checkpoint"):
        best = make_estimator(method, {**settings, "n_clusters": count}).fit(features)
    if overrules:  # the count was found, not given
        reason = _EVEN_CLOUD if choice.n_clusters == 1 else choice.reason
        best._record(best.choice_.overruled(best.n_clusters_, reason, choice.is_distinct))
    return method, best, f"Took {method.title}, {winner.reason}."


def _compete(rows: np.ndarray, dataset: Dataset, settings: Mapping[str, Any]) -> _Winner:
    def trial(name: str) -> Any:
        return make_estimator(METHODS[name], {**settings, "n_clusters": None, "checkpoint": None}).fit(rows)

    tree = trial("mst")
    numbers, scorer = sample_scorer(rows, settings["metric"])
    by_gaps = _Winner("mst", tree, "since it found clean gaps", tree.choice_) if tree.choice_.is_distinct else None
    if settings["metric"] not in METHODS["ants"].metrics:
        return by_gaps or _Winner("mst", tree, "which measures distances on the globe", tree.choice_)
    if by_gaps and not _score_can_judge(rows[numbers], tree.labels_[numbers], scorer):
        return by_gaps
    ants = trial("ants")
    if by_gaps and ants.n_clusters_ == tree.n_clusters_:
        return by_gaps
    has_categories = any(column.kind in ("category", "flag") for column in dataset.columns)
    if dataset.is_embedding:
        return _Winner("ants", ants, "since the rows are embeddings", ants.choice_)
    if rows.shape[1] >= EMBEDDING_WIDTH and not has_categories and ants.n_clusters_ > 1:
        return _Winner("ants", ants, "which does best on many columns of numbers", ants.choice_)
    trials = {"ants": ants, "mst": tree, "fuzzy": trial("fuzzy")}
    asked = settings.get("n_clusters")
    # A fuzzy fit at another count moves its centres, so it offers only the count that it has.
    levels = [
        (name, np.asarray(each.labels_at(count, rows if name == "fuzzy" else None))[numbers])
        for name, each in trials.items()
        for count in ([asked] if asked else [each.choice_.best_split] if name == "fuzzy" else each.levels_)
    ]
    name, choice = _best_level(levels, scorer)
    if by_gaps and choice.n_clusters == tree.n_clusters_:
        return by_gaps
    # Crossing categories makes ever finer groups, and a cloud has no count of its own: keep both few enough to read.
    if not asked and choice.best_split > _MOST_SLICES and (has_categories or choice.n_clusters == 1):
        readable = [level for level in levels if 0 < level[1].max() < _MOST_SLICES]
        name, choice = _best_level(readable or [("ants", trials["ants"].labels_at(_MOST_SLICES)[numbers])], scorer)
    return _Winner(name, trials[name], "whose clusters scored best", choice)


def _score_can_judge(rows: np.ndarray, labels: np.ndarray, scorer: Scorer) -> bool:
    """The score favours compact clusters, so it would slice rings and stripes. In three dimensions, gaps are plain."""
    low, high = _COMPACT_SEPARATIONS
    return low < scorer.grade(labels).separation < high and not is_flat(rows)


def _best_level(levels: list[tuple[str, np.ndarray]], scorer: Scorer) -> tuple[str, Choice]:
    names, labellings = zip(*levels, strict=True)
    penalties = _ROUNDNESS_BONUS * (np.array(names) == "fuzzy")
    choice, places = choose(scorer, labellings, penalties, noise=_NOISE_BETWEEN_METHODS)
    return names[places.get(choice.best_split, 0)], choice
