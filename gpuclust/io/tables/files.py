"""The files of one table, each as a source of column batches."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.io.database import Database
from gpuclust.io.files import Paths, label_of, path_list, plain_file, starts_with
from gpuclust.io.records import PARQUET
from gpuclust.io.sheets.sheet import Sheet, open_sheet
from gpuclust.preprocessing.sources import ArraySource, Source

_PLAIN_TYPE = r"VARCHAR|(U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE)(\[\d*\])?"


class SheetSource(Source):
    def __init__(self, sheet: Sheet, database: Database) -> None:
        super().__init__(sheet.label, ("" if name in sheet.unnamed else name for name in sheet.names), sheet.rows)
        self._sheet, self._database = sheet, database
        self.notes, self.delimiter = sheet.notes, sheet.delimiter
        self.single_precision = {position for position, kind in enumerate(sheet.types) if kind.startswith("FLOAT")}
        self.has_lists = any("[" in kind for kind in sheet.types)
        self.may_have_totals = {*sheet.types} == {"VARCHAR"}

    def _batches(self, positions: list[int], size: int, stop: int) -> Iterator[list[pa.Array]]:
        """Numbers and lists of numbers stay as they are; all else is read as the text that it prints as."""
        types = self._sheet.types
        columns = ", ".join(f"c{at}" if re.fullmatch(_PLAIN_TYPE, types[at]) else f"c{at}::VARCHAR" for at in positions)
        limit = f" LIMIT {stop}" if stop < self._sheet.rows else ""
        for batch in self._database.batches(f"SELECT {columns} FROM {self._sheet.sql}{limit}", size):
            yield batch.columns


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
    sources = [_open(database, path, header, sheet) for path in dataset_files(paths)]
    if keys := {key for source in sources for key in re.findall(r"([^/\\=]+)=[^/\\]*[/\\]", source.label)}:
        sources[0].notes.append(f"Left out (only in the names of folders): {format_names(sorted(keys))}.")
    if not any(source.rows and source.names for source in sources):
        raise InputError(f"{sources[0].label} has no rows of data")
    return [source for source in sources if source.rows]


def _open(database: Database, path: Path, header: bool | None, sheet: str | None) -> Source:
    label = label_of(path)
    path = plain_file(path, database.scratch())
    if starts_with(path, PARQUET):
        database.read_one_row_group_at_a_time()
    if starts_with(path, b"PK") and (unpacked := _npz_member(path, sheet, database.scratch(), label)):
        path = unpacked
    if not starts_with(path, npy.MAGIC_PREFIX):
        source = SheetSource(open_sheet(database, path, header=header, sheet=sheet, label=label), database)
        if header is None and not source.has_header:
            source.notes.append(f"If the first row holds names, give {option('header', True)}.")
        return source
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{label} is cut off, or holds Python objects and not numbers ({error})") from error
    return ArraySource(array, label)


def _npz_member(path: Path, wanted: str | None, target: Path, label: str) -> Path | None:
    """The array `wanted`, or the only one with rows and columns, unpacked. None for other archives."""
    if not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if not all(name.endswith(".npy") for name in archive.namelist()):
                return None
            axes = {name.removesuffix(".npy"): _axes(archive, name) for name in archive.namelist()}
            tables = [name for name, count in axes.items() if count == 2]
            if wanted is None and len(tables) != 1:
                raise InputError(
                    f"{label} has {len(tables)} arrays of rows and columns; "
                    f"name one of {format_names(tables or axes)} with {option('sheet')}"
                )
            if wanted is not None and wanted not in axes:
                raise InputError(f"{label} has no array {wanted!r}; it has {format_names(axes)}")
            with archive.open(f"{wanted or tables[0]}.npy") as member, target.open("wb") as file:
                shutil.copyfileobj(member, file)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{label} is cut off or damaged ({error})") from error
    return target


def _axes(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        return len(read_header(member)[0])
