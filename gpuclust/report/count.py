"""Why a method settled on its number of clusters, and which numbers came next."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.errors import InputError
from gpuclust.registry import Method
from gpuclust.report.words import Nouns
from gpuclust.selection.choice import Choice

_RUNNERS_UP = 3
_MOST_COUNTS = 40


@dataclass(frozen=True)
class CountNotes:
    """A method's `choice_`, as the report tells it."""

    count: int
    reason: str
    next_best: tuple[int, ...]
    separation: str  # whether the clusters are distinct; empty where that was not weighed
    counts: np.ndarray  # those near `count`, ascending
    scores: np.ndarray

    @property
    def advice(self) -> str:
        if not self.next_best:
            return ""
        if self.count == 1:
            return f"To divide them anyway, name a count with -k, such as {self.next_best[0]}."
        return f"Also worth a look: {', '.join(map(str, self.next_best))} (run again with -k {self.next_best[0]})."


def count_notes(estimator: Any, method: Method, nouns: Nouns) -> CountNotes | None:
    if not method.has_levels:
        return None
    try:
        choice: Choice = estimator.choice_
    except InputError:  # a version-1 model
        return None
    count, ranked = choice.n_clusters, choice.ranked.tolist()
    next_best = tuple(other for other in ranked if other != count)[:_RUNNERS_UP]
    separation = ""
    if choice.is_distinct and count > 1:
        separation = f"These {nouns.cluster}s are distinct groups."
    elif ranked[:1] == [count]:
        separation = f"These {nouns.cluster}s are slices of one cloud: they shade into each other, without gaps."
    near = np.isin(choice.counts, next_best)
    near[np.argsort(abs(np.log(choice.counts / max(count, 1))), kind="stable")[:_MOST_COUNTS]] = True
    near &= np.isfinite(choice.scores)
    return CountNotes(count, choice.reason, next_best, separation, choice.counts[near], choice.scores[near])
