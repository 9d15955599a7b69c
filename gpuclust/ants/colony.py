"""The levels that all the memories give, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust import progress
from gpuclust.ants.gather import Gatherer, Rung
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import Memory
from gpuclust.core.validation import too_few_rows
from gpuclust.graph.agglomeration import WardLinkage, agglomerate
from gpuclust.selection.choice import Choice, choose
from gpuclust.selection.score import Scorer

MOST_SITES = 64  # so few distinct rows are too few for lists, and each, if repeated, may be a cluster
_RESOLUTIONS = 2.0 ** np.r_[7:4:-1, 4:-7:-0.5]
_FINEST_OF_WIDER_MEMORIES = 16
_NEAREST = 3  # the links that should stay within a heap
_LEAK_WEIGHT, _IMBALANCE_WEIGHT = 0.7, 0.25
_REBATE_PER_NAT, _COST_OF_FLAGS = 0.025, 0.08
_SCORE_NOISE = 0.06
_LEAK_OF_CLUMPS, _MOST_TOPICS = 0.12, 25
_EXCESS_OF_TOPICS = 2 / 3  # of their clumps'
_GRANULARITY_PER_SHARE, _GRANULARITY_TOLERANCE = 0.45, 0.25


@dataclass(frozen=True)
class Colony:
    """All on the host. It gives the landmarks' heaps at any count, without the rows."""

    memories: list[Memory]
    ladders: list[list[Rung]]  # for each memory, from fine to coarse
    scorer: Scorer
    seed: int
    choice: Choice
    best: dict[int, np.ndarray]  # the heaps that scored best for each of the choice's counts

    def at_count(self, count: int, backend: Backend) -> np.ndarray:
        """(landmarks,) int16 heaps. Of each memory's way to that count, the one that scores best."""
        if count > (n := len(self.best[1])):
            raise too_few_rows("n_clusters", count, n)
        if count == 1 or count in self.choice.levels:
            return self.best[count]
        starts = [[level for level in ladder if level.count >= count][-1:] for ladder in self.ladders]
        ways: list[tuple[Memory, Rung | None]]
        ways = [(memory, start[0]) for memory, start in zip(self.memories, starts, strict=True) if start]
        found = [
            Gatherer(_moved(memory, backend.arrays.asarray), self.seed, backend).steer(start, count).heaps
            for memory, start in ways or [(self.memories[0], None)]
        ]
        scores = [self.scorer.score(heaps) for heaps in found] - _penalties(found, self.memories[0], self.scorer)
        return found[int(scores.argmax())]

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


def found_colony(memories: list[Memory], scorer: Scorer, points: Array, seed: int, backend: Backend) -> Colony:
    """`scorer` has the first of the landmarks, which lie at `points`. One landmark has no memories."""
    n = len(points)
    ladders: list[list[Rung]] = []
    with progress.task("Gathering", len(memories)) as advance:
        for memory in memories:
            # A heap holds about n / resolution objects, and should be no smaller than a list is long.
            finest = min(n / memory.length * 2, _FINEST_OF_WIDER_MEMORIES if ladders else np.inf)
            start = ladders[0][0] if ladders and ladders[0] else None  # few heaps, so less to carry on the host
            ladders.append(list(Gatherer(memory, seed, backend).climb(_RESOLUTIONS[finest >= _RESOLUTIONS], start)))
            advance(1)
    memories = [_moved(memory, to_host) for memory in memories]
    if memories:
        memories, ladders = [memories[0], *memories], [_smallest_heaps(memories[0], points), *ladders]
    candidates = [level.heaps for ladder in ladders for level in ladder]
    with progress.task("Choosing a level"):
        choice, places = _choose(scorer, ladders, memories[0]) if candidates else choose(scorer, [])
    best = {1: np.zeros(n, np.int16)} | {count: candidates[place] for count, place in places.items()}
    return Colony(memories, ladders, scorer, seed, choice, best)


def _smallest_heaps(narrow: Memory, points: Array) -> list[Rung]:
    """Levels for groups smaller than a list is long: Ward's among few objects, else what the nearest ones link."""
    n, k = len(points), _NEAREST
    if n <= MOST_SITES:
        merges = agglomerate(WardLinkage(to_host(points).astype(np.float64), np.ones(n)))
        return [Rung(merges.groups(count).astype(np.int16), count) for count in range(n, 1, -1)]
    links = sparse.csr_array((np.ones(n * k), narrow.lists[:, :k].ravel(), np.arange(n + 1) * k), (n, n))
    count, components = connected_components(links, directed=False)
    return [Rung(components.astype(np.int16), count)] if count > 1 else []


def _choose(scorer: Scorer, ladders: list[list[Rung]], narrow: Memory) -> tuple[Choice, dict[int, int]]:
    """The shared choice, made again among the wider memories' coarse levels if it fell on leaky clumps.

    Short texts clump around single words, and the narrow memory chains the clumps. But many faint groups look like
    clumps too, and above those nothing stands out.
    """
    candidates = [level.heaps for ladder in ladders for level in ladder]
    penalties = _penalties(candidates, narrow, scorer)
    choice, places = choose(scorer, candidates, penalties, _SCORE_NOISE)
    clumps = candidates[places.get(choice.n_clusters, 0)]
    are_topics = _entropies(candidates) <= np.log(_MOST_TOPICS)
    are_topics[: len(ladders[0]) + len(ladders[1])] = False  # both come from the narrow memory
    if choice.n_clusters == 1 or _leaks([clumps], narrow)[0] <= _LEAK_OF_CLUMPS or not are_topics.any():
        return choice, places
    coarser, coarser_places = choose(scorer, candidates, penalties, _SCORE_NOISE, eligible=are_topics)
    excess = scorer.grade(candidates[coarser_places[coarser.best_split]]).excess
    return (coarser, coarser_places) if excess >= _EXCESS_OF_TOPICS * scorer.grade(clumps).excess else (choice, places)


def _leaks(candidates: list[np.ndarray], narrow: Memory) -> np.ndarray:
    nearest = narrow.lists[:, : min(_NEAREST, narrow.length)].T.astype(np.intp, order="C")
    return np.array([np.mean(heaps[nearest] != heaps) for heaps in candidates])


def _entropies(candidates: list[np.ndarray]) -> np.ndarray:
    shares = (np.bincount(heaps) / len(heaps) for heaps in candidates)
    return np.array([-np.sum(share * np.log(share)) for share in shares])


def _penalties(candidates: list[np.ndarray], narrow: Memory, scorer: Scorer) -> np.ndarray:
    """What counts against each level beside the shared score: that it parts near objects, and has unequal heaps."""
    entropies = _entropies(candidates)
    imbalances = entropies + np.log([np.sum((np.bincount(heaps) / len(heaps)) ** 2) for heaps in candidates])
    # The leak grows with the count, so a nat costs less. But a flag splits any heap without a leak.
    per_nat = _COST_OF_FLAGS * scorer.flag_share - _REBATE_PER_NAT
    return _LEAK_WEIGHT * _leaks(candidates, narrow) + _IMBALANCE_WEIGHT * imbalances + per_nat * entropies
