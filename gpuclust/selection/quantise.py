"""Rows as integer points. Their distances are exact, so no result depends on the batch, the BLAS or the backend."""

import math
from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import POINT_RADIUS
from gpuclust.core.blocks import by_blocks

# A few wild rows must not cost the others their resolution, so the box ends this far beyond the bulk of the rows.
_BULK_SHARE = 0.99
_MARGIN = 4
_WIDE_ROWS, _STEPS_OF_WIDE_ROWS = 128, 1024  # float32 then holds the products of usual rows, at twice the speed
_CORE_SHARE, _CORES_TO_A_WILD_ROW = 0.9, 256  # however many, rows this far out are no part of the bulk


@dataclass(frozen=True)
class Lattice:
    """A box around the rows, as many steps wide as exact arithmetic allows. Rows outside land on its faces."""

    metric: str
    half_centre: np.ndarray  # halves, whose differences cannot overflow
    half_reach: float

    @property
    def steps(self) -> int:
        """From the centre to a face."""
        d = len(self.half_centre)
        steps = int(POINT_RADIUS / math.sqrt(d)) // _MARGIN * _MARGIN  # the bulk ends on a step, not between two
        return steps if d < _WIDE_ROWS else min(steps, _STEPS_OF_WIDE_ROWS)

    @property
    def step_length(self) -> float:
        """In the rows' own units; under cosine, those of unit rows."""
        return self.half_reach / self.steps * 2

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Host points as unit rows under cosine, and otherwise with the faces of the box at -1 and 1."""
        return points * self.step_length + 2 * self.half_centre if self.metric == "cosine" else points / self.steps

    def quantise(self, rows: Array, backend: Backend) -> Array:
        """(n, d) int32 points of finite rows."""
        points, half_centre = backend.xp.empty(rows.shape, np.int32), backend.arrays.asarray(self.half_centre)

        def place(here: slice, block: Array) -> None:
            offsets = _halves(block, self.metric, backend)
            offsets -= half_centre
            offsets.clip(-self.half_reach, self.half_reach, out=offsets)
            offsets /= self.half_reach
            offsets *= self.steps
            points[here] = backend.xp.rint(offsets, out=offsets)

        by_blocks(place, rows, backend)
        return points


def choose_lattice(sample: Array, metric: str, backend: Backend) -> Lattice:
    halves = _halves(sample, metric, backend)
    columns = halves.T.copy()
    columns.sort(axis=1)
    middle = columns[:, len(halves) // 2].copy()
    halves -= middle
    centre, reaches = to_host(middle), to_host(backend.rows.magnitudes(halves))
    reaches = reaches[reaches > 0] if reaches.any() else np.ones(1)
    is_tame = reaches / _CORES_TO_A_WILD_ROW <= np.quantile(reaches, _CORE_SHARE, method="lower")
    reach = np.quantile(reaches[is_tame], _BULK_SHARE, method="lower")
    return Lattice(metric, centre, min(_MARGIN * float(reach), float(np.finfo(np.float64).max)))


def _halves(rows: Array, metric: str, backend: Backend) -> Array:
    halves = backend.rows.unit_rows(rows) if metric == "cosine" else rows.astype(np.float64)
    halves *= 0.5
    return halves
