"""Rows on the device: kept there if they fit, else copied in batches while the batch before is worked on."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import cupy as cp
import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.threads import spans, thread_count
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
    def __init__(self, source: Any, dtype: type[np.floating], prepare: Prepare, keep: bool) -> None:
        self.source, self._prepare = source, prepare
        self.shape = source.shape
        self.dtype = np.dtype(dtype)
        self._row_bytes = self.shape[1] * self.dtype.itemsize
        self._room = available_bytes()
        self._resident = self._load(keep)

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

    def _load(self, keep: bool) -> Array | None:
        """All the prepared rows, if they fit or if they are the caller's own array as it stands."""
        source, n = self.source, self.shape[0]
        size, fits = n * self._row_bytes, n * self._row_bytes <= _RESIDENT_SHARE * self._room
        if isinstance(source, cp.ndarray) and source.dtype == self.dtype and source.flags.c_contiguous:
            first_row = source[:1]
            if self._prepare(0, first_row) is first_row:
                return self._prepare(0, source)
        if not (keep and fits):
            return None
        if size <= min(_COPY_BYTES, self._room // _BATCH_COPIES):
            return self._prepare(0, cp.asarray(_read(source, slice(0, n)), self.dtype, "C"))
        resident = cp.empty(self.shape, self.dtype)
        for first, rows in self._batches(self._batch_rows(1, 0)):
            resident[first : first + len(rows)] = self._prepare(first, rows)
        return resident

    def _batch_rows(self, block_rows: int, bytes_per_row: int) -> int:
        block_bytes = block_rows * (_BATCH_COPIES * self._row_bytes + bytes_per_row)
        if block_bytes > self._room:
            CUDA.require(min(block_bytes, block_bytes * self.shape[0] / block_rows), "a block of rows")
        blocks = min(self._room // 3 // block_bytes, _BATCH_BYTES // (block_rows * self._row_bytes))
        return min(max(1, blocks) * block_rows, self.shape[0])

    def _batches(self, step: int) -> Iterator[tuple[int, Array]]:
        stretches = spans(self.shape[0], step)
        for rows, span in zip(batches(self.source, stretches, self.dtype.type), stretches, strict=True):
            yield span.start, rows


def batches(source: Any, spans: list[slice], dtype: type[np.floating]) -> Iterator[Array]:
    shape = max((span.stop - span.start for span in spans), default=0), source.shape[1]
    if isinstance(source, cp.ndarray) or (len(spans) < 2 and shape[0] * shape[1] <= _COPY_BYTES):
        yield from (cp.asarray(_read(source, span), dtype, "C") for span in spans)
        return
    with ThreadPoolExecutor(thread_count()) as threads, closing(_Uploader(shape, np.dtype(dtype), threads)) as link:
        link.send(_read(source, spans[0]))
        for following in [*spans[1:], None]:
            if following:
                link.send(_read(source, following))
            with link.receive() as rows:
                yield rows


def _read(source: Any, span: slice) -> Any:
    rows = source[span]
    if sparse.issparse(rows):
        return rows.toarray()
    return rows if isinstance(rows, cp.ndarray) else np.asarray(rows)


class _Slot:
    """A pinned buffer, its twin on the device, and the events after which each may be written again."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        count = shape[0] * shape[1]
        self.staged = np.frombuffer(cp.cuda.alloc_pinned_memory(count * dtype.itemsize), dtype, count).reshape(shape)
        self.rows = cp.empty(shape, dtype)
        self.copied = self.released = cp.cuda.get_current_stream().record()


class _Uploader:
    """Copies batches on a side stream, through two slots in turn."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype, threads: ThreadPoolExecutor) -> None:
        self._threads, self._copying = threads, cp.cuda.Stream(non_blocking=True)
        self._free = deque(_Slot(shape, dtype) for _ in range(2))
        self._sent: deque[tuple[_Slot, int]] = deque()

    def send(self, rows: np.ndarray) -> None:
        slot = self._free.popleft()
        slot.copied.synchronize()
        # One thread fills a buffer far slower than the bus empties it.
        pieces = spans(len(rows), _COPY_BYTES // slot.staged[0].nbytes)
        list(self._threads.map(lambda piece: np.copyto(slot.staged[piece], rows[piece]), pieces))
        self._copying.wait_event(slot.released)
        slot.rows[: len(rows)].set(slot.staged[: len(rows)], self._copying)
        slot.copied = self._copying.record()
        self._sent.append((slot, len(rows)))

    @contextmanager
    def receive(self) -> Iterator[Array]:
        slot, count = self._sent.popleft()
        cp.cuda.get_current_stream().wait_event(slot.copied)
        yield slot.rows[:count]
        slot.released = cp.cuda.get_current_stream().record()
        self._free.append(slot)

    def close(self) -> None:
        self._copying.synchronize()  # the buffers are about to go back to their pools


def open_stream(source: Any, dtype: type[np.floating], prepare: Prepare, keep: bool = True) -> DeviceStream:
    return DeviceStream(source, dtype, prepare, keep)
