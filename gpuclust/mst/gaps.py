"""The tree's own evidence for a count: gaps that beat chance.

A cluster's contrast is the Mcut of its best split over the Mcut that parts it from the rest. In a cloud without
structure, chance gives a contrast whose logarithm falls in step with 1/dimension, so the evidence for a cluster is
dimension * log(contrast), held against one bar for all data.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.mst.merging import Joins
from gpuclust.mst.splitting import CLEAN_MIN_MAX

_BAR = 4.0
# Halving a long, even cloud gives a contrast of sqrt(8). Among many rows, little more is beyond chance.
_LEAST_CONTRAST, _CHANCE_OF_ONE_ROW = 3.5, 40
_LUCK = 0.05  # of the entropy: what the best of many like counts scores along an even bar or ring
_PLAIN_GAP = 2.0
_TINY = 1e-15


@dataclass(frozen=True)
class Gaps:
    """Arrays are by count, from 1 to the number of pieces."""

    scores: np.ndarray  # 0 for one cluster; above 0 where the clusters beat chance
    min_max: np.ndarray  # of the split that makes the count
    is_plain: np.ndarray  # the cuts so far are all much longer than any later one
    dimension: float  # of the rows, as their neighbour distances suggest


def find_gaps(hierarchy: Joins, dimensions: np.ndarray, lengths: np.ndarray, usual_length: float) -> Gaps:
    """`dimensions` is by node. `lengths` are those of the edges cut, in order; a forest has fewer than the joins."""
    scores = _scores(hierarchy, np.maximum(dimensions, 1), _BAR)
    if not scores.argmax() and round(dimensions[-1]) == 2:  # not on curves, whose chance gaps grow with the rows
        contrast = _LEAST_CONTRAST + _CHANCE_OF_ONE_ROW / np.sqrt(hierarchy.sizes[-1])
        scores = _scores(hierarchy, np.clip(dimensions, 1, 2), 2 * np.log(contrast))
    later = np.maximum.accumulate(np.append(lengths[1:], usual_length)[::-1])[::-1]
    is_plain = np.zeros(len(scores), bool)
    is_plain[len(scores) - len(lengths) :] = (np.minimum.accumulate(lengths) >= _PLAIN_GAP * later) & (later > 0)
    # Neighbour lists reach across the gap between close curves, where the tree still shows it.
    if (plain := np.flatnonzero(is_plain)).size and plain[-1] > scores.argmax():
        scores[plain[-1]] = scores.max() + np.log(_PLAIN_GAP)
    return Gaps(scores, np.append(0, hierarchy.min_max[::-1]), is_plain, float(dimensions[-1]))


def _scores(hierarchy: Joins, dimensions: np.ndarray, bar: float) -> np.ndarray:
    """For each count from 1: the entropy of the cluster sizes, with each term signed by its cluster's evidence."""
    pieces, (left, right) = hierarchy.merges.leaves, hierarchy.merges.children.T
    min_max = np.clip(hierarchy.min_max, _TINY, 1)
    within = np.append(np.full(pieces, CLEAN_MIN_MAX), min_max)
    # What parts a cluster from the rest: the split that made it, and its whole border.
    made_by = np.ones(len(within))
    made_by[left] = made_by[right] = np.maximum(hierarchy.min_max, _TINY)
    evidence = dimensions * np.log(within / np.sqrt(made_by * np.maximum(hierarchy.leak, _TINY)))
    share = hierarchy.sizes / hierarchy.sizes[-1]
    terms = -share * np.log(share) * np.stack([np.ones_like(share), np.tanh(evidence - bar)])
    entropies, scores = np.cumsum((terms[:, left] + terms[:, right] - terms[:, pieces:])[:, ::-1], axis=1)
    # Of two good counts, the one whose next split is much worse is the more natural.
    worst = np.maximum.accumulate(np.append(min_max[::-1], CLEAN_MIN_MAX))
    likeness = worst[:-1] / worst[1:]
    natural = scores * np.sqrt(1 - likeness) - _LUCK * entropies * likeness**2
    return np.append(0, np.where(scores > 0, natural, scores))
