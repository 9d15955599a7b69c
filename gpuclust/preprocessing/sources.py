"""A table as a stream of column batches, whether it is a file, a data frame or an array."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpuclust.backends import is_on_device, to_host
from gpuclust.core.validation import is_a
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.names import distinct_names, frame_name, name_key

_BATCH_CELLS = 2_000_000  # fixed, so that no result depends on the memory at hand


class Source(ABC):
    """Named columns whose cells are text, numbers or lists of numbers."""

    delimiter: str | None = None  # of a text file
    may_have_totals = False
    index: Any = None  # of a pandas frame

    def __init__(self, label: str, written: Iterable[str], rows: int) -> None:
        self.label = label  # for messages
        self.names, self.unnamed = distinct_names(written, label)
        self.notes: list[str] = []
        self.positions: dict[str, int] = {}  # of the table's columns in this source
        self.single_precision: set[int] = set()  # positions
        self.categorical: set[int] = set()  # positions of the columns that are declared so
        self.has_lists = False
        self.totals = np.zeros(0, np.int64)  # rows that `batches` leaves out
        self._stored_rows = rows

    @property
    def rows(self) -> int:
        return self._stored_rows - len(self.totals)

    @property
    def has_header(self) -> bool:
        return len(self.unnamed) < len(self.names)

    @abstractmethod
    def _batches(self, positions: list[int], size: int, stop: int) -> Iterator[list[pa.Array]]:
        """These columns of the first `stop` rows, at most `size` rows at a time."""

    def batches(self, names: Sequence[str], width: int, limit: int | None = None) -> Iterator[list[pa.Array]]:
        """The named columns of the first `limit` rows, in batches that suit `width` values a row."""
        positions, start = [self.positions[name] for name in names], 0
        for batch in self._batches(positions, max(_BATCH_CELLS // width, 1024), limit or self._stored_rows):
            end = start + len(batch[0])
            if self.totals.size:
                kept = pa.array(~np.isin(np.arange(start, end), self.totals))
                batch = [column.filter(kept) for column in batch]
            if len(batch[0]):
                yield batch
            start = end

    def match(self, names: Sequence[str], needed: Sequence[str], by_name: bool) -> None:
        """Find the table's columns `names`: by name if both have names, else by position."""
        if by_name and self.has_header:
            exact = {name: position for position, name in enumerate(self.names)}
            loose = {name_key(name): position for name, position in exact.items()}
            found = {name: exact.get(name, loose.get(name_key(name))) for name in names}
            self.positions.update({name: position for name, position in found.items() if position is not None})
            if absent := [name for name in needed if name not in self.positions]:
                raise InputError(
                    f"{self.label} has no column {format_names(absent)}; it has {format_names(self.names, 20)}"
                )
        elif len(self.names) in (len(names), len(needed)):
            order = names if len(self.names) == len(names) else needed
            self.positions.update({name: position for position, name in enumerate(order)})
        else:
            raise InputError(f"{self.label} has {len(self.names):,} columns where {len(names):,} are expected")


class ArraySource(Source):
    """A matrix of numbers, which may be a memory map."""

    def __init__(self, array: np.ndarray, label: str) -> None:
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
            raise InputError(f"{label} must hold rows and columns of real numbers, not {array.dtype} {array.shape}")
        self.array = array[:, None] if array.ndim == 1 else array
        super().__init__(label, ("" for _ in range(self.array.shape[1])), len(array))
        if array.dtype.kind == "f" and array.itemsize <= 4:
            self.single_precision = set(range(len(self.names)))

    def _batches(self, positions: list[int], size: int, stop: int) -> Iterator[list[pa.Array]]:
        stored = self.array.dtype
        dtype = stored.newbyteorder("=") if stored.kind in "iu" else np.promote_types(stored, np.float32)
        for start in range(0, min(stop, len(self.array)), size):
            columns = self.array[start : min(start + size, stop)].T[positions].astype(dtype)
            yield [pa.array(column, from_pandas=True) for column in columns]


class FrameSource(Source):
    """Arrow columns in memory. Structs become columns such as address.city."""

    may_have_totals = True

    def __init__(self, table: pa.Table, label: str, index: Any = None) -> None:
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        super().__init__(label, table.column_names, table.num_rows)
        self.index, self._columns = index, table.columns
        for position, kind in enumerate(table.schema.types):
            self.has_lists |= cells.is_list(kind)
            if pa.types.is_dictionary(kind):
                self.categorical.add(position)
            if (kind.value_type if cells.is_list(kind) else kind) in (pa.float16(), pa.float32()):
                self.single_precision.add(position)

    def _batches(self, positions: list[int], size: int, stop: int) -> Iterator[list[pa.Array]]:
        for start in range(0, min(stop, self._stored_rows), size):
            yield [_plain(self._columns[position][start : min(start + size, stop)]) for position in positions]


def _plain(chunks: pa.ChunkedArray) -> pa.Array:
    """Numbers and lists of numbers stay as they are; all else is read as the text that it prints as."""
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    kind = column.type
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if cells.is_numeric(kind) or (cells.is_list(kind) and cells.is_numeric(kind.value_type)):
        return column
    if pa.types.is_duration(kind):
        return pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"), from_pandas=True)
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp(kind.unit))  # as UTC, which needs no table of time zones
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return column.cast(pa.string())
    return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())


def source_of(data: Any) -> Source:
    """A pandas, polars or Arrow frame or column, a dict of columns, an array, or a list of rows or of records."""
    if sparse.issparse(data):
        raise InputError("sparse rows are no table to prepare; give them to an estimator as they are")
    if is_a(data, "pandas.Series", "polars.Series"):
        data = data.to_frame()
    if is_a(data, "polars.LazyFrame"):
        data = data.collect()
    if is_a(data, "polars.DataFrame"):  # Arrow has no such integers
        data = data.cast({name: str for name, kind in data.schema.items() if str(kind).endswith("Int128")})
    label = "the frame"
    if is_a(data, "pandas.DataFrame"):
        names = list(map(frame_name, data.columns))
        columns = [_arrow_column(column, column.isna) for _, column in data.items()]
        source: Source = FrameSource(pa.table(columns, names=names), label, data.index)
    elif isinstance(data, pa.Table) or hasattr(data, "to_arrow"):
        source = FrameSource(data if isinstance(data, pa.Table) else data.to_arrow(), label)
    elif isinstance(data, dict):
        if len({len(column) for column in data.values()}) > 1:
            raise InputError("the columns are not equally long")
        source = FrameSource(pa.table({str(name): _arrow_column(column) for name, column in data.items()}), label)
    elif isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        keys = {key: None for row in data for key in row}
        return source_of({key: [row.get(key) for row in data] for key in keys})
    else:
        source = _array_source(to_host(data) if is_on_device(data) else data)
    if not (source.rows and source.names):
        raise InputError(f"{source.label} has no rows of data")
    return source


def _array_source(data: Any) -> Source:
    try:
        array = np.asanyarray(data) if not isinstance(data, np.matrix) else data.A
    except ValueError as error:
        raise InputError("the rows are not equally long") from error
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype.names:
        return source_of({name: array[name] for name in array.dtype.names})
    if array.dtype.kind not in "OU" or array.ndim not in (1, 2) or not array.size:
        return ArraySource(array, "the array")
    columns = [_arrow_column(column.tolist()) for column in array.reshape(len(array), -1).T]
    return FrameSource(pa.table(columns, names=[""] * len(columns)), "the array")


def _arrow_column(column: Any, find_missing: Any = None) -> pa.Array | pa.ChunkedArray:
    """A column of mixed or unknown types becomes the text that a file would hold."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        converted = pa.array(column, from_pandas=True)
        if not isinstance(converted.type, pa.BaseExtensionType):
            return converted
    missing = None if find_missing is None else np.asarray(find_missing())
    return pa.array([None if cell is None else str(cell) for cell in column], pa.string(), mask=missing)


def side_by_side(columns: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
    """Columns, and blocks of columns, as one C-ordered matrix."""
    if len(columns) == 1:
        return np.asarray(columns[0], dtype).reshape(len(columns[0]), -1)
    by_column = np.concatenate([np.atleast_2d(column.T) for column in columns], dtype=dtype)
    matrix = np.empty(by_column.shape[::-1], dtype)
    for start in range(0, len(matrix), 512):  # a piece at a time stays in cache
        matrix[start : start + 512] = by_column[:, start : start + 512].T
    return matrix
