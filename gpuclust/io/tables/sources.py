"""The files of one table, each as a stream of column batches."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust.core.spools import row_blocks
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.io.database import Database
from gpuclust.io.files import Paths, label_of, path_list, plain_file, starts_with
from gpuclust.io.records import PARQUET
from gpuclust.io.sheets.sheet import Sheet, check_width, name_key, open_sheet

_BATCH_CELLS = 2_000_000  # fixed, so that no result depends on the memory at hand
_NUMBER_TYPE = r"U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE"


@dataclass(frozen=True)
class Source:
    """A sheet in `database`, or a memory-mapped `array` that `sheet` describes."""

    sheet: Sheet
    database: Database
    array: np.ndarray | None = None
    positions: dict[str, int] = field(default_factory=dict)  # of the table's columns in this file

    @property
    def has_header(self) -> bool:
        return len(self.sheet.unnamed) < len(self.sheet.names)

    def is_single_precision(self, name: str) -> bool:
        return self.sheet.types[self.positions[name]].startswith("FLOAT")

    def batches(self, names: Sequence[str], width: int, limit: int | None = None) -> Iterator[list[pa.Array]]:
        """The named columns of the first `limit` rows, in batches that suit `width` values a row."""
        positions = [self.positions[name] for name in names]
        if self.array is not None:
            for _, block in row_blocks(self.array[:limit], _BATCH_CELLS):
                columns = block.T[positions].astype(np.promote_types(block.dtype, np.float32))
                yield [pa.array(column, from_pandas=True) for column in columns]
            return
        columns_sql = ", ".join(map(self._column_sql, positions))
        query = f"SELECT {columns_sql} FROM {self.sheet.sql}" + (f" LIMIT {limit}" if limit else "")
        for batch in self.database.batches(query, max(_BATCH_CELLS // width, 2048)):
            yield batch.columns

    def _column_sql(self, position: int) -> str:
        """Numbers and lists of numbers stay as they are; all else is read as the text that it prints as."""
        kept = re.fullmatch(rf"VARCHAR|({_NUMBER_TYPE})(\[\d*\])?", self.sheet.types[position])
        return f"c{position}" if kept else f"c{position}::VARCHAR"


def side_by_side(columns: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
    """Columns, and blocks of columns, as one C-ordered matrix."""
    if len(columns) == 1:
        return np.asarray(columns[0], dtype).reshape(len(columns[0]), -1)
    by_column = np.concatenate([np.atleast_2d(column.T) for column in columns], dtype=dtype)
    matrix = np.empty(by_column.shape[::-1], dtype)
    for start in range(0, len(matrix), 512):  # a piece at a time stays in cache
        matrix[start : start + 512] = by_column[:, start : start + 512].T
    return matrix


def dataset_files(paths: Paths) -> list[Path]:
    """`paths`, with each folder replaced by the Parquet files below it, part-2 before part-10."""

    def order(path: Path) -> list[str]:
        return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", path.as_posix())]

    files = []
    for path in path_list(paths):
        if not path.is_dir():
            files.append(path)
            continue
        parts = [
            file
            for file in path.rglob("*")
            if not any(name.startswith((".", "_")) for name in file.relative_to(path).parts)
            and file.is_file()
            and (file.suffix == ".parquet" or starts_with(file, PARQUET))
        ]
        if not parts:
            raise InputError(f"{path} is a folder without Parquet files; name the files to read")
        files += sorted(parts, key=order)
    return files


def open_sources(database: Database, paths: Paths, header: bool | None, sheet: str | None) -> list[Source]:
    sources = []
    for path in dataset_files(paths):
        label = label_of(path)
        path = plain_file(path, database.scratch())
        if starts_with(path, PARQUET):
            database.read_one_row_group_at_a_time()
        if starts_with(path, b"\x93NUMPY"):
            sources.append(_open_array(database, path, label))
        else:
            sources.append(Source(open_sheet(database, path, header=header, sheet=sheet, label=label), database))
    if keys := {key for source in sources for key in re.findall(r"([^/\\=]+)=[^/\\]*[/\\]", source.sheet.label)}:
        sources[0].sheet.notes.append(f"Left out (only in the names of folders): {format_names(sorted(keys))}.")
    if not any(source.sheet.rows and source.sheet.names for source in sources):
        raise InputError(f"{sources[0].sheet.label} has no rows of data")
    return [source for source in sources if source.sheet.rows]


def _open_array(database: Database, path: Path, label: str) -> Source:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{label} is cut off, or holds Python objects and not numbers ({error})") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"{label} must hold rows and columns of real numbers, not {array.dtype} {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    check_width(array.shape[1], label)
    names = [f"column {position + 1}" for position in range(array.shape[1])]
    types = ["FLOAT" if array.dtype.kind == "f" and array.itemsize <= 4 else "DOUBLE"] * len(names)
    return Source(Sheet(label, "", names, frozenset(names), types, len(array), []), database, array)


def match_columns(source: Source, names: Sequence[str], needed: Sequence[str], by_name: bool) -> None:
    """Find the table's columns `names` in `source`: by name if both have names, else by position."""
    sheet = source.sheet
    if by_name and source.has_header:
        exact = {name: position for position, name in enumerate(sheet.names)}
        loose = {name_key(name): position for name, position in exact.items()}
        found = {name: exact.get(name, loose.get(name_key(name))) for name in names}
        source.positions.update({name: position for name, position in found.items() if position is not None})
        if absent := [name for name in needed if name not in source.positions]:
            raise InputError(
                f"{sheet.label} has no column {format_names(absent)}; it has {format_names(sheet.names, 20)}"
            )
    elif len(sheet.names) in (len(names), len(needed)):
        order = names if len(sheet.names) == len(names) else needed
        source.positions.update({name: position for position, name in enumerate(order)})
    else:
        raise InputError(f"{sheet.label} has {len(sheet.names):,} columns where {len(names):,} are expected")
