"""Choosing one of a method's candidate labellings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpuclust.selection.partition import Partition
from gpuclust.selection.score import FEWEST_TESTED_ROWS, Grade, Scorer

_EXCESS_BEYOND_DOUBT = 0.3  # no slices of a featureless cloud reach this
_SHARE_OF_DISTINCT_GROUPS = 0.6  # of the headroom
_ENTROPY_OF_A_SLIVER = 0.2  # 5% of the rows against the rest
CLEAN_SEPARATION = 0.97
_SEPARATION_PER_NAT = 0.01
_MOST_LEVELS = 5
_AGREEMENT_OF_ONE_LEVEL = 0.8


def _no_counts() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Choice:
    """A method's levels, and why one of them was taken. `Choice(5, "The count was given.")` weighed no others.

    Attributes
    ----------
    n_clusters : int
    reason : str
        A plain sentence.
    is_distinct : bool
        Whether the clusters are distinct groups, and not slices of one cloud.
    counts, scores : arrays
        The counts that were weighed, ascending, and the score of each. Higher is better.
    ranked : array
        The few counts above 1 that are worth a look, best first.
    """

    n_clusters: int
    reason: str
    is_distinct: bool = False
    counts: np.ndarray = field(default_factory=_no_counts)
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    ranked: np.ndarray = field(default_factory=_no_counts)

    @property
    def levels(self) -> np.ndarray:
        """The counts worth a look, ascending, `n_clusters` among them."""
        return np.union1d(self.ranked, [self.n_clusters])

    @property
    def best_split(self) -> int:
        """`n_clusters`, or in place of 1 the count that slices the rows best, if they can be sliced."""
        return int(self.ranked[0]) if self.n_clusters == 1 and self.ranked.size else self.n_clusters

    def overruled(self, n_clusters: int, reason: str, is_distinct: bool | None = None) -> "Choice":
        """The same evidence, with the count that a user or a method's own rule asks for."""
        if is_distinct is None:
            is_distinct = self.is_distinct and n_clusters == self.n_clusters
        return replace(self, n_clusters=n_clusters, reason=reason, is_distinct=is_distinct)


def choose(
    scorer: Scorer,
    candidates: Sequence[np.ndarray],
    penalties: np.ndarray | None = None,
    noise: float = 0.03,
    *,
    eligible: np.ndarray | None = None,
) -> tuple[Choice, dict[int, int]]:
    """(the choice, the place in `candidates` of the best labelling for each of its counts above 1).

    Each candidate labels the scorer's rows from 0 up, with -1 for outliers. `penalties` are what the method itself
    holds against each, in units of the score. Scores within `noise` are about equal. Featureless rows get a count of 1.
    Those that are not `eligible` are ranked, but not taken.
    """
    counts = np.array([int(labels.max()) + 1 for labels in candidates], np.int64)
    splits = np.flatnonzero(counts > 1)
    if not splits.size:
        return Choice(1, "The rows cannot be divided.", counts=np.ones(1, np.int64), scores=np.zeros(1)), {}
    counts, grades = counts[splits], scorer.grade_all([candidates[place] for place in splits.tolist()])
    scores = np.array([grade.score for grade in grades]) - (0 if penalties is None else penalties[splits])
    sampled = [Partition(candidates[place][scorer.sample] + 1) for place in splits.tolist()]
    running = np.arange(len(splits)) if eligible is None else np.flatnonzero(eligible[splits])
    best = running[_pick([sampled[at] for at in running], scores[running] / noise, [grades[at] for at in running])]
    # The winner stands for those that it beat on other grounds than the score, so it takes the best of theirs.
    scores[best] = np.nextafter(scores.max(), np.inf)
    order = np.argsort(-scores, kind="stable")
    weighed, firsts = np.unique(counts[order], return_index=True)
    ranked: list[int] = []
    for place in order[np.sort(firsts)]:
        if len(ranked) < _MOST_LEVELS and all(
            sampled[place].adjusted_rand(sampled[other]) < _AGREEMENT_OF_ONE_LEVEL for other in ranked
        ):
            ranked.append(place)
    count, grade = int(counts[best]), grades[best]
    is_clean = grade.separation >= CLEAN_SEPARATION
    is_distinct = is_clean or grade.excess >= _SHARE_OF_DISTINCT_GROUPS * grade.headroom > 0
    reason = f"From fine to coarse, {count} clusters did best at keeping similar rows together."
    choice = Choice(count, reason, is_distinct, weighed, scores[order[firsts]], counts[ranked])
    # Few rows pass any test of their distribution, and so do very many groups.
    is_sure = is_clean or grade.excess >= _EXCESS_BEYOND_DOUBT
    if not (is_sure or (is_distinct and len(scorer.sample) < FEWEST_TESTED_ROWS)) and scorer.is_cloud:
        reason = "The rows pass for one featureless cloud, and no grouping of them did much better than chance."
        choice = replace(
            choice.overruled(1, reason), counts=np.r_[1, weighed], scores=np.r_[max(scores[best], 0), choice.scores]
        )
    return choice, dict(zip(weighed.tolist(), splits[order[firsts]].tolist(), strict=True))


def _pick(labellings: list[Partition], scores: np.ndarray, grades: list[Grade]) -> int:
    """Precision does not fall when two separate groups merge, so no level coarser than the cleanest one is taken."""
    separations, entropies = np.array([(grade.separation, grade.entropy) for grade in grades]).T
    if separations.max() < CLEAN_SEPARATION:
        # The coarsest splits cost least, but mere halves of a cloud, or a sliver of it, say less than finer slices.
        is_lucky = np.array([grade.is_lucky for grade in grades])
        is_idle = (entropies < _ENTROPY_OF_A_SLIVER) | (is_lucky & (entropies <= np.log(2)))
        return _consensus(labellings, scores if is_idle.all() else np.where(is_idle, -np.inf, scores))
    cleanest = int(np.argmax((separations + _SEPARATION_PER_NAT * entropies) * (separations >= CLEAN_SEPARATION)))
    scores = np.where(entropies >= entropies[cleanest], scores, -np.inf)
    return cleanest if scores[cleanest] == scores.max() else _consensus(labellings, scores)


def _consensus(labellings: list[Partition], scores: np.ndarray) -> int:
    """The labelling that agrees most with those that score well, which is steadier than the best. Scores are logits."""
    weights = np.exp(scores - scores.max())
    voters = np.flatnonzero(weights > 0.01)
    agreement = np.eye(len(voters))
    for first, second in zip(*np.triu_indices(len(voters), 1), strict=True):
        value = labellings[voters[first]].adjusted_rand(labellings[voters[second]])
        agreement[first, second] = agreement[second, first] = value
    return int(voters[(agreement * weights[voters]).sum(axis=1).argmax()])
