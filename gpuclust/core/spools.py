"""Results that are written once, in order, and live in memory or in a nameless temporary file."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust.backends.host import free_memory
from gpuclust.backends.memory import capped, format_size
from gpuclust.errors import TooLargeError

_MAX_BYTES_IN_MEMORY = 300_000_000
_MAX_LISTED_IDS = 200_000


class Spool:
    """An array of at most `shape[0]` rows. A large one ends up as a read-only memory map."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._row_shape, self._dtype, self._rows = shape[1:], np.dtype(dtype), 0
        size = int(np.prod(shape)) * self._dtype.itemsize
        self._array = None
        if size <= min(_MAX_BYTES_IN_MEMORY, capped(free_memory()) // 8):
            self._array = np.empty(shape, dtype)
            return
        folder = tempfile.gettempdir()
        if size > (free := shutil.disk_usage(folder).free):
            raise TooLargeError(
                f"the table needs {format_size(size)} of temporary space and {folder} has {format_size(free)}; "
                "set TMPDIR to a larger disk"
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finish`)

    def append(self, block: np.ndarray) -> None:
        if self._array is None:
            self._file.write(np.ascontiguousarray(block, self._dtype).data)
        else:
            self._array[self._rows : self._rows + len(block)] = block
        self._rows += len(block)

    def finish(self) -> np.ndarray:
        if self._array is not None:
            return self._array[: self._rows]
        with self._file as file:
            file.flush()
            shape = (self._rows, *self._row_shape)
            return np.memmap(file, self._dtype, "r", shape=shape) if self._rows else np.empty(shape, self._dtype)


class Ids(Sequence[str]):
    """Row numbers or Arrow strings, which become Python strings only when asked for."""

    def __init__(self, values: range | pa.ChunkedArray) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        picked = self._values[index]
        if not isinstance(index, slice):
            return str(picked)
        return list(map(str, picked)) if isinstance(picked, range) else picked.to_pylist()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _MAX_LISTED_IDS):
            yield from self[start : start + _MAX_LISTED_IDS]


class TextSpool:
    """Columns of text, kept in a temporary file until they are asked for. A missing cell becomes an empty one."""

    def __init__(self, names: Sequence[str]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finish`)
        self._schema = pa.schema([(name, pa.string()) for name in names])
        self._writer = pa.ipc.new_stream(self._file, self._schema)

    def append(self, columns: Iterable[pa.Array]) -> None:
        self._writer.write_batch(pa.record_batch([column.fill_null("") for column in columns], self._schema))

    def finish(self) -> pa.Table:
        with self._file as file:
            self._writer.close()
            file.flush()
            return pa.ipc.open_stream(pa.py_buffer(np.memmap(file, mode="r"))).read_all()


def listed_if_few(values: range | pa.ChunkedArray) -> Sequence[str]:
    return Ids(values)[:] if len(values) <= _MAX_LISTED_IDS else Ids(values)


def row_blocks(matrix: np.ndarray, cells: int = 2_000_000) -> Iterator[np.ndarray]:
    rows = max(cells // matrix.shape[1], 1)
    return (matrix[start : start + rows] for start in range(0, len(matrix), rows))
