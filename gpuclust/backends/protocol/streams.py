"""Passes over rows that need not fit in memory."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from gpuclust.backends.protocol import Array

Result = TypeVar("Result")
# Takes the number of a batch's first row, and the batch as C-ordered floats on the backend.
Prepare = Callable[[int, Array], Array]


class RowStream(Protocol):
    """The prepared rows of a source. The GPU keeps them if they fit; the CPU reads them anew on each pass."""

    source: Any
    shape: tuple[int, int]
    dtype: np.dtype

    def map(
        self, work: Callable[[int, Array], Result], block_rows: int | None = None, bytes_per_row: int = 0
    ) -> Iterator[Result]:
        """Yield work(first row, batch) in row order. A batch is valid only during its call.

        On the CPU a batch is one block, and calls run on threads. On the GPU it is as many whole blocks as fit
        beside the `bytes_per_row` that `work` needs, so results must not depend on how blocks are grouped.
        Work on single rows needs no `block_rows`.
        """


class StreamPrimitives(Protocol):
    def batches(self, source: Any, spans: list[slice], dtype: type[np.floating]) -> Iterator[Array]:
        """These stretches of a source, each valid until the next is asked for. The GPU uploads one ahead."""

    def open_stream(self, source: Any, dtype: type[np.floating], prepare: Prepare, keep: bool = True) -> RowStream:
        """`source` is a host or device array, a CSR matrix, or anything with a `shape` that slices by rows.

        Sparse batches stay sparse on the CPU. `prepare` must leave its argument unchanged. For one pass, do not `keep`.
        """
