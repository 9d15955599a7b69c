"""The memory rule from end to end: remember, gather and carry, choose, settle, sort."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuclust import progress
from gpuclust.ants.choose import Choice, choose_level
from gpuclust.ants.gather import Gatherer, Level, list_share
from gpuclust.ants.memory import Landmarks, arrange_landmarks, draw_landmarks, recall, remember, swap_landmarks
from gpuclust.ants.result import Nest
from gpuclust.ants.rows import Objects, batches
from gpuclust.ants.sort import positions, sort
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIST_WIDTH
from gpuclust.checkpoint import Checkpoint

_ZOOM = 8
_BYTES_PER_OBJECT = 220
_BYTES_PER_LANDMARK_VALUE = 20
_OBJECTS_PER_CHECKPOINT = 1 << 18


@dataclass(frozen=True)
class MemoryRule:
    metric: str
    seed: int
    granularity: float | None  # None to choose one
    count: int | None  # overrides the granularity

    def run(self, objects: Objects, checkpoint: Checkpoint, backend: Backend) -> Nest:
        """Cluster two or more objects."""
        read = partial(objects.read, backend=backend)
        remember_all = partial(_remember_all, objects, checkpoint=checkpoint, backend=backend)
        return self.organise((len(objects), objects.matrix.shape[1]), read, remember_all, checkpoint, backend)

    def organise(
        self,
        shape: tuple[int, int],
        read: Callable[[np.ndarray], Array],
        remember_all: Callable[[Landmarks], tuple[Array, Array]],
        checkpoint: Checkpoint,
        backend: Backend,
    ) -> Nest:
        """Cluster objects that may live elsewhere.

        `read` gives the rows of the numbered objects, and `remember_all` what `remember` gives for all of them.
        """
        n, d = shape
        drawn = draw_landmarks(n, self.seed)
        needed = n * _BYTES_PER_OBJECT + len(drawn) * d * _BYTES_PER_LANDMARK_VALUE
        backend.require(needed, f"ant clustering of {n:,} rows")

        def attempt(share: float) -> tuple[Landmarks, Gatherer, list[Level], Choice]:
            landmarks = arrange_landmarks(drawn, read(drawn), share, self.metric, self.seed, backend)
            gatherer = _prepare(*remember_all(landmarks), landmarks, share, self.seed, backend)
            levels = gatherer.climb()
            sampled_points = to_host(landmarks.points[landmarks.sample]).astype(np.float64)
            return landmarks, gatherer, levels, choose_level(levels, landmarks.sample, sampled_points)

        share = list_share(self.granularity, self.count)
        landmarks, gatherer, levels, choice = attempt(share)
        if choice.is_too_coarse and not (self.count or self.granularity):
            del gatherer  # the new lists need its room
            landmarks, gatherer, levels, choice = attempt(share / _ZOOM)
        if self.count:
            level, reason = gatherer.steer(levels, self.count), "The count was given."
        elif self.granularity:
            level, reason = gatherer.reach(levels, self.granularity), "The count follows from the given granularity."
        else:
            level, reason = choice.level, choice.reason
        heaps = gatherer.settle(level)
        cells = sort(gatherer.memory, heaps, self.seed, checkpoint, backend)
        for values in (heaps, cells):
            swap_landmarks(values, landmarks, backend)
        places = positions(cells, self.seed, backend)
        return Nest(heaps, level.count, places, reason, level.granularity, choice.counts, choice.scores)


def _prepare(
    lists: Array, fingerprints: Array, landmarks: Landmarks, share: float, seed: int, backend: Backend
) -> Gatherer:
    for values in (lists, fingerprints):
        swap_landmarks(values, landmarks, backend)
    _, firsts, groups = backend.xp.unique(fingerprints, return_index=True, return_inverse=True)
    memory = recall(lists, landmarks.length, len(landmarks.objects), backend)
    return Gatherer(memory, firsts[groups], share, seed, backend)


def _remember_all(
    objects: Objects, landmarks: Landmarks, checkpoint: Checkpoint, backend: Backend
) -> tuple[Array, Array]:
    n = len(objects)
    lists, fingerprints = backend.xp.empty((n, LIST_WIDTH), np.int16), backend.xp.empty(n, np.int64)
    with progress.task("Remembering neighbours", n) as advance:
        for start in range(0, n, _OBJECTS_PER_CHECKPOINT):
            span = slice(start, min(start + _OBJECTS_PER_CHECKPOINT, n))
            if saved := checkpoint.load(
                stage := f"memory-{landmarks.length}-of-{landmarks.members.shape[1]}-from-{start}"
            ):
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
