"""Why a method settled on its number of clusters, and which numbers came next."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_RUNNERS_UP = 3
_MOST_COUNTS = 1000
_FAR_BEHIND = 0.25  # of the winner's score


@dataclass(frozen=True)
class Curve:
    """A quantity for each candidate count."""

    name: str
    meaning: str
    counts: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class CountChoice:
    count: int
    reason: str
    next_best: tuple[int, ...]
    is_clear: bool  # the next best are far behind
    curves: tuple[Curve, ...]  # the score first, then the evidence behind it

    @property
    def advice(self) -> str:
        others = ", ".join(map(str, self.next_best))
        if self.count == 1 and not others and self.curves:
            return "To divide them anyway, name a count with -k."
        if self.is_clear:
            return f"No other count comes close; the next best: {others}."
        return others and f"Also worth a look: {others} (run again with -k {self.next_best[0]})."


_EVIDENCE = {
    "cut_scores_": (
        "Cut score",
        "How strongly the two sides are still linked at the split that makes each count. "
        "Low is a clean split, so a good count is the last one before a jump.",
    ),
    "sigma_path_": (
        "σ",
        "How much of the data's spread the last centre accounts for. A good count is the last one before a steep drop.",
    ),
}


def count_choice(estimator: Any) -> CountChoice:
    count = int(estimator.n_clusters_)
    counts = np.asarray(getattr(estimator, "candidate_counts_", []), np.int64)
    scores = np.nan_to_num(np.asarray(getattr(estimator, "count_scores_", []), np.float64))
    ranked = np.argsort(-scores, kind="stable")
    next_best = [other for other in counts[ranked[scores[ranked] > 0]].tolist() if other != count]
    next_best = list(dict.fromkeys(next_best))[:_RUNNERS_UP]
    curves = [Curve("Score", "How well each count suits the data. Higher is better.", counts, scores)]
    for attribute, (name, meaning) in _EVIDENCE.items():
        if hasattr(estimator, attribute):
            curves.append(Curve(name, meaning, counts, np.asarray(getattr(estimator, attribute))[: counts.size]))
    # A long tail of hopeless counts would crowd out the ones in question.
    near = counts <= max(2 * count, max(next_best, default=0) + 3, 20)
    near[np.argsort(abs(counts - count), kind="stable")[_MOST_COUNTS:]] = False
    near |= np.isin(counts, next_best)
    shown = [Curve(c.name, c.meaning, counts[near], c.values[near]) for c in curves if (c.values[near] > 0).any()]
    rival, own = (scores[np.isin(counts, each)].max(initial=0) for each in (next_best, count))
    is_clear = bool(0 < rival < _FAR_BEHIND * own)
    return CountChoice(count, getattr(estimator, "count_reason_", ""), tuple(next_best), is_clear, tuple(shown))
