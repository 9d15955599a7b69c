"""Gathering the landmarks into heaps at ever coarser granularities, and settling all objects on one set of heaps."""

from dataclasses import dataclass, replace

import numpy as np

from gpuclust import progress
from gpuclust.ants.carry import carry_down_to, carry_heaps
from gpuclust.ants.memory import front
from gpuclust.ants.rounds import round_keys
from gpuclust.ants.sort import scatter
from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, ONE, Memory, Stage
from gpuclust.errors import InputError

_WIDEST_SHARE = 1 / 16  # of a block, that a list covers
_FINEST_PER_SHARE = 1 / 32  # lists that cover a share serve granularities down to this part of it
_COARSEST = 1 / 2
_SHARE_PER_GRANULARITY = 4
_GATHER_ROUNDS = 24
_LEVEL_ROUNDS = 8
_SETTLE_ROUNDS = 20


@dataclass(frozen=True)
class Level:
    """The landmarks' heaps at one granularity."""

    granularity: float
    heaps: np.ndarray  # (landmarks,) int16, counted from 0 without gaps
    adjacency: np.ndarray  # (count, count) weight of the memories from each heap to each
    islands: int = 0  # the last heaps, set apart after `adjacency` was counted; nothing leaves or joins them
    is_fixed: bool = False  # then that holds for all heaps

    @property
    def count(self) -> int:
        return len(self.adjacency) + self.islands


def list_share(granularity: float | None, count: int | None) -> float:
    """The share of a block that the lists should cover, so that the levels reach down to what is asked for."""
    finest = 1 / (8 * count) if count else granularity or 1.0
    return min(_WIDEST_SHARE, finest / _FINEST_PER_SHARE)


class Gatherer:
    """The finer the granularity, the more the similarity expected by chance weighs, and the less of each list counts.

    `first_copies` gives each object's lowest equal, whose heap it always shares.
    """

    def __init__(self, memory: Memory, first_copies: Array, share: float, seed: int, backend: Backend) -> None:
        self._first_copies = first_copies
        self._landmark_copies = to_host(first_copies[: len(memory.in_strength)])
        self._share = share
        self._seed = seed
        self._backend = backend
        self.memory = memory
        self._fronts: dict[float, Memory] = {}

    def climb(self) -> list[Level]:
        """Levels from the finest granularity to the coarsest, each built on the last."""
        scattered = scatter(len(self._landmark_copies), self._seed, CPU)
        finest = self._share * _FINEST_PER_SHARE
        ladder = [finest * 2 ** (step / 2) for step in range(round(2 * np.log2(_COARSEST / finest)) + 1)]
        with progress.task("Gathering", len(ladder)) as advance:
            levels = [self._gather(scattered, ladder[0], _GATHER_ROUNDS)]
            for granularity in ladder[1:]:
                advance(1)
                levels.append(self._coarsen(levels[-1], granularity))
            advance(1)
        return levels

    def reach(self, levels: list[Level], granularity: float) -> Level:
        """The level at any granularity from the finest of `levels` up."""
        level = [level for level in levels if level.granularity <= granularity][-1]
        return level if level.granularity == granularity else self._coarsen(level, granularity)

    def steer(self, levels: list[Level], count: int) -> Level:
        """Exactly `count` heaps, carried together from the coarsest level that has enough."""
        distinct = np.unique(self._landmark_copies, return_inverse=True)[1]
        if count > distinct.max() + 1:
            raise InputError(f"n_clusters is {count:,}, but only {distinct.max() + 1:,} distinct rows were found")
        enough = [level for level in levels if level.count >= count]
        level = enough[-1] if enough else self._level(distinct % CELLS, levels[0].granularity)
        steered = self._level(carry_down_to(level.adjacency, count)[level.heaps], level.granularity)
        return replace(steered, is_fixed=level.is_fixed)

    def fix(self, heaps: np.ndarray) -> Level:
        """The level of heaps that are already apart, and smaller than the lists that would settle them."""
        return replace(self._level(heaps[self._landmark_copies], 1 / (int(heaps.max()) + 1)), is_fixed=True)

    def settle(self, level: Level) -> Array:
        """(n,) int16 heap of every object. No heap of `level` is lost."""
        backend = self._backend
        memory, stage = self._colony(level.granularity, landmarks_only=False)
        heaps = backend.arrays.asarray(level.heaps)
        cells = heaps[memory.lists[:, 0]]
        cells[: len(heaps)] = heaps
        if level.is_fixed:
            return cells[self._first_copies]
        start = cells.copy()
        with progress.task("Settling"):
            backend.ants.move_objects(memory, cells, stage, round_keys(_SETTLE_ROUNDS, self._seed, 2))
        cells = backend.xp.where(backend.xp.maximum(start, cells) >= len(level.adjacency), start, cells)
        settled = to_host(cells[: len(heaps)])[self._landmark_copies]
        while (is_lost := ~np.isin(level.heaps, settled)).any():
            settled = np.where(is_lost, level.heaps, settled)
        cells[: len(heaps)] = backend.arrays.asarray(settled)
        return cells[self._first_copies]

    def _coarsen(self, level: Level, granularity: float) -> Level:
        if level.count == 1:
            return replace(level, granularity=granularity)
        numbers = carry_heaps(level.adjacency, _WIDEST_SHARE / granularity)
        return self._gather(numbers[level.heaps], granularity, _LEVEL_ROUNDS)

    def _gather(self, heaps: np.ndarray, granularity: float, rounds: int) -> Level:
        memory, stage = self._colony(granularity, landmarks_only=True)
        cells = self._backend.arrays.asarray(heaps.astype(np.int16))
        self._backend.ants.move_objects(memory, cells, stage, round_keys(rounds, self._seed, 1, stage.resolution))
        return self._level(to_host(cells)[self._landmark_copies], granularity)

    def _level(self, cells: np.ndarray, granularity: float) -> Level:
        heaps = (np.cumsum(np.bincount(cells) > 0) - 1).astype(np.int16)[cells]
        memory, _ = self._colony(granularity, landmarks_only=True)
        adjacency = self._backend.ants.adjacency(memory, self._backend.arrays.asarray(heaps), int(heaps.max()) + 1)
        return Level(granularity, heaps, to_host(adjacency))

    def _colony(self, granularity: float, *, landmarks_only: bool) -> tuple[Memory, Stage]:
        if granularity not in self._fronts:
            part = _SHARE_PER_GRANULARITY * granularity / self._share
            self._fronts[granularity] = front(self.memory, part, self._backend)
        memory = self._fronts[granularity]
        if landmarks_only:
            memory = replace(memory, lists=memory.lists[: len(memory.in_strength)])
        return memory, Stage(1, round(ONE * _WIDEST_SHARE / granularity))
