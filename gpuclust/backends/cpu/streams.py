"""Rows read block by block."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.threads import map_blocks, thread_count
from gpuclust.backends.memory import limit_in_force
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.arrays import to_host
from gpuclust.backends.protocol.streams import Prepare, Result

_USUAL_BLOCK_VALUES = 1 << 19


class HostStream:
    def __init__(self, source: Any, dtype: type[np.floating], prepare: Prepare) -> None:
        self.source, self._prepare = source, prepare
        self.shape = source.shape
        self.dtype = np.dtype(dtype)

    def map(
        self, work: Callable[[int, Array], Result], block_rows: int | None = None, bytes_per_row: int = 0
    ) -> Iterator[Result]:
        def convert_and_work(block: tuple[int, Any]) -> Result:
            first, rows = block
            if sparse.issparse(rows):
                rows = sparse.csr_array(rows, dtype=self.dtype)
            else:
                rows = np.ascontiguousarray(to_host(rows), self.dtype)
            return work(first, self._prepare(first, rows))

        # Sliced on the calling thread, since a source may be a file reader with a position.
        n, step = self.shape[0], block_rows or max(1, _USUAL_BLOCK_VALUES // self.shape[1])
        if block_rows is None and bytes_per_row and (limit := limit_in_force()):
            step = max(1, min(step, limit // (bytes_per_row * thread_count())))
        blocks = ((first, self.source[first : min(first + step, n)]) for first in range(0, n, step))
        return map_blocks(convert_and_work, blocks)


def batches(source: Any, spans: list[slice], dtype: type[np.floating]) -> Iterator[Array]:
    return (np.ascontiguousarray(to_host(source[span]), dtype) for span in spans)


def open_stream(source: Any, dtype: type[np.floating], prepare: Prepare, keep: bool = True) -> HostStream:
    return HostStream(source, dtype, prepare)
