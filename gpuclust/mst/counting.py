"""Choosing the number of clusters from the hierarchy of pieces."""

from dataclasses import dataclass

import numpy as np

from gpuclust.mst.merging import Hierarchy

_LOOK_AHEAD = 31
_NEGLIGIBLE = 0.01
_LEAST_CONTRAST = 4.0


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


def choose_count(hierarchy: Hierarchy, fewest: int, clean_bar: float) -> Count:
    pieces = len(hierarchy.children) + 1
    left, right = hierarchy.children.T
    min_max = hierarchy.cut / hierarchy.assoc[left] + hierarchy.cut / hierarchy.assoc[right]
    min_max = np.maximum(min_max, 1e-12)
    share = hierarchy.sizes / hierarchy.sizes[-1]

    def over_clusters(values: np.ndarray) -> np.ndarray:
        return np.cumsum((values[left] + values[right] - values[pieces:])[::-1]) + values[-1]

    inner = np.concatenate([np.full(pieces, clean_bar), np.minimum(min_max, 2)])
    born = np.ones(len(inner))
    born[left] = born[right] = min_max
    contrast = over_clusters(share * np.log(inner / born))
    worst = np.minimum(np.append(np.maximum.accumulate(min_max[::-1]), clean_bar), clean_bar)
    ahead = worst[np.minimum(np.arange(pieces - 1) + _LOOK_AHEAD, pieces - 1)]
    gap = np.diff(worst) / (worst[1:] + _NEGLIGIBLE * ahead)
    entropy = np.maximum(over_clusters(-share * np.log(share)), 0)
    scores = np.maximum(contrast, 0) * np.maximum(gap, 1e-3) * entropy**0.25
    scores = np.append(0 if contrast.max() > np.log(_LEAST_CONTRAST) else 2 * scores.max() + 1e-9, scores)[fewest - 1 :]
    best = fewest + int(scores.argmax())
    reason = (
        "No split is cleaner than the chance splits of one cloud." if best == 1 else "The next split is much worse."
    )
    return Count(best, reason, np.arange(fewest, pieces + 1), scores, np.append(0, min_max[::-1])[fewest - 1 :])
