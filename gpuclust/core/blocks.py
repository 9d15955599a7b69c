"""Work on an array in blocks that fit a core's cache, on all cores. A GPU takes it whole."""

from collections.abc import Callable
from typing import Any

from gpuclust.backends import Array, Backend


def by_blocks(work: Callable[[slice, Array], Any], rows: Array, backend: Backend) -> list[Any]:
    """work(a block's row numbers, its rows) for each block. No bit of a matrix product then depends on the cores."""
    stream = backend.streams.open_stream(rows, rows.dtype.type, lambda _, block: block)
    return list(stream.map(lambda first, block: work(slice(first, first + len(block)), block)))
