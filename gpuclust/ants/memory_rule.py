"""The memory rule from end to end: remember, gather and carry, choose, settle, sort."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.ants.choose import choose_level
from gpuclust.ants.gather import Gatherer, list_share
from gpuclust.ants.memory import Landmarks, arrange_landmarks, draw_landmarks, recall, remember, swap_landmarks
from gpuclust.ants.result import Nest
from gpuclust.ants.rows import Objects
from gpuclust.ants.sort import positions, sort
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIST_WIDTH
from gpuclust.checkpoint import NO_CHECKPOINT, Checkpoint
from gpuclust.validation import finite_rows
from gpuclust.workers import Job, Workers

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

    def run(self, objects: Objects, checkpoint: Checkpoint, workers: Workers) -> Nest:
        """Cluster two or more objects. All workers build the lists, and one of them runs the rounds."""
        n, d, backend = len(objects), objects.matrix.shape[1], workers.backend
        drawn = draw_landmarks(n, self.seed)
        needed = n * _BYTES_PER_OBJECT + len(drawn) * d * _BYTES_PER_LANDMARK_VALUE
        backend.require(needed, f"ant clustering of {n:,} rows")

        def attempt(share: float, may_zoom: bool) -> Any:
            landmarks = arrange_landmarks(drawn, objects.read(drawn, backend), share, self.metric, self.seed, backend)
            remembered = _remember_all(objects, landmarks, checkpoint, workers)
            # A cluster's workers may not see the checkpoint's folder.
            for_rounds = NO_CHECKPOINT if workers.slots else checkpoint
            (nest,) = workers.run([Job(self._organise, *remembered, landmarks, share, may_zoom, for_rounds)])
            return nest

        share = list_share(self.granularity, self.count)
        return attempt(share, not (self.count or self.granularity)) or attempt(share / _ZOOM, False)

    def _organise(
        self,
        lists: Array,
        fingerprints: Array,
        landmarks: Landmarks,
        share: float,
        may_zoom: bool,
        checkpoint: Checkpoint,
        backend: Backend,
    ) -> Nest | None:
        """All the rounds. None if `may_zoom` and the clusters are too small for lists that cover `share`."""
        gatherer = _prepare(
            backend.arrays.adopt(lists), backend.arrays.adopt(fingerprints), landmarks, share, self.seed, backend
        )
        levels = gatherer.climb()
        sampled_points = to_host(landmarks.points[landmarks.sample]).astype(np.float64)
        choice = choose_level(levels, landmarks.sample, sampled_points)
        if may_zoom and choice.is_too_coarse:
            return None
        if self.count:
            level = choice.level if choice.level.count == self.count else gatherer.steer(levels, self.count)
            reason = "The count was given."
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
    objects: Objects, landmarks: Landmarks, checkpoint: Checkpoint, workers: Workers
) -> tuple[Array, Array]:
    n, xp, adopt = len(objects), workers.backend.xp, workers.backend.arrays.adopt
    lists, fingerprints = xp.empty((n, LIST_WIDTH), np.int16), xp.empty(n, np.int64)
    stage, done = f"memory-{landmarks.length}-of-{landmarks.members.shape[1]}-from-", 0
    while saved := checkpoint.load(f"{stage}{done}"):
        span = slice(done, done := done + len(saved["lists"]))
        lists[span], fingerprints[span] = adopt(saved["lists"]), adopt(saved["fingerprints"])
    spans = [slice(max(span.start, done), span.stop) for span in objects.batches(workers) if span.stop > done]
    jobs = (Job(_remember, objects.part(span), span.start, landmarks) for span in spans)
    with progress.task("Remembering neighbours", n - done) as advance:
        for span, remembered in zip(spans, workers.run(jobs), strict=True):
            lists[span], fingerprints[span] = map(adopt, remembered)
            if span.stop - done >= _OBJECTS_PER_CHECKPOINT or span.stop == n:
                unsaved = slice(done, span.stop)
                checkpoint.save(f"{stage}{done}", lists=lists[unsaved], fingerprints=fingerprints[unsaved])
                done = span.stop
            advance(span.stop - span.start)
    return lists, fingerprints


def _remember(rows: Any, first: int, landmarks: Landmarks, backend: Backend) -> tuple[Array, Array]:
    return remember(finite_rows(rows, backend), first, landmarks, backend)
