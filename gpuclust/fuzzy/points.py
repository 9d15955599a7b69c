"""Weighted points, and the passes over them. The stages above see only sums and labels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.fuzzy import Assignment, Model
from gpuclust.backends.protocol.streams import RowStream
from gpuclust.core.jobs import Workers
from gpuclust.core.rows import PointPasses, RowSource
from gpuclust.core.space import Space


class WeightedPoints:
    """All rows of a source as points of `space`. `weights` are float64 on the backend, and not all 0."""

    def __init__(self, rows: RowSource, space: Space, weights: Array | None = None) -> None:
        self.rows, self.space, self.backend = rows, space, rows.workers.backend
        self._passes = PointPasses(rows, space)
        self.dtype = self._passes.dtype
        # A power of two, so that whole numbers stay exact.
        self.weight_unit = 1.0 if weights is None else 2.0 ** min(int(np.frexp(float(weights.max()))[1]), 1023)
        self.weights = None if weights is None else (weights / self.weight_unit).astype(self.dtype)

    @classmethod
    def of(cls, points: Any, mass: np.ndarray, backend: Backend) -> "WeightedPoints":
        """For points that are in their space already, with their mass on the host."""
        return cls(RowSource(points, Workers(backend)), Space(), backend.arrays.asarray(mass))

    def __len__(self) -> int:
        return self.rows.matrix.shape[0]

    def center_sums(self, model: Model) -> np.ndarray:
        """(k, d + 1): the sums of w * u ** m * row and of w * u ** m, with weights in units of `weight_unit`."""
        return reduce(np.add, (sums for _, sums in self._passes.run(partial(_center_sums, model), self.weights)))

    def assign(self, model: Model, keep_memberships: bool = False) -> Iterator[tuple[slice, Assignment]]:
        for offset, part in self._passes.run(partial(_assign, model, keep_memberships), self.weights):
            first = offset + part.first_row
            yield slice(first, first + len(part.labels)), replace(part, first_row=first)

    def nearest(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre and squared distance, on the host: for samples only."""
        parts = [(to_host(part.labels), to_host(part.squared)) for _, part in self.assign(Model(centers, 1))]
        labels, squared = map(np.concatenate, zip(*parts, strict=True))
        return labels, squared.astype(np.float64)

    def farthest(self, centers: np.ndarray, limit: float, most: int) -> np.ndarray:
        """The rows with weight whose squared distance to all centres is over `limit`: the `most` farthest first."""
        xp, numbers, squared = self.backend.xp, np.zeros(0, np.int64), np.zeros(0)
        for here, part in self.assign(Model(centers, 1)):
            is_far = part.squared > self.dtype(limit)
            far = xp.flatnonzero(is_far if self.weights is None else is_far & (self.weights[here] > 0))
            if len(far):
                numbers = np.append(numbers, to_host(far) + here.start)
                squared = np.append(squared, to_host(part.squared[far]))
                kept = np.argsort(-squared, kind="stable")[:most]
                numbers, squared = numbers[kept], squared[kept]
        return numbers

    @cached_property
    def whole_weights(self) -> Array | None:
        """(n,) int64 in units of 2**-31, for sums that must not depend on their order."""
        return None if self.weights is None else self.backend.xp.ceil(self.weights * 2.0**31).astype(np.int64)


def _center_sums(model: Model, stream: RowStream, weights: Array | None, backend: Backend) -> list[np.ndarray]:
    return [backend.fuzzy.center_sums(stream, weights, model)]


def _assign(
    model: Model, keep: bool, stream: RowStream, weights: Array | None, backend: Backend
) -> Iterator[Assignment]:
    return backend.fuzzy.assign(stream, weights, model, keep)
