"""The levels that all the memories give, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust import progress
from gpuclust.ants.gather import Gatherer, Level
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, Memory
from gpuclust.errors import InputError
from gpuclust.selection.choice import Choice, adjusted_rand, choose
from gpuclust.selection.score import SAMPLE_SIZE, Scorer

MOST_SITES = 64  # so few distinct rows, each repeated, may be a cluster each
_RESOLUTIONS = 2.0 ** np.r_[10:4:-1, 4:-7:-0.5]
_FINEST_OF_WIDER_MEMORIES = 16
# What counts against a level, beside the shared score.
_DISAGREEMENT_WEIGHT = 0.25
_IMBALANCE_WEIGHT = 0.4
_LEAK_WEIGHT = 0.4
_NEAREST_FOR_LEAK = 5
_NEAREST_FOR_LINKS = 3
_GRANULARITY_PER_SHARE = 0.45
_GRANULARITY_TOLERANCE = 0.25


@dataclass(frozen=True)
class Colony:
    """All on the host. It gives the landmarks' heaps at any count, without the rows."""

    memories: list[Memory]
    ladders: list[list[Level]]  # for each memory, from fine to coarse
    seed: int
    choice: Choice
    best: dict[int, np.ndarray]  # the heaps that scored best for each of the choice's counts

    def at_count(self, count: int, backend: Backend) -> np.ndarray:
        """(landmarks,) int16 heaps. Of each memory's way to that count, the one that the others agree with most."""
        if count > (n := len(self.best[1])):
            raise InputError(f"n_clusters is {count:,}, but only {n:,} distinct rows were found")
        if count == 1 or count in self.choice.levels:
            return self.best[count]
        starts = [[level for level in ladder if level.count >= count][-1:] for ladder in self.ladders]
        ways = [(memory, start[0]) for memory, start in zip(self.memories, starts, strict=True) if start]
        found = [
            [Gatherer(_moved(memory, backend.arrays.asarray), self.seed, backend).steer(start, count)]
            for memory, start in ways or [(self.memories[0], None)]
        ]
        return found[int(_penalties(found, self.memories[0]).argmin())][0].heaps

    def count_at(self, granularity: float) -> int:
        """The best-scoring count among those whose heaps have about this granularity."""
        counts = sorted(self.best)
        misfits = abs(np.log([granularity_of(self.best[count]) / granularity for count in counts]))
        scores = dict(zip(self.choice.counts.tolist(), self.choice.scores, strict=True))
        near = np.array(counts)[misfits <= max(misfits.min(), _GRANULARITY_TOLERANCE)].tolist()
        return max(near, key=lambda count: scores.get(count, 0))


def _moved(memory: Memory, move: Callable[[Array], Array]) -> Memory:
    return Memory(move(memory.lists), memory.length, move(memory.in_strength))


def granularity_of(heaps: np.ndarray) -> float:
    """The share of the rows that counts as similar to a row: the nearer part of its heap, or all if there is one."""
    shares = np.bincount(heaps) / len(heaps)
    return _GRANULARITY_PER_SHARE * float(np.sum(shares**2)) if heaps.any() else 1.0


def found_colony(memories: list[Memory], scorer: Scorer, n: int, seed: int, backend: Backend) -> Colony:
    """`scorer` has the first of the n landmarks. One landmark has no memories."""
    ladders = []
    with progress.task("Gathering", len(memories)) as advance:
        for memory in memories:
            # A heap holds about n / resolution objects, and should be no smaller than a list is long.
            finest = min(n / memory.length * 2, _FINEST_OF_WIDER_MEMORIES if ladders else np.inf)
            ladders.append(list(Gatherer(memory, seed, backend).climb(_RESOLUTIONS[finest >= _RESOLUTIONS])))
            advance(1)
    memories = [_moved(memory, to_host) for memory in memories]
    if memories:
        memories, ladders = [memories[0], *memories], [_smallest_heaps(memories[0]), *ladders]
    candidates = [level.heaps for ladder in ladders for level in ladder]
    with progress.task("Choosing a level"):
        choice, places = choose(scorer, candidates, _penalties(ladders, memories[0]) if candidates else None)
    best = {1: np.zeros(n, np.int16)} | {count: candidates[place] for count, place in places.items()}
    return Colony(memories, ladders, seed, choice, best)


def _smallest_heaps(narrow: Memory) -> list[Level]:
    """Levels for groups smaller than a list is long: single objects if they are few, and those that near ones link."""
    n, k = len(narrow.lists), min(_NEAREST_FOR_LINKS, narrow.length)
    links = sparse.csr_array((np.ones(n * k), narrow.lists[:, :k].ravel(), np.arange(n + 1) * k), (n, n))
    count, components = connected_components(links, directed=False)
    sites = [Level(np.arange(n, dtype=np.int16), n)] * (n <= MOST_SITES)
    return sites + [Level(components.astype(np.int16), count)] * (1 < count <= CELLS)


def _penalties(ladders: list[list[Level]], narrow: Memory) -> np.ndarray:
    """For each level: that no other memory finds it too, that its heaps are unequal, and that it parts near objects."""
    levels = [(number, level.heaps) for number, ladder in enumerate(ladders) for level in ladder]
    sampled = [heaps[: SAMPLE_SIZE // 2].astype(np.int64) for _, heaps in levels]
    shares = [np.bincount(heaps) / len(heaps) for _, heaps in levels]
    entropies = np.array([-np.sum(share * np.log(share)) for share in shares])
    imbalances = entropies + np.log([np.sum(share**2) for share in shares])
    nearest = narrow.lists[:, : min(_NEAREST_FOR_LEAK, narrow.length)].astype(np.intp)
    leaks = np.array([np.mean(heaps[nearest] != heaps[:, None]) for _, heaps in levels])
    agreements = np.zeros(len(levels))
    for place, (number, _) in enumerate(levels):
        for other in np.argsort(abs(entropies - entropies[place]), kind="stable")[:8]:
            if levels[other][0] != number:
                agreements[place] = max(agreements[place], adjusted_rand(sampled[place], sampled[other]))
    penalties = _IMBALANCE_WEIGHT * imbalances + _LEAK_WEIGHT * leaks - _DISAGREEMENT_WEIGHT * agreements
    return penalties - penalties.min()
