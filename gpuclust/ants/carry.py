"""Carrying whole heaps onto each other. It needs only their adjacency, a small matrix, so it runs on the host."""

from collections.abc import Callable

import numpy as np


def carry_heaps(adjacency: np.ndarray, resolution: float) -> np.ndarray:
    """Each heap's new number, once no two exchange more than `resolution` times the adjacency expected by chance."""

    def gain(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
        gains = seen - resolution * expected
        return np.where(gains > 0, gains, -np.inf)

    return _merge(adjacency, gain, lambda count: count)


def carry_down_to(adjacency: np.ndarray, target: int) -> np.ndarray:
    """Each heap's new number among `target`, merging first those whose adjacency is highest against chance."""

    def ratio(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (seen + 1) / (expected + 1)  # of heaps with no adjacency between them, the smallest merge first

    # A quarter of the way at a time, so that a poor pair does not go before a good one that it has yet to see.
    return _merge(adjacency, ratio, lambda count: -(-(count - target) // 4))


def _merge(
    adjacency: np.ndarray, rate: Callable[[np.ndarray, np.ndarray], np.ndarray], most_pairs: Callable[[int], int]
) -> np.ndarray:
    """Merge mutual best pairs until none is left or allowed. Ties go to the lower numbers."""
    heaps = np.arange(len(adjacency))
    sent, received = adjacency.sum(axis=1) / adjacency.sum(), adjacency.sum(axis=0).astype(np.float64)
    seen = (adjacency + adjacency.T).astype(np.float64)
    owner = heaps.copy()

    def rates_of(some: np.ndarray) -> np.ndarray:
        rows = rate(seen[some], sent[some, None] * received + received[some, None] * sent)
        rows[:, owner != heaps] = rows[np.arange(len(some)), some] = -np.inf
        return rows

    rates = rates_of(heaps)
    while True:
        left = np.flatnonzero(owner == heaps)
        best = rates.argmax(axis=1)
        best_rates = rates[heaps, best]
        stay = np.flatnonzero((best[best] == heaps) & (heaps < best) & (best_rates > -np.inf))
        stay = stay[np.argsort(-best_rates[stay], kind="stable")[: most_pairs(len(left))]]
        if not stay.size:
            return np.searchsorted(left, owner)
        go = best[stay]
        for array in (seen, seen.T, sent, received):
            array[stay] += array[go]
        owner[go] = stay
        owner = owner[owner]
        rates[go] = rates[:, go] = -np.inf
        rates[stay] = changed = rates_of(stay)
        rates[:, stay] = changed.T
