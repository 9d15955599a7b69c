"""Gathering the landmarks into ever fewer heaps by one memory: modularity optimisation at falling resolutions.

Ants move single objects, and whole heaps are carried onto each other, as in the two phases of the Louvain method.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.ants.rounds import round_keys
from gpuclust.backends import Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, ONE, Memory, Stage
from gpuclust.graph.agglomeration import GraphLinkage, agglomerate, average_cost, modularity_cost

_ROUNDS = 8
_FIRST_ROUNDS = 24
_MOST_DENSE_HEAPS = 1024


@dataclass(frozen=True)
class Rung:
    """A level on one memory's ladder."""

    heaps: np.ndarray  # (landmarks,) int16, counted from 0 without gaps
    resolution: float  # the weight of the swarm similarity expected by chance

    @property
    def count(self) -> int:
        return int(self.heaps.max()) + 1


@dataclass(frozen=True)
class Gatherer:
    memory: Memory
    seed: int
    backend: Backend

    def climb(self, resolutions: np.ndarray, start: Rung | None = None) -> Iterator[Rung]:
        """The levels of two or more heaps at these descending resolutions, each built on the last."""
        level = self._move(self._scattered() if start is None else start.heaps, resolutions[0], _FIRST_ROUNDS)
        adjacency, last_count = self._adjacency(level), 0
        for resolution in resolutions:
            merged = agglomerate(GraphLinkage(adjacency, modularity_cost(resolution)), below=0).groups()
            if merged.max() + 1 == last_count:
                continue
            level = self._move(merged[level.heaps], resolution, _ROUNDS)
            if level.count == 1:
                return
            adjacency, last_count = self._adjacency(level), level.count
            yield level

    def steer(self, level: Rung | None, count: int) -> Rung:
        """Exactly `count` heaps, carried together from a level that has enough, or else from finer ones."""
        if level is not None and level.count == count:
            return level
        level = level or self._move(self._scattered(), count, _FIRST_ROUNDS)
        if level.count < count:
            level = Rung(self._scattered(), count)
        start = agglomerate(GraphLinkage(self._adjacency(level), average_cost)).groups(count)[level.heaps]
        if len(start) < count * self.memory.length / 2:  # most of each list would be strangers
            return Rung(start.astype(np.int16), level.resolution)
        settled = self._move(start, level.resolution * count / level.count, _ROUNDS, renumber=False)
        heaps = settled.heaps
        while (is_lost := np.bincount(heaps, minlength=count)[start] == 0).any():
            heaps = np.where(is_lost, start, heaps)
        return Rung(heaps.astype(np.int16), settled.resolution)

    def _scattered(self) -> np.ndarray:
        """The landmarks are in random order, so this is a random start with the least sharing of cells."""
        return (np.arange(len(self.memory.lists)) % CELLS).astype(np.int16)

    def _move(self, heaps: np.ndarray, resolution: float, rounds: int, *, renumber: bool = True) -> Rung:
        cells, stage = (
            self.backend.arrays.asarray(heaps.astype(np.int16)),
            Stage(1, round(ONE * min(resolution, 2**11))),
        )
        self.backend.ants.move_objects(self.memory, cells, stage, round_keys(rounds, self.seed, 1, stage.resolution))
        heaps = to_host(cells)
        return Rung((np.cumsum(np.bincount(heaps) > 0) - 1).astype(np.int16)[heaps] if renumber else heaps, resolution)

    def _adjacency(self, level: Rung) -> Any:
        """The weight of the memories from each heap to each."""
        heaps, count, length = level.heaps, level.count, self.memory.length
        if count <= _MOST_DENSE_HEAPS:
            return to_host(self.backend.ants.adjacency(self.memory, self.backend.arrays.asarray(heaps), count))
        ends = heaps.repeat(length), heaps[to_host(self.memory.lists)[:, :length]].ravel()
        return sparse.csr_array((np.tile(np.arange(length, 0.0, -1), len(heaps)), ends), (count, count))
