"""Choosing the number of clusters: the count that says most about the rows through clusters that beat chance.

A cluster's contrast is the Mcut of its best split over the Mcut that parts it from the rest. In a cloud without
structure, chance gives a contrast whose logarithm falls in step with 1/dimension, so the evidence for a cluster is
dimension * log(contrast), held against one bar for all data.
"""

import math
from dataclasses import dataclass

import numpy as np

from gpuclust.mst.merging import Hierarchy

_BAR = 4.0
_SOFTNESS = 1.0  # evidence this far from the bar counts three quarters, for or against
_MOST_DIMENSIONS = 5.0
# In any dimension, halving a long, even cloud gives a contrast of sqrt(8). Structure has to give more.
_LONG_CLOUD_CONTRAST = 3.5
_WEAKEST_MIN_MAX = 1.0  # past this a split parts nothing, however much worse it gets
# Many rows leave less to chance, so less shows that they have structure. Not on curves, whose gaps grow with them.
_LOWEST_BAR = 2.2
_CHANCE_OF_ONE_ROW = 28
_CURVE_DIMENSION = 1.3
PLAIN_GAP = 2.0


@dataclass(frozen=True)
class Count:
    """Arrays are by candidate count, ascending."""

    best: int
    reason: str
    candidates: np.ndarray
    scores: np.ndarray  # the best count has the highest
    cut_scores: np.ndarray  # Mcut of the split that makes the count

    @classmethod
    def only(cls, count: int, reason: str) -> "Count":
        return cls(count, reason, np.array([count]), np.ones(1), np.zeros(1))


def choose_count(hierarchy: Hierarchy, dimensions: np.ndarray, uncut: np.ndarray, gaps: np.ndarray) -> Count:
    """`dimensions` is by node, `uncut` by piece, and `gaps`, from `gap_ratios`, by count above the fewest."""
    pieces = len(hierarchy.children) + 1
    fewest = pieces - len(gaps)
    bar = min(_BAR, _LOWEST_BAR + _CHANCE_OF_ONE_ROW / math.sqrt(hierarchy.sizes[-1]))
    bar = bar if dimensions[-1] > _CURVE_DIMENSION else _BAR
    # First whether there are clusters at all, then how far they divide.
    scores = _scores(hierarchy, np.clip(dimensions, 1, bar / math.log(_LONG_CLOUD_CONTRAST)), uncut, bar)
    reason = "The groups run into each other, but they divide into {} more cleanly than one cloud would."
    finer = _scores(hierarchy, np.clip(dimensions, 1, _MOST_DIMENSIONS), uncut, _BAR)
    if min(scores.max(), finer.max()) > 0:
        scores = finer
        reason = "Up to {} clusters the splits are clean; more would cut through rows that belong together."
    scores = scores[fewest - 1 :]
    best = int(scores.argmax())
    # Neighbour lists reach across the gap between close curves, where the tree still shows it.
    if (plain := np.flatnonzero(gaps >= PLAIN_GAP) + 1).size and plain[-1] > best:
        scores[plain[-1]], best = scores[best] + math.log(gaps[plain[-1] - 1]), int(plain[-1])
        reason = "Gaps at least twice as wide as any within them part {} clusters."
    if fewest + best == 1:
        reason = "The rows form one cloud: no split is cleaner than chance would make it."
    elif not best:
        reason = "The radius parts the rows into {} groups, and none of them has a clean split."
    cut_scores = np.append(0, hierarchy.min_max()[::-1])[fewest - 1 :]
    return Count(fewest + best, reason.format(fewest + best), np.arange(fewest, pieces + 1), scores, cut_scores)


def gap_ratios(lengths: np.ndarray, usual_length: float) -> np.ndarray:
    """After each cut, in order: the shortest edge cut so far over the longest cut later, or the usual one."""
    later = np.maximum.accumulate(np.append(lengths[1:], usual_length)[::-1])[::-1]
    return np.minimum.accumulate(lengths) / np.maximum(later, 1e-150)


def _scores(hierarchy: Hierarchy, dimensions: np.ndarray, uncut: np.ndarray, bar: float) -> np.ndarray:
    """For each count from 1: the entropy of the cluster sizes, with each term signed by its cluster's evidence."""
    pieces = len(hierarchy.children) + 1
    left, right = hierarchy.children.T
    min_max = np.maximum(hierarchy.min_max(), 1e-15)
    within = np.append(np.maximum(uncut, 1e-15), np.minimum(min_max, _WEAKEST_MIN_MAX))
    # What parts a cluster from the rest: the split that made it, and its whole border.
    made_by = np.ones(len(within))
    made_by[left] = made_by[right] = min_max
    border = np.maximum(hierarchy.volume / hierarchy.assoc - 1, 1e-15)
    evidence = dimensions * np.log(within / np.sqrt(made_by * border))
    share = hierarchy.sizes / hierarchy.sizes[-1]
    terms = -share * np.log(share) * np.tanh((evidence - bar) / _SOFTNESS)
    scores = np.cumsum((terms[left] + terms[right] - terms[pieces:])[::-1])
    # Of two good counts, the one whose next split is much worse is the more natural.
    worst = np.maximum.accumulate(np.append(np.minimum(min_max[::-1], _WEAKEST_MIN_MAX), uncut.min()))
    jump = np.maximum(1 - worst[:-1] / worst[1:], 0.01)
    return np.append(0, np.where(scores > 0, scores * np.sqrt(jump), scores))
