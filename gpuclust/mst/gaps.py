"""The tree's own evidence for a count: gaps that beat chance.

A cluster's contrast is the Mcut of its best split over its leak to the other rows. In a cloud without structure,
chance gives a contrast whose logarithm falls in step with 1/dimension, so the evidence for a cluster is
dimension * log(contrast), held against one bar for all data.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.mst.merging import Joins
from gpuclust.mst.splitting import CLEAN_MIN_MAX, PLAIN_GAP

FEW_DIMENSIONS = 3  # up to here, neighbour lists show any valley in the density
_BAR = 3.5
_TINY = 1e-15


@dataclass(frozen=True)
class Gaps:
    """Arrays are by count, from 1 to the number of pieces."""

    scores: np.ndarray  # 0 for one cluster; above 0 where the clusters pass the bar
    evidence: np.ndarray  # of the clusters, weighted as in the score
    min_max: np.ndarray  # of the split that makes the count
    is_plain: np.ndarray  # the cuts so far are all much longer than any later one
    dimension: float  # of the rows, as their neighbour distances suggest


def find_gaps(
    joins: Joins, within_pieces: np.ndarray, dimension: float, lengths: np.ndarray, usual_length: float
) -> Gaps:
    """`within_pieces` are the Mcuts of their best splits. `lengths` are those of the edges cut, in order."""
    pieces, (left, right) = joins.merges.leaves, joins.merges.children.T

    def by_count(by_node: np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum((by_node[left] + by_node[right] - by_node[pieces:])[::-1]))

    within = np.clip(np.append(within_pieces, joins.min_max), _TINY, CLEAN_MIN_MAX)
    share = joins.sizes / joins.sizes[-1]
    contrast = within / np.maximum(joins.leak, _TINY)
    evidence, entropy = min(dimension, FEW_DIMENSIONS) * np.log(contrast), -share * np.log(share)
    # The entropy of the cluster sizes, with each term signed by its cluster's evidence.
    scores = by_count(entropy * np.tanh(evidence / _BAR - 1))

    later = np.maximum.accumulate(np.append(lengths[1:], usual_length)[::-1])[::-1]
    is_plain = np.zeros(pieces, bool)
    is_plain[pieces - len(lengths) :] = (np.minimum.accumulate(lengths) >= PLAIN_GAP * later) & (later > 0)
    # Neighbour lists reach across the gap between close curves, where the tree still shows it.
    if (plain := np.flatnonzero(is_plain)).size and plain[-1] > scores.argmax():
        scores[plain[-1]] = scores.max() + np.log(PLAIN_GAP)
    mean_evidence = by_count(entropy * evidence) / np.maximum(by_count(entropy), _TINY)
    return Gaps(scores, mean_evidence, np.append(0, joins.min_max[::-1]), is_plain, dimension)
