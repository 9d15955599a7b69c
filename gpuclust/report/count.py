"""Why a method settled on its number of clusters, whether they are distinct, and which numbers came next."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from gpuclust.errors import InputError, parameter
from gpuclust.report.words import number, settings_of
from gpuclust.selection.choice import Choice
from gpuclust.selection.score import Scorer

if TYPE_CHECKING:
    from gpuclust.report.explanation import Report

_RUNNERS_UP = 3
_MOST_COUNTS = 40
_LEAK_ACROSS_GAPS = 0.002  # halving one of ten round groups leaks more


@dataclass(frozen=True)
class CountNotes:
    """A method's `choice_`, as the report tells it."""

    count: int
    reason: str
    advice: str = ""
    next_best: tuple[int, ...] = ()
    separation: str = ""  # whether the clusters are distinct
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # those near `count`, ascending
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def paragraph(self) -> str:
        return " ".join(filter(None, [self.reason, self.separation, self.advice]))


def count_notes(report: Report) -> CountNotes | None:
    if not report.method.has_levels:
        return _density_notes(report)
    try:
        choice: Choice = report.estimator.choice_
    except InputError:  # a version-1 model
        return None
    count, ranked = choice.n_clusters, choice.ranked.tolist()
    next_best, advice = tuple(other for other in ranked if other != count)[:_RUNNERS_UP], ""
    if next_best:
        lead = "To divide them anyway" if count == 1 else f"Also worth a look: {', '.join(map(str, next_best))}"
        again = f"run again with {report.asking_for(next_best[0])}"
        advice = f"{lead}, {again}." if count == 1 else f"{lead} ({again})."
    near = np.isin(choice.counts, next_best)
    near[np.argsort(abs(np.log(np.maximum(choice.counts, 1) / max(count, 1))), kind="stable")[:_MOST_COUNTS]] = True
    near &= np.isfinite(choice.scores)
    separation = _separation(report, choice) if count > 1 else ""
    return CountNotes(count, choice.reason, advice, next_best, separation, choice.counts[near], choice.scores[near])


def _separation(report: Report, choice: Choice) -> str:
    """The method has judged the count that it ranks first, and may have found gaps that it does not trust."""
    clusters = f"{report.nouns.cluster}s"
    is_judged = choice.ranked[:1].tolist() == [choice.n_clusters]
    if not choice.is_distinct:
        # Along a line few rows lie near any border, so only the method's own verdict shows a cloud.
        is_cloud = len(choice.counts) > 1 and choice.counts[choice.scores.argmax()] == 1
        if is_cloud or _leak(report) > _LEAK_ACROSS_GAPS:
            subject = "These" if is_judged else "Some or all of these"
            return f"{subject} {clusters} are slices of one cloud: they shade into each other."
        if is_judged:
            return f"Take these {clusters} as slices: their gaps are slight, or set off only a flag or a few rows."
    return f"These {clusters} are distinct groups."


def _leak(report: Report) -> float:
    sample = report.sample
    members = np.flatnonzero(sample.labels >= 0)
    return Scorer(sample.features[members], report.estimator.metric).leak(sample.labels[members])


def _density_notes(report: Report) -> CountNotes:
    estimator, settings = report.estimator, settings_of(report.estimator)
    reason, advice = estimator.count_reason_, ""
    if report.is_on_globe and "eps" in settings:
        reason = reason.replace(f"a distance of {estimator.eps:.4g}", f"{number(settings['eps'])} km")
    if not report.sizes.size:
        change = "Raise {} or lower {}." if "eps" in settings else "Lower {} or {}."
        names = ("eps" if "eps" in settings else "min_cluster_size", "min_samples")
        advice = change.format(*map(parameter, names))
    return CountNotes(report.sizes.size, reason, advice)
