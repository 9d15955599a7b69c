"""The memory rule from end to end: remember, gather and carry, choose, settle, sort."""

from dataclasses import dataclass

import numpy as np

from gpuclust import progress
from gpuclust.ants.choose import choose_level
from gpuclust.ants.gather import Gatherer, list_share
from gpuclust.ants.memory import Landmarks, arrange_landmarks, draw_landmarks, recall, remember, swap_landmarks
from gpuclust.ants.result import Nest
from gpuclust.ants.rows import Objects, batches
from gpuclust.ants.sort import positions, sort
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIST_WIDTH, MAX_LANDMARKS
from gpuclust.checkpoint import Checkpoint

BYTES_PER_OBJECT = 220
_BYTES_PER_LANDMARK_VALUE = 20
_OBJECTS_PER_CHECKPOINT = 1 << 18


@dataclass(frozen=True)
class MemoryRule:
    metric: str
    seed: int
    granularity: float | None  # None to choose one
    count: int | None  # overrides the granularity

    @property
    def share(self) -> float:
        return list_share(self.granularity, self.count)

    def run(self, objects: Objects, checkpoint: Checkpoint, backend: Backend) -> Nest:
        """Cluster two or more objects."""
        n, d = len(objects), objects.matrix.shape[1]
        needed = n * BYTES_PER_OBJECT + min(n, MAX_LANDMARKS) * d * _BYTES_PER_LANDMARK_VALUE
        backend.require(needed, f"ant clustering of {n:,} rows")
        drawn = draw_landmarks(n, self.seed)
        landmarks = arrange_landmarks(drawn, objects.read(drawn, backend), self.share, self.metric, self.seed, backend)
        return self.organise(*_remember_all(objects, landmarks, checkpoint, backend), landmarks, checkpoint, backend)

    def organise(
        self, lists: Array, fingerprints: Array, landmarks: Landmarks, checkpoint: Checkpoint, backend: Backend
    ) -> Nest:
        """All the rounds, from what `remember` gave for every object. Reorders those two arrays."""
        for values in (lists, fingerprints):
            swap_landmarks(values, landmarks, backend)
        memory = recall(lists, landmarks.length, len(landmarks.objects), backend)
        _, firsts, groups = backend.xp.unique(fingerprints, return_index=True, return_inverse=True)
        gatherer = Gatherer(memory, firsts[groups], self.share, self.seed, backend)
        levels = gatherer.climb()
        sampled_points = to_host(landmarks.points[landmarks.sample]).astype(np.float64)
        choice = choose_level(levels, landmarks.sample, sampled_points, len(lists))
        if self.count:
            level, reason = gatherer.steer(levels, self.count), "The count was given."
        elif self.granularity:
            level, reason = gatherer.reach(levels, self.granularity), "The count follows from the given granularity."
        else:
            level, reason = choice.level, choice.reason
        heaps = gatherer.settle(level)
        cells = sort(memory, heaps, self.seed, checkpoint, backend)
        for values in (heaps, cells):
            swap_landmarks(values, landmarks, backend)
        places = positions(cells, self.seed, backend)
        return Nest(heaps, level.count, places, reason, level.granularity, choice.counts, choice.scores)


def _remember_all(
    objects: Objects, landmarks: Landmarks, checkpoint: Checkpoint, backend: Backend
) -> tuple[Array, Array]:
    n = len(objects)
    lists, fingerprints = backend.xp.empty((n, LIST_WIDTH), np.int16), backend.xp.empty(n, np.int64)
    with progress.task("Remembering neighbours", n) as advance:
        for start in range(0, n, _OBJECTS_PER_CHECKPOINT):
            span = slice(start, min(start + _OBJECTS_PER_CHECKPOINT, n))
            if saved := checkpoint.load(stage := f"memory-{start}"):
                lists[span], fingerprints[span] = map(backend.arrays.adopt, (saved["lists"], saved["fingerprints"]))
                advance(span.stop - start)
                continue
            for batch in batches(range(n)[span], objects.matrix.shape[1], backend):
                lists[batch], fingerprints[batch] = remember(
                    objects.read(batch, backend), batch.start, landmarks, backend
                )
                advance(batch.stop - batch.start)
            checkpoint.save(stage, lists=lists[span], fingerprints=fingerprints[span])
    return lists, fingerprints
