"""How far two labellings agree."""

import numpy as np


class Partition:
    """Labels from 0 up, ready for many comparisons. scikit-learn's index spends most of its time checking them."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels, self._count = labels.astype(np.int64), int(labels.max()) + 1
        self._pairs = _pairs_within(self._labels, self._count)

    def adjusted_rand(self, other: "Partition") -> float:
        n = len(self._labels)
        in_both = _pairs_within(self._labels * other._count + other._labels, self._count * other._count)
        by_chance = self._pairs * other._pairs / max(n * (n - 1), 1)
        best = (self._pairs + other._pairs) / 2 - by_chance
        return (in_both - by_chance) / best if best else 1.0


def _pairs_within(labels: np.ndarray, count: int) -> float:
    sizes = np.bincount(labels) if count <= 16 * len(labels) else np.unique(labels, return_counts=True)[1]
    return float(sizes @ sizes - len(labels))
