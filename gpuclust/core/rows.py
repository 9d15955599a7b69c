"""The one row source: every pass over an array, memory map, Parquet file, Dask array or sparse matrix."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, Array, Backend, count_true, to_host
from gpuclust.backends.protocol.streams import RowStream
from gpuclust.core.jobs import Job, Part, RemoteRows, Workers, batches
from gpuclust.core.space import Space
from gpuclust.core.validation import finite_rows, float_type

_WORKING_BYTES_PER_VALUE = 40  # the rows, their float64 copies and their points
_WORKING_BYTES_PER_ROW = 256


@dataclass(frozen=True)
class RowSource:
    """The rows of `matrix` that take part, numbered from 0, and who works on them.

    A batch holds finite, C-ordered floats on the job's backend. Sparse rows stay a CSR matrix on the host.
    """

    matrix: Any
    workers: Workers = field(default=Workers(CPU))
    kept: np.ndarray | None = None  # the ascending numbers in `matrix` of the rows that take part; None for all

    def __len__(self) -> int:
        return self.matrix.shape[0] if self.kept is None else len(self.kept)

    def placed(self, metric: str) -> Self:
        """Without the rows of zeros under cosine, which have no direction. `spread` gives them -1."""
        return self if metric != "cosine" else self.only(self.collect(magnitudes) > 0)

    def only(self, is_kept: Array) -> Self:
        if count_true(is_kept) == len(is_kept):
            return self
        kept = to_host(self.workers.backend.xp.flatnonzero(is_kept))
        return replace(self, kept=kept if self.kept is None else self.kept[kept])

    def spread(self, values: Array, fill: float = -1) -> Array:
        """One entry for each row that takes part, as one for each row of `matrix`."""
        backend = self.workers.backend
        if self.kept is None:
            return backend.arrays.asarray(values)
        spread = backend.xp.full((self.matrix.shape[0], *values.shape[1:]), fill, values.dtype)
        spread[backend.arrays.asarray(self.kept)] = backend.arrays.asarray(values)
        return spread

    def read(self, numbers: np.ndarray | None = None, backend: Backend | None = None, for_search: bool = False) -> Any:
        """The rows with these numbers, in any order, or all, as a batch on `backend` or on this process's."""
        backend = backend or self.workers.backend
        if numbers is None:
            whole = Part(self.matrix, slice(0, self.matrix.shape[0])).read()
            whole = finite_rows(whole, backend, for_search=for_search)
            return whole if self.kept is None else whole[self.kept]
        ascending, places = np.unique(numbers if self.kept is None else self.kept[numbers], return_inverse=True)
        rows = finite_rows(Part(self.matrix, ascending).read(), backend, ascending)
        return rows if np.array_equal(places, np.arange(len(ascending))) else rows[places]

    def map(
        self, work: Callable[..., Any], *arguments: Any, bytes_per_row: int = 0, start: int = 0
    ) -> Iterator[tuple[slice, Any]]:
        """(a large batch's row numbers, work(batch, its first number, *arguments, backend)), from row `start` on.

        The next batch is uploaded meanwhile, so a result must be no view of its batch. A cluster's results arrive
        on the host. `bytes_per_row` is what `work` needs beyond a few float64 copies of the batch.
        """
        matrix, workers, kept = self.matrix, self.workers, self.kept
        values = matrix.nnz // matrix.shape[0] + 1 if sparse.issparse(matrix) else matrix.shape[1]
        first = start if kept is None else int(np.append(kept, matrix.shape[0])[start])
        spans, numbers, calls = [], [], []
        for span in batches(
            matrix, _WORKING_BYTES_PER_VALUE * values + _WORKING_BYTES_PER_ROW + bytes_per_row, workers
        ):
            ends = [max(span.start, first), span.stop]
            own = slice(*(ends if kept is None else np.searchsorted(kept, ends).tolist()))
            if own.start < own.stop:
                spans.append(slice(*ends))
                numbers.append(own)
                calls.append((ends[0], None if kept is None else kept[own] - ends[0], work, (own.start, *arguments)))
        if workers.slots or sparse.issparse(matrix):
            jobs = (Job(_on_batch, Part(matrix, span), *call) for span, call in zip(spans, calls, strict=True))
            return zip(numbers, workers.run(jobs), strict=True)
        uploads = workers.backend.streams.batches(matrix, spans, float_type(matrix))
        results = (_on_batch(rows, *call, workers.backend) for rows, call in zip(uploads, calls, strict=True))
        return zip(numbers, results, strict=True)

    def collect(self, work: Callable[..., Array], *arguments: Any) -> Array:
        """work(block, *arguments, backend) gives an entry for each row of a block, by itself. Here are all of them."""
        backend = self.workers.backend
        if self.workers.slots or sparse.issparse(self.matrix):
            parts = [backend.arrays.asarray(part) for _, part in self.map(_by_blocks, work, arguments)]
            return backend.xp.concatenate(parts)
        found = _by_blocks(self.matrix, 0, work, arguments, backend)
        return found if self.kept is None else found[self.kept]


def _on_batch(
    rows: Any, first_row: int, kept: np.ndarray | None, work: Callable[..., Any], arguments: Any, backend: Backend
) -> Any:
    rows = finite_rows(rows, backend, first_row)
    return work(rows if kept is None else rows[kept], *arguments, backend)


def _by_blocks(rows: Any, _: int, work: Callable[..., Array], arguments: Any, backend: Backend) -> Array:
    if sparse.issparse(rows):
        return work(rows, *arguments, CPU)
    stream = backend.streams.open_stream(
        rows, float_type(rows), lambda first, block: finite_rows(block, backend, first), keep=False
    )
    parts = stream.map(
        lambda _, block: work(block, *arguments, backend), None, _WORKING_BYTES_PER_VALUE * rows.shape[1]
    )
    return backend.xp.concatenate(list(parts))


def magnitudes(rows: Any, backend: Backend) -> Array:
    """(n,) float64: the largest absolute value in each row of a batch."""
    if sparse.issparse(rows):
        return abs(rows).max(axis=1).toarray().ravel().astype(np.float64)
    return backend.rows.magnitudes(rows)


@dataclass
class _Placer:
    """Prepares a stream's batches. It is no method of `PointPasses`, since a cycle would delay freeing GPU memory."""

    space: Space
    backend: Backend
    is_checked: bool = False  # set after the first whole pass
    first_row: int = 0  # of a cluster's chunk

    def __call__(self, first_row: int, rows: Any) -> Any:
        if not self.is_checked:
            self.space.check(self.first_row + first_row, rows, self.backend)
        return self.space.transform(rows, self.backend)


# Takes a stream, the values that go with its rows and its backend, and gives the results of one pass over it.
Pass = Callable[[RowStream, Array | None, Backend], Iterable[Any]]


class PointPasses:
    """For iterations: all rows of a source as points of `space`, which stay on the GPU between passes if they fit."""

    def __init__(self, rows: RowSource, space: Space) -> None:
        self._matrix, self._workers = rows.matrix, rows.workers
        self._placer = _Placer(space, rows.workers.backend)
        self.dtype = np.float64 if space.is_double else float_type(rows.matrix)

    def run(self, work: Pass, by_row: Array | None = None) -> Iterator[tuple[int, Any]]:
        """Each result, in row order, with the first row of the stream that gave it."""
        if isinstance(matrix := self._matrix, RemoteRows):
            jobs = (
                Job(
                    _pass_over_chunk,
                    Part(matrix, chunk),
                    None if by_row is None else by_row[chunk],
                    self.dtype,
                    replace(self._placer, first_row=chunk.start),
                    work,
                )
                for chunk in matrix.chunks
            )
            for chunk, results in zip(matrix.chunks, self._workers.run(jobs), strict=True):
                yield from ((chunk.start, result) for result in results)
        else:
            yield from ((0, result) for result in work(self._stream, by_row, self._workers.backend))
        self._placer.is_checked = True

    @cached_property
    def _stream(self) -> RowStream:
        return self._workers.backend.streams.open_stream(self._matrix, self.dtype, self._placer)


def _pass_over_chunk(
    chunk: Any, by_row: np.ndarray | None, dtype: type[np.floating], placer: _Placer, work: Pass, backend: Backend
) -> list[Any]:
    stream = backend.streams.open_stream(chunk, dtype, replace(placer, backend=backend))
    return list(work(stream, None if by_row is None else backend.arrays.asarray(by_row), backend))
