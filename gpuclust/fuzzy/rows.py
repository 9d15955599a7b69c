"""The input, and every pass over it. The stages above see only sums, samples and labels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.protocol.fuzzy import Assignment, Model
from gpuclust.backends.protocol.streams import RowStream
from gpuclust.core.jobs import Job, Part, RemoteRows, Workers
from gpuclust.core.validation import float_type
from gpuclust.errors import InputError
from gpuclust.fuzzy.frame import Frame, choose_frame, has_direction

_FRAME_ROWS = 512


@dataclass(frozen=True)
class Draw:
    """Chosen rows. The order is that of the input."""

    indices: np.ndarray
    mass: np.ndarray  # the weight that each stands for
    copies: np.ndarray  # how many observations each is: its weight if weights are whole numbers, else 1

    def with_rows(self, other: "Draw") -> "Draw":
        """Both draws. A row that is in both counts as `other` says."""
        indices, firsts = np.unique(np.concatenate([other.indices, self.indices]), return_index=True)
        mass, copies = np.concatenate([other.mass, self.mass]), np.concatenate([other.copies, self.copies])
        return Draw(indices, mass[firsts], copies[firsts])


@dataclass
class _Placer:
    """Prepares batches for a stream. It is no method of `Rows`, since a cycle would delay freeing the GPU's copy."""

    frame: Frame
    backend: Backend
    is_checked: bool = False  # set after the first whole pass
    first_row: int = 0  # of a cluster's chunk

    def __call__(self, first_row: int, rows: Any) -> Any:
        if not self.is_checked:
            self.frame.check(self.first_row + first_row, rows, self.backend)
        return self.frame.transform(rows, self.backend)


# Takes a stream, its weights and its backend, and gives the results of one pass over it.
_Pass = Callable[[RowStream, Array | None, Backend], Iterable[Any]]


class Rows:
    """A row source with its weights, placed in a frame on a backend. Remote rows need their `workers`."""

    def __init__(
        self, source: Any, frame: Frame, backend: Backend, weights: Array | None = None, workers: Workers | None = None
    ) -> None:
        self.source, self.frame, self.backend, self._workers = source, frame, backend, workers
        self.dtype = np.float64 if frame.is_double else float_type(source)
        self._placer = _Placer(frame, backend)
        self._weigh(weights)

    def center_sums(self, model: Model) -> np.ndarray:
        """(k, d + 1): the sums of w * u ** m * row and of w * u ** m, with weights in units of `weight_unit`."""
        return reduce(np.add, (sums for _, sums in self._pass(partial(_center_sums, model))))

    def assign(self, model: Model, keep_memberships: bool = False) -> Iterator[Assignment]:
        for first_row, part in self._pass(partial(_assign, model, keep_memberships)):
            yield replace(part, first_row=first_row + part.first_row)

    def nearest(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre and squared distance, on the host: for samples only."""
        parts = list(self.assign(Model(centers, 1)))
        labels = np.concatenate([to_host(part.labels) for part in parts])
        return labels, np.concatenate([to_host(part.squared) for part in parts]).astype(np.float64)

    def zero_rows(self) -> Array | None:
        """(n,) bool: the rows that the cosine metric cannot place. None if there are none."""
        if self.frame.metric != "cosine":
            return None
        is_zero = ~self.backend.xp.concatenate([found for _, found in self._pass(_have_direction)])
        return is_zero if is_zero.any() else None

    def set_aside_zero_rows(self) -> Array | None:
        """Take all weight from the `zero_rows`, and return them."""
        if (is_zero := self.zero_rows()) is not None:
            self._weigh((~is_zero).astype(np.float64) if self._given is None else self._given * ~is_zero)
            if not self.weighted_rows:
                raise InputError("every row of X is all zeros, so there are no cosine distances")
        return is_zero

    def draw(self, size: int, random: np.random.Generator) -> Draw:
        """All rows that have weight, or `size` of them in proportion to it, one from each stretch of the input."""
        n, xp = self.source.shape[0], self.backend.xp
        if self.weighted_rows <= size:
            return self.exactly(np.arange(n) if self._given is None else to_host(xp.flatnonzero(self._given)))
        if self._given is None:
            ends = np.arange(size + 1) * n // size
            return Draw(random.integers(ends[:-1], ends[1:]), np.full(size, n / size), np.ones(size))
        ends = xp.cumsum(self.whole_weights())
        total = int(ends[-1])
        marks = np.minimum((np.arange(size) + random.random(size)) * (total / size), total - 1).astype(np.int64)
        hits = to_host(xp.searchsorted(ends, self.backend.arrays.asarray(marks), side="right"))
        indices, times = np.unique(hits, return_counts=True)
        return Draw(indices, times * (self.total_weight / size), times.astype(np.float64))

    def exactly(self, indices: np.ndarray) -> Draw:
        """These rows, each standing for itself."""
        ones = np.ones(len(indices))
        if self._given is None:
            return Draw(indices, ones, ones)
        mass = to_host(self._given[self.backend.arrays.asarray(indices)])
        return Draw(indices, mass / self.weight_unit, mass if (mass == np.rint(mass)).all() else ones)

    def farther_than(self, centers: np.ndarray, limits: np.ndarray, most: int) -> Draw:
        """The rows beyond their nearest centre's limit (a squared distance), thinned evenly to `most`."""
        xp, on_backend = self.backend.xp, self.backend.arrays.asarray(limits.astype(self.dtype))
        found = []
        for part in self.assign(Model(centers, 1)):
            is_far = part.squared > on_backend[part.labels]
            if self._given is not None:
                is_far &= self._given[part.first_row :][: len(is_far)] > 0
            found.append(xp.flatnonzero(is_far) + part.first_row)
        indices = xp.concatenate(found)
        step = max(1, -(-len(indices) // most))
        kept = self.exactly(to_host(indices[::step]))
        return Draw(kept.indices, kept.mass * step, kept.copies)

    def gather(self, indices: np.ndarray) -> Any:
        """The placed rows at ascending `indices`, on the host. Sparse rows stay sparse."""
        rows = _gather(self.source, indices)
        try:
            self.frame.check(0, rows, CPU)
        except InputError:
            list(self._pass(_have_direction))  # raises with the true row number
            raise
        return self.frame.transform(rows, CPU)

    def whole_weights(self) -> Array:
        """(n,) int64 in proportion to the weights, for sums that must not depend on their order."""
        assert self.weights is not None
        return self.backend.xp.ceil(self.weights * 2.0**31).astype(np.int64)

    @cached_property
    def total_weight(self) -> float:
        return self.source.shape[0] if self.weights is None else int(self.whole_weights().sum()) / 2.0**31

    def _pass(self, work: _Pass) -> Iterator[tuple[int, Any]]:
        """Each result, in row order, with the first row of the chunk that gave it."""
        if self._workers and isinstance(self.source, RemoteRows):
            jobs = (
                Job(
                    _pass_over_chunk,
                    Part(self.source, chunk),
                    None if self.weights is None else self.weights[chunk],
                    self.dtype,
                    replace(self._placer, first_row=chunk.start),
                    work,
                )
                for chunk in self.source.chunks
            )
            for chunk, results in zip(self.source.chunks, self._workers.run(jobs), strict=True):
                yield from ((chunk.start, result) for result in results)
        else:
            yield from ((0, result) for result in work(self._stream, self.weights, self.backend))
        self._placer.is_checked = True

    @cached_property
    def _stream(self) -> RowStream:
        return self.backend.streams.open_stream(self.source, self.dtype, self._placer)

    def _weigh(self, weights: Array | None) -> None:
        self._given, self.weights = weights, None
        self.weight_unit, self.weighted_rows = 1.0, self.source.shape[0]
        if weights is not None:
            # A power of two, so that whole numbers stay exact.
            self.weight_unit = 2.0 ** min(int(np.frexp(float(weights.max()))[1]), 1023)
            self.weights = (weights / self.weight_unit).astype(self.dtype)
            self.weighted_rows = int(self.backend.xp.count_nonzero(weights))


def _pass_over_chunk(
    chunk: Any, weights: np.ndarray | None, dtype: type[np.floating], placer: _Placer, work: _Pass, backend: Backend
) -> list[Any]:
    stream = backend.streams.open_stream(chunk, dtype, replace(placer, backend=backend))
    return list(work(stream, None if weights is None else backend.arrays.asarray(weights), backend))


def _center_sums(model: Model, stream: RowStream, weights: Array | None, backend: Backend) -> list[np.ndarray]:
    return [backend.fuzzy.center_sums(stream, weights, model)]


def _assign(
    model: Model, keep: bool, stream: RowStream, weights: Array | None, backend: Backend
) -> Iterator[Assignment]:
    return backend.fuzzy.assign(stream, weights, model, keep)


def _have_direction(stream: RowStream, weights: Array | None, backend: Backend) -> Iterator[Array]:
    return stream.map(lambda _, points: has_direction(points, backend))


def open_rows(
    source: Any, metric: str, backend: Backend, weights: Array | None = None, workers: Workers | None = None
) -> Rows:
    """`source` in a frame chosen from a few of its rows."""
    n = source.shape[0]
    sample = _gather(source, np.unique(np.linspace(0, n - 1, _FRAME_ROWS).astype(np.int64)))
    values = sample.data if sparse.issparse(sample) else sample
    values[~np.isfinite(values)] = 0  # the first pass names them
    return Rows(source, choose_frame(sample, metric), backend, weights, workers)


def _gather(source: Any, indices: np.ndarray) -> Any:
    rows, dtype = Part(source, indices).read(), float_type(source)
    return sparse.csr_array(rows, dtype=dtype) if sparse.issparse(rows) else np.ascontiguousarray(to_host(rows), dtype)
