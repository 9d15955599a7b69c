"""The memory rule from end to end: remember, gather and carry, choose, settle, sort."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.ants.choose import Choice, choose_level
from gpuclust.ants.gather import Gatherer, list_share
from gpuclust.ants.memory import Landmarks, arrange_landmarks, draw_landmarks, recall, remember, swap_landmarks
from gpuclust.ants.micro_clusters import FEWEST_MICRO_CLUSTERS, are_micro_clusters, find_micro_clusters
from gpuclust.ants.result import Result
from gpuclust.ants.rows import Objects
from gpuclust.ants.sort import positions, sort
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, LIST_WIDTH
from gpuclust.core.checkpoint import NO_CHECKPOINT, Checkpoint
from gpuclust.core.jobs import Job, Workers
from gpuclust.core.validation import finite_rows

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

    def run(self, objects: Objects, checkpoint: Checkpoint, workers: Workers) -> Result:
        """Cluster two or more objects. All workers build the lists, and one of them runs the rounds."""
        n, d, backend = len(objects), objects.matrix.shape[1], workers.backend
        drawn = draw_landmarks(n, self.seed)
        needed = n * _BYTES_PER_OBJECT + len(drawn) * d * _BYTES_PER_LANDMARK_VALUE
        backend.require(needed, f"ant clustering of {n:,} rows")

        def attempt(landmarks: Landmarks, may_zoom: bool = False, has_micro_clusters: bool = False) -> Any:
            remembered = _remember_all(objects, landmarks, checkpoint, workers)
            # A cluster's workers may not see the checkpoint's folder.
            for_rounds = NO_CHECKPOINT if workers.slots else checkpoint
            (result,) = workers.run(
                [Job(self._organise, *remembered, landmarks, may_zoom, has_micro_clusters, for_rounds)]
            )
            return result

        share = list_share(self.granularity, self.count)
        landmarks = arrange_landmarks(drawn, objects.read(drawn, backend), share, self.metric, self.seed, backend)
        may_have_micro_clusters = self.count >= FEWEST_MICRO_CLUSTERS if self.count else not self.granularity
        if may_have_micro_clusters and are_micro_clusters(_host_points(landmarks.points), landmarks.shuffled):
            in_one_block = replace(landmarks, share=min(share, LIST_WIDTH / len(landmarks.objects)))
            return attempt(in_one_block, has_micro_clusters=True)
        may_zoom = not (self.count or self.granularity)
        return attempt(landmarks, may_zoom) or attempt(replace(landmarks, share=share / _ZOOM))

    def _organise(
        self,
        lists: Array,
        fingerprints: Array,
        landmarks: Landmarks,
        may_zoom: bool,
        has_micro_clusters: bool,
        checkpoint: Checkpoint,
        backend: Backend,
    ) -> Result | None:
        """All the rounds. None if `may_zoom` and the clusters are too small for these lists."""
        asarray = backend.arrays.asarray
        gatherer = _prepare(asarray(lists), asarray(fingerprints), landmarks, self.seed, backend)
        choice = _choose_micro_clusters(gatherer, landmarks) if has_micro_clusters else None
        if choice and choice.level.count >= (self.count or 0):
            levels = [choice.level]
        else:
            levels = gatherer.climb()
            sampled_points = _host_points(landmarks.points[landmarks.sample])
            choice = choose_level(levels, landmarks.sample, sampled_points, landmarks.frame)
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
        return Result(heaps, level.count, places, reason, level.granularity, choice.counts, choice.scores)


def _host_points(points: Array) -> np.ndarray:
    return to_host(points).astype(np.float64)


def _choose_micro_clusters(gatherer: Gatherer, landmarks: Landmarks) -> Choice | None:
    """None if they are more than the plane has cells, or run together."""
    lists = to_host(gatherer.memory.lists[: len(landmarks.objects), : landmarks.length])
    micro_clusters = find_micro_clusters(_host_points(landmarks.points), lists)
    if not FEWEST_MICRO_CLUSTERS / 2 <= micro_clusters.max() < CELLS:
        return None
    level = gatherer.fix(micro_clusters)
    reason = f"The items fall into {level.count} small groups with clear gaps between them."
    return Choice(level, reason, np.array([level.count]), np.zeros(1))


def _prepare(lists: Array, fingerprints: Array, landmarks: Landmarks, seed: int, backend: Backend) -> Gatherer:
    for values in (lists, fingerprints):
        swap_landmarks(values, landmarks, backend)
    _, firsts, groups = backend.xp.unique(fingerprints, return_index=True, return_inverse=True)
    memory = recall(lists, landmarks.length, len(landmarks.objects), backend)
    return Gatherer(memory, firsts[groups], landmarks.share, seed, backend)


def _remember_all(
    objects: Objects, landmarks: Landmarks, checkpoint: Checkpoint, workers: Workers
) -> tuple[Array, Array]:
    n, xp, asarray = len(objects), workers.backend.xp, workers.backend.arrays.asarray
    lists, fingerprints = xp.empty((n, LIST_WIDTH), np.int16), xp.empty(n, np.int64)
    stage, done = f"memory-{landmarks.length}-of-{landmarks.block_size}-from-", 0
    while saved := checkpoint.load(f"{stage}{done}"):
        span = slice(done, done := done + len(saved["lists"]))
        lists[span], fingerprints[span] = asarray(saved["lists"]), asarray(saved["fingerprints"])
    spans = [slice(max(span.start, done), span.stop) for span in objects.batches(workers) if span.stop > done]
    jobs = (Job(_remember, objects.part(span), span.start, landmarks) for span in spans)
    with progress.task("Remembering neighbours", n - done) as advance:
        for span, remembered in zip(spans, workers.run(jobs), strict=True):
            lists[span], fingerprints[span] = map(asarray, remembered)
            if span.stop - done >= _OBJECTS_PER_CHECKPOINT or span.stop == n:
                unsaved = slice(done, span.stop)
                checkpoint.save(f"{stage}{done}", lists=lists[unsaved], fingerprints=fingerprints[unsaved])
                done = span.stop
            advance(span.stop - span.start)
    return lists, fingerprints


def _remember(rows: Any, first: int, landmarks: Landmarks, backend: Backend) -> tuple[Array, Array]:
    return remember(finite_rows(rows, backend), first, landmarks, backend)
