"""Gathering the landmarks into ever fewer heaps by one memory: modularity optimisation at falling resolutions.

Ants move single objects, and whole heaps are carried onto each other, as in the two phases of the Louvain method.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuclust.ants.rounds import round_keys
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, ONE, Memory, Stage
from gpuclust.graph.agglomeration import AverageLinkage, agglomerate, flows, groups_under

_ROUNDS = 8
_FIRST_ROUNDS = 24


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
            merged = carry(adjacency, resolution, self.backend)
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
        start = agglomerate(AverageLinkage(self._adjacency(level), self.backend)).groups(count)[level.heaps]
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

    def _adjacency(self, level: Rung) -> Array:
        return self.backend.ants.adjacency(self.memory, self.backend.arrays.asarray(level.heaps), level.count)


def carry(adjacency: Array, resolution: float, backend: Backend) -> np.ndarray:
    """Each heap's number after heaps that gain most from each other have merged, for as long as modularity rises.

    A merged heap's gains are the sums of its parts'. So one that gains from no other never will, and is set aside.
    The sums are of two terms each, and thus the same on every backend.
    """
    asarray = backend.arrays.asarray
    sent, received = flows(adjacency)
    gains = adjacency.astype(np.float32)
    gains -= sent.astype(np.float32)[:, None] * (received / sent.sum() * resolution).astype(np.float32)
    gains = backend.xp.ascontiguousarray(gains + gains.T)
    above, open_heaps = np.arange(len(gains)), np.arange(len(gains))
    while True:
        own = np.arange(len(gains))
        gains.ravel()[:: len(gains) + 1] = np.finfo(np.float32).tiny  # a heap that gains nothing picks itself
        partner = to_host(backend.arrays.argmax_of_rows(gains))
        goes = (partner[partner] == own) & (partner < own)
        if not goes.any():
            return groups_under(above)
        above[open_heaps[goes]] = open_heaps[partner[goes]]
        others = np.setdiff1d(own[(partner != own) & ~goes], partner[goes], assume_unique=True)
        kept = np.append(partner[goes], others)
        order, gone, open_heaps = asarray(kept), asarray(own[goes]), open_heaps[kept]
        rows = gains.take(order, axis=0)
        rows[: len(gone)] += gains.take(gone, axis=0)
        gains = rows.take(order, axis=1)
        gains[:, : len(gone)] += rows.take(gone, axis=1)
