"""The memory rule from end to end: remember, gather and carry, choose, sort, settle."""

from dataclasses import dataclass, replace

import numpy as np

from gpuclust import progress
from gpuclust.ants.colony import MOST_SITES, found_colony, granularity_of
from gpuclust.ants.memory import find_landmarks, remember
from gpuclust.ants.result import Result
from gpuclust.ants.settle import Settlement, plan_settlement, settle
from gpuclust.ants.sort import positions, sort
from gpuclust.backends import CPU, Array, Backend
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.jobs import Job
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows
from gpuclust.selection.score import SAMPLE_SIZE, Scorer

LANDMARKS = 12_288  # their search of each other is quadratic, and at this size a quarter of a large fit
_BYTES_PER_ROW = 64
_BYTES_PER_LANDMARK_VALUE = 40
_ROWS_PER_CHECKPOINT = 1 << 18


@dataclass(frozen=True)
class MemoryRule:
    metric: str
    seed: int
    granularity: float | None  # None to choose one
    count: int | None  # overrides the granularity

    def require_room(self, n: int, d: int, backend: Backend) -> None:
        needed = n * _BYTES_PER_ROW + min(n, LANDMARKS) * d * _BYTES_PER_LANDMARK_VALUE
        backend.require(needed, f"ant clustering of {n:,} rows")

    def run(self, rows: RowSource, checkpoint: Checkpoint) -> Result:
        """One worker clusters the landmarks, and all of them settle the other rows."""
        backend, drawn = rows.workers.backend, draw_rows(rows, LANDMARKS, self.seed)
        ((result, cells, plan),) = rows.workers.run([Job(self._organise, rows.read(drawn), len(drawn) < len(rows))])
        if plan:
            pieces = _settle_all(rows, plan, checkpoint)
        else:
            pieces = backend.arrays.asarray(result.pieces[np.argsort(drawn)])
        places = positions(backend.arrays.asarray(cells)[pieces], self.seed, backend)
        return replace(result, pieces=pieces, positions=places)

    def _organise(self, drawn: Array, has_others: bool, backend: Backend) -> tuple[Result, Array, Settlement | None]:
        """(the result for the drawn rows, less their positions; each landmark's cell; the plan for other rows)."""
        drawn = backend.arrays.asarray(drawn)
        landmarks = find_landmarks(drawn, self.metric, backend)
        n = len(landmarks)
        with progress.task("Remembering neighbours"):
            memories = remember(landmarks.points, backend) if n > 1 else []
        scored = drawn[backend.arrays.asarray(landmarks.firsts[:SAMPLE_SIZE])]
        scorer = Scorer(scored, self.metric, np.bincount(landmarks.of_drawn) if n <= MOST_SITES else None, backend)
        colony = found_colony(memories, scorer, landmarks.points, self.seed, backend)
        choice = colony.choice
        if self.count:
            choice = choice.overruled(self.count, "The count was given.")
            heaps = colony.at_count(self.count, backend)
        elif self.granularity:
            choice = choice.overruled(
                colony.count_at(self.granularity), "The count follows from the given granularity."
            )
            heaps = colony.best[choice.n_clusters]
        else:
            heaps = colony.best[choice.n_clusters]
        scorer.backend = CPU  # the colony outlives the fit, and may be sent where there is no GPU
        cells = sort(memories, heaps, self.seed, backend) if memories else np.zeros(1, np.int16)
        granularity = granularity_of(heaps) if self.count else self.granularity or granularity_of(heaps)
        result = Result(landmarks.of_drawn.astype(np.int16), heaps, None, choice, granularity, colony)
        if not has_others:
            return result, cells, None
        # Rows of one cloud are settled for its best slices, which are the labels that may be asked for next.
        voted = heaps if heaps.any() else colony.best[choice.best_split]
        return result, cells, plan_settlement(landmarks, voted, backend)


def _settle_all(rows: RowSource, plan: Settlement, checkpoint: Checkpoint) -> Array:
    n, backend, done = len(rows), rows.workers.backend, 0
    pieces = backend.xp.empty(n, np.int16)
    while saved := checkpoint.load(f"settled-from-{done}"):
        span = slice(done, done := done + len(saved["pieces"]))
        pieces[span] = backend.arrays.asarray(saved["pieces"])
    with progress.task("Remembering neighbours", n - done) as advance:
        for span, settled in rows.map(settle, plan, start=done):
            pieces[span] = backend.arrays.asarray(settled)
            if span.stop - done >= _ROWS_PER_CHECKPOINT or span.stop == n:
                checkpoint.save(f"settled-from-{done}", pieces=pieces[done : span.stop])
                done = span.stop
            advance(span.stop - span.start)
    return pieces
