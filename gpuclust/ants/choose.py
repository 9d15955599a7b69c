"""Choosing a granularity: the level whose heaps last, are of comparable size, and keep their memories to themselves.

Topics result, and text seldom marks one depth clearly, so a weak preference for a count that grows with the size and
variety of the corpus decides where the evidence does not. The weights were fitted on labelled corpora.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpuclust.ants.gather import Level
from gpuclust.ants.measures import (
    adjusted_rand,
    centre_distances,
    effective_dimensions,
    modularity,
    silhouette,
    squared_distances,
)
from gpuclust.selection.cloud import is_featureless
from gpuclust.selection.quantise import Frame

_LEAST_MODULARITY = 1 / 3  # of a level worth considering
_MODULARITY_OF_NOISE = 0.45  # no level of noise in many dimensions is above this
_MOST_CLOUD_COLUMNS, _FEWEST_CLOUD_ROWS, _CLOUD_SIGNIFICANCE = 32, 100, 0.01
_LEVELS_TO_LAST = 3
_FULL_LIFETIME = 2.9
_IMBALANCE_WEIGHT = 6
_LEAK_WEIGHT = 8
_SEPARATION_WEIGHT = 8
_CLEAR_SILHOUETTE = 0.4  # topics stay far below this, and separate blobs far above
_SILHOUETTE_OF_SMALL_BLOBS = 0.3
_SURPRISE_WEIGHT = 0.5
_USUAL_COUNT, _USUAL_SIZE, _USUAL_DIMENSIONS = 7, 3000, 80
_LEAST_VARIETY = 0.4
_VARIETY_SAMPLE_SIZE = 512
# Parts that share no memories, such as languages, are corpora of their own, and each has its topics.
_MODULARITY_OF_SEPARATE_PARTS = 0.985
_COUNT_FACTOR_OF_SEPARATE_PARTS = 3.5
_LEVEL_OF_ISLANDS = 3
_WIDTHS_TO_AN_ISLAND = 2.5
_SMALLEST_ISLAND = 10  # in the sample
_LARGEST_SHARE_OF_HOST = 0.7


@dataclass(frozen=True)
class Choice:
    level: Level
    reason: str
    counts: np.ndarray  # of the levels worth considering, ascending
    scores: np.ndarray  # the best for each count; higher is better
    is_too_coarse: bool = False  # the finest levels stand out, so finer ones may be better still


def choose_level(levels: list[Level], sample: np.ndarray, points: np.ndarray, frame: Frame) -> Choice:
    """`points` are those of the landmarks numbered `sample`."""
    modularities = np.array([modularity(level.adjacency) for level in levels])
    if modularities.max() < _MODULARITY_OF_NOISE or _is_one_cloud(modularities.max(), frame.restore(points)):
        whole = Level(levels[-1].granularity, np.zeros_like(levels[-1].heaps), np.ones((1, 1), np.int32))
        reason = "No grouping, fine or coarse, kept similar items together much better than it would in one cloud."
        return Choice(whole, reason, np.ones(1, np.int64), np.zeros(1))

    places = np.flatnonzero(modularities >= _LEAST_MODULARITY)
    variety = np.clip(effective_dimensions(points[:_VARIETY_SAMPLE_SIZE]) / _USUAL_DIMENSIONS, _LEAST_VARIETY, 1)
    expected_count = _USUAL_COUNT * variety * np.sqrt(len(levels[0].heaps) / _USUAL_SIZE)
    if modularities.max() >= _MODULARITY_OF_SEPARATE_PARTS:
        expected_count *= _COUNT_FACTOR_OF_SEPARATE_PARTS
    sampled = [np.unique(level.heaps[sample], return_inverse=True)[1] for level in levels]
    scores, silhouettes = np.zeros((2, len(levels)))
    for place in places.tolist():
        silhouettes[place] = silhouette(points, sampled[place])
        separation = max(0, np.log((1.01 - _CLEAR_SILHOUETTE) / (1.01 - silhouettes[place])))
        lasted = lifetime(sampled[max(place + 1 - _LEVELS_TO_LAST, 0) : place + 1])
        sizes = _score_sizes(levels[place].heaps, modularities[place], expected_count, lasted >= _FULL_LIFETIME)
        scores[place] = np.log(lasted) + _SEPARATION_WEIGHT * separation + sizes
    best = places[scores[places].argmax()]
    level = _set_islands_apart(levels[best], levels[min(_LEVEL_OF_ISLANDS, best)], sample, points)
    reason = (
        f"Groupings from fine to coarse were compared, and {level.count} clusters did best at staying the same "
        "from one to the next, being of comparable size, and keeping similar items together."
    )
    counts = np.array([(level if place == best else levels[place]).count for place in places])
    distinct = np.unique(counts)
    best_scores = np.array([scores[places][counts == count].max() for count in distinct])
    is_too_coarse = silhouettes[:2].max() > max(_SILHOUETTE_OF_SMALL_BLOBS, silhouettes[2], 1.5 * silhouettes[5])
    return Choice(level, reason, distinct, best_scores, bool(is_too_coarse))


def _is_one_cloud(best_modularity: float, rows: np.ndarray) -> bool:
    """In few dimensions any cut is cohesive, so the rows themselves are tested. Too few would pass any test."""
    n, d = rows.shape
    if d > _MOST_CLOUD_COLUMNS or n < _FEWEST_CLOUD_ROWS or best_modularity >= _MODULARITY_OF_SEPARATE_PARTS:
        return False
    return is_featureless(rows, np.full(n, 1 / n), _CLOUD_SIGNIFICANCE)


def _score_sizes(heaps: np.ndarray, modularity: float, expected_count: float, is_lasting: bool) -> float:
    shares = np.bincount(heaps) / len(heaps)
    entropy = -shares @ np.log(shares)  # the logarithm of a count in which small heaps weigh little
    imbalance = entropy + np.log(shares @ shares)  # zero for equal heaps
    leak = (1 - modularity) * np.exp(-entropy)  # a few large heaps must be cleaner than many small ones
    excess = entropy - np.log(expected_count)
    surprise = 0 if is_lasting and excess > 0 else excess**2  # many heaps do not last by accident
    return -float(_IMBALANCE_WEIGHT * imbalance + _LEAK_WEIGHT * leak + _SURPRISE_WEIGHT * surprise)


def lifetime(labelings: list[np.ndarray]) -> float:
    """For how many of these levels the last one has lasted, with part marks for a likeness."""
    return 1 + sum(max(adjusted_rand(labelings[-1], finer), 0) ** 2 for finer in labelings[:-1])


def _set_islands_apart(level: Level, fine: Level, sample: np.ndarray, points: np.ndarray) -> Level:
    """Give back their own heaps to small groups that lie far from all else.

    They are fewer than a list is long, so they remember strangers, and at a coarse level they join them.
    """
    numbers, sampled, sizes = np.unique(fine.heaps[sample], return_inverse=True, return_counts=True)
    own, other = centre_distances(points, sampled)
    # Against the usual width too: a tight group among wide ones, such as one story within a topic, is not far.
    widths = np.maximum(np.bincount(sampled, own) / sizes, np.median(own))
    is_far = np.bincount(sampled, other) / sizes > _WIDTHS_TO_AN_ISLAND * widths
    # Fine heaps on a line have gaps between them by chance, but none to speak of beside the width of a cluster.
    usual_width = np.median(centre_distances(points, np.unique(level.heaps[sample], return_inverse=True)[1])[0])
    least_gaps = np.maximum(widths, usual_width)
    heaps, count = level.heaps.copy(), level.count
    for place in np.argsort(sizes, kind="stable"):
        if is_far[place] and sizes[place] >= _SMALLEST_ISLAND and _gap(points, sampled == place) > least_gaps[place]:
            members = fine.heaps == numbers[place]
            hosts = np.unique(heaps[members])
            if (np.bincount(heaps[members])[hosts] < _LARGEST_SHARE_OF_HOST * np.bincount(heaps)[hosts]).all():
                heaps[members], count = count, count + 1
    return replace(level, heaps=heaps, islands=count - level.count)


def _gap(points: np.ndarray, is_member: np.ndarray) -> float:
    """The usual distance from a member to the nearest outsider. In few dimensions, heaps with far centres can touch."""
    return float(
        np.sqrt(np.median(squared_distances(points[is_member], points[~is_member]).min(axis=1, initial=np.inf)))
    )
