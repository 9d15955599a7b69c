"""Rows on the device: kept there if they fit, else copied in batches while the batch before is worked on."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy as cp
import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.threads import thread_count
from gpuclust.backends.cuda.arrays import available_bytes
from gpuclust.backends.dispatch import CUDA
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.streams import Prepare, Result

_RESIDENT_SHARE = 0.5  # of the available memory; the rest is for results
_BATCH_BYTES = 1 << 25
_COPY_BYTES = 1 << 22
# Two buffers, and what preparing one batch may take: a float64 copy and its result.
_BATCH_COPIES = 5


class DeviceStream:
    def __init__(self, source: Any, dtype: type[np.floating], prepare: Prepare) -> None:
        self._source, self._prepare = source, prepare
        self.shape = source.shape
        self.dtype = np.dtype(dtype)
        self._row_bytes = self.shape[1] * self.dtype.itemsize
        self._room = available_bytes()
        self._resident = self._load()

    def map(
        self, work: Callable[[int, Array], Result], block_rows: int | None = None, bytes_per_row: int = 0
    ) -> Iterator[Result]:
        block_rows = block_rows or 1
        if self._resident is None:
            for first, rows in self._batches(self._batch_rows(block_rows, bytes_per_row)):
                yield work(first, self._prepare(first, rows))
            return
        step = max(1, self._room // 4 // max(1, bytes_per_row * block_rows)) * block_rows
        if not bytes_per_row or step >= self.shape[0]:
            yield work(0, self._resident)
            return
        for first in range(0, self.shape[0], step):
            yield work(first, self._resident[first : first + step])

    def _load(self) -> Array | None:
        """All the prepared rows, if they fit or if they are the caller's own array as it stands."""
        source, n = self._source, self.shape[0]
        size, fits = n * self._row_bytes, n * self._row_bytes <= _RESIDENT_SHARE * self._room
        if isinstance(source, cp.ndarray) and source.dtype == self.dtype and source.flags.c_contiguous:
            first_row = source[:1]
            if self._prepare(0, first_row) is first_row:
                return self._prepare(0, source)
        if not fits:
            return None
        if size <= min(_COPY_BYTES, self._room // _BATCH_COPIES):
            return self._prepare(0, cp.asarray(self._read(0, n), self.dtype, "C"))
        resident = cp.empty(self.shape, self.dtype)
        for first, rows in self._batches(self._batch_rows(1, 0)):
            resident[first : first + len(rows)] = self._prepare(first, rows)
        return resident

    def _batch_rows(self, block_rows: int, bytes_per_row: int) -> int:
        block_bytes = block_rows * (_BATCH_COPIES * self._row_bytes + bytes_per_row)
        if block_bytes > self._room:
            CUDA.require(min(block_bytes, block_bytes * self.shape[0] / block_rows), "a block of rows")
        blocks = min(self._room // 2 // block_bytes, _BATCH_BYTES // (block_rows * self._row_bytes))
        return min(max(1, blocks) * block_rows, self.shape[0])

    def _batches(self, step: int) -> Iterator[tuple[int, Array]]:
        """The host fills one pinned buffer, and a side stream copies it, while the device works on the other."""
        n, d = self.shape
        if isinstance(self._source, cp.ndarray):
            for first in range(0, n, step):
                yield first, cp.ascontiguousarray(self._source[first : first + step], self.dtype)
            return
        working, copying = cp.cuda.get_current_stream(), cp.cuda.Stream(non_blocking=True)
        slots = [(_pinned((step, d), self.dtype), cp.empty((step, d), self.dtype)) for _ in range(2)]
        released = [working.record(), working.record()]
        with ThreadPoolExecutor(thread_count()) as threads:
            try:
                for number, first in enumerate(range(0, n, step)):
                    staged, rows = (buffer[: min(step, n - first)] for buffer in slots[number % 2])
                    released[number % 2].synchronize()
                    self._fill(staged, first, threads)
                    rows.set(staged, copying)
                    working.wait_event(copying.record())
                    yield first, rows
                    released[number % 2] = working.record()
            finally:
                copying.synchronize()  # the buffers go back to their pools

    def _fill(self, staged: np.ndarray, first: int, threads: ThreadPoolExecutor) -> None:
        """One thread copies far slower than the bus does, so several share a batch."""
        rows, step = self._read(first, first + len(staged)), max(1, _COPY_BYTES // self._row_bytes)
        pieces = (slice(start, start + step) for start in range(0, len(staged), step))
        list(threads.map(lambda piece: np.copyto(staged[piece], rows[piece]), pieces))

    def _read(self, start: int, stop: int) -> Any:
        rows = self._source[start:stop]
        if sparse.issparse(rows):
            return rows.toarray()
        return rows if isinstance(rows, cp.ndarray) else np.asarray(rows)


def _pinned(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    count = shape[0] * shape[1]
    return np.frombuffer(cp.cuda.alloc_pinned_memory(count * dtype.itemsize), dtype, count).reshape(shape)


def open_stream(source: Any, dtype: type[np.floating], prepare: Prepare) -> DeviceStream:
    return DeviceStream(source, dtype, prepare)
