"""A Parquet dataset as a matrix that stays on disk."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.io.files import Paths
from gpuclust.io.tables.files import dataset_files
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.sources import side_by_side

_BATCH_CELLS = 1_000_000
_READ_BUFFER_BYTES = 1 << 16  # for each column


class ParquetRows:
    """The rows of Parquet files or folders, read when they are sliced. Values are used as they are.

    `columns` are numbers or even lists of numbers; the default is every such column but a pandas index.
    Memory holds the rows asked for and one batch, however large the files and their row groups are.
    """

    ndim = 2

    def __init__(self, paths: Paths, columns: Sequence[str] | None = None) -> None:
        self._groups: list[tuple[Path, int]] = []
        sizes: list[int] = []
        types: set[pa.DataType] = set()
        self.columns = list(columns or ())
        for path in dataset_files(paths):
            with _open(path) as file:
                usable = {field.name: kind for field in file.schema_arrow if (kind := _number_type(field.type))}
                self.columns = self.columns or [name for name in usable if not name.startswith("__index_level_")]
                if absent := [name for name in self.columns if name not in usable]:
                    raise InputError(f"{path} has no column of numbers named {format_names(absent)}")
                types.update(usable[name] for name in self.columns)
                for group in range(file.num_row_groups):
                    if rows := file.metadata.row_group(group).num_rows:
                        self._groups.append((path.absolute(), group))
                        sizes.append(rows)
        if not sizes or not self.columns:
            raise InputError("the Parquet data has no rows, or no column of numbers")
        self._starts = np.cumsum([0, *sizes])
        with _open(self._groups[0][0]) as file:
            first = next(file.iter_batches(1, [self._groups[0][1]], self.columns))
        first_row = [first[name][0].as_py() for name in self.columns]
        self._widths = [len(cell) if isinstance(cell, list) else 1 for cell in first_row]
        self.dtype = np.dtype(np.float32 if types <= {pa.float16(), pa.float32()} else np.float64)
        self.shape = (int(self._starts[-1]), sum(self._widths))
        self._cursor: list[_Cursor] = []  # at most one; a reader takes it out while using it

    def __len__(self) -> int:
        return self.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cursor": []}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        """Rows by a slice, a number, an array of numbers or a mask."""
        if isinstance(index, tuple):
            picked = self[index[0]]
            return picked[(slice(None),) * (picked.ndim - 1) + index[1:]]
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        if rows.size and not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"a row is outside the {len(self):,} rows")
        wanted = rows.ravel() % len(self)
        order = np.argsort(wanted, kind="stable")
        wanted = wanted[order]
        result = np.empty((rows.size, self.shape[1]), self.dtype)
        for group, (low, high) in enumerate(pairwise(np.searchsorted(wanted, self._starts))):
            if low < high:
                self._read(group, wanted[low:high] - self._starts[group], result, order[low:high])
        return result.reshape(*rows.shape, self.shape[1])

    def _read(self, group: int, rows: np.ndarray, result: np.ndarray, places: np.ndarray) -> None:
        """Put these ascending `rows` of a row group at `places`. Reading on from the last call costs no rewind."""
        path, number = self._groups[group]
        try:
            cursor = self._cursor.pop()
        except IndexError:
            cursor = None
        if cursor is None or cursor.group != group or cursor.start > rows[0]:
            batch_rows = max(_BATCH_CELLS // self.shape[1], 256)
            cursor = _Cursor(group, _open(path).iter_batches(batch_rows, [number], self.columns))
        done = 0
        while done < len(rows):
            try:
                batch = cursor.batch_with(int(rows[done]))
            except (OSError, pa.ArrowInvalid, StopIteration) as error:
                raise InputError(f"{path}: the Parquet data is damaged, or has changed") from error
            end = int(np.searchsorted(rows, cursor.start + len(batch)))
            inside = rows[done:end] - cursor.start
            is_run = bool((np.diff(inside) == 1).all())
            result[places[done:end]] = self._values(
                batch.slice(inside[0], end - done) if is_run else batch.take(inside)
            )
            done = end
        self._cursor[:] = [cursor]

    def _values(self, batch: pa.RecordBatch) -> np.ndarray:
        """NaN for a missing value and for a list of another length: estimators name its row and column."""
        columns = [
            cells.vectors(column, width)[0]
            if pa.types.is_nested(column.type)
            else column.cast(pa.from_numpy_dtype(self.dtype), safe=False).to_numpy(zero_copy_only=False)
            for column, width in zip(batch.select(self.columns).columns, self._widths, strict=True)
        ]
        return side_by_side(columns, self.dtype)


class _Cursor:
    """A place in a row group, which can only be decoded from its start."""

    def __init__(self, group: int, batches: Any) -> None:
        self.group, self.start = group, 0
        self._batches = batches
        self._batch: Any = ()

    def batch_with(self, row: int) -> pa.RecordBatch:
        while row >= self.start + len(self._batch):
            self.start += len(self._batch)
            self._batch = next(self._batches)
        return self._batch


def _open(path: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(pa.OSFile(str(path)), buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error


def _number_type(kind: pa.DataType) -> pa.DataType | None:
    """The type of the numbers in a column of numbers or of lists of them."""
    if cells.is_list(kind):
        kind = kind.value_type
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return kind if any(check(kind) for check in checks) else None
