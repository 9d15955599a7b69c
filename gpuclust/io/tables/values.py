"""One pass over a table's files that turns the chosen columns into a matrix in their own units."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust import progress
from gpuclust.core.spools import IdSpool, Spool, listed_if_few, row_blocks
from gpuclust.errors import InputError
from gpuclust.io.tables import cells
from gpuclust.io.tables.fields import Field
from gpuclust.io.tables.sources import Source, side_by_side

_MARK_SAMPLE_CELLS = 20_000
_THREADED_ROWS = 10_000
_SUMMED_ROWS = range(8, 2**20 + 1)  # a table of this length may come from a spreadsheet, with a total below it
_EXPECTED = {"number": "numbers", "flag": "yes or no", "date": "dates such as 2024-01-31", "vector": "vectors"}


@dataclass
class Tally:
    """What the pass met. The arrays have an entry for each column of the matrix."""

    missing: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    strays: Counter[str] = field(default_factory=Counter)  # cells that could not be read, by column
    first_strays: dict[str, str] = field(default_factory=dict)
    comma_files: list[str] = field(default_factory=list)

    def add_strays(self, name: str, count: int, cell: object, place: str) -> None:
        self.strays[name] += count
        self.first_strays.setdefault(name, f"{str(cell)[:40]!r} in {place}")

    def add_block(self, block: np.ndarray) -> np.ndarray:
        """Returns which rows hold a value."""
        lowest, highest = block.min(axis=0), block.max(axis=0)
        usable = np.ones(len(block), bool)
        if np.isnan(lowest).any():
            absent = np.isnan(block)
            usable = ~absent.all(axis=1)
            self.missing += absent.sum(axis=0) - np.count_nonzero(~usable)
            lowest, highest = np.fmin.reduce(block), np.fmax.reduce(block)
        self.lowest, self.highest = np.fmin(self.lowest, lowest), np.fmax(self.highest, highest)
        return usable


@dataclass(frozen=True)
class Values:
    ids: Sequence[str]
    usable: np.ndarray  # (rows,) false for a row without any value
    matrix: np.ndarray  # (usable rows, values), NaN where missing
    tally: Tally


def read_values(sources: list[Source], fields: list[Field], id_column: str | None, mark: str | None) -> Values:
    rows, width = sum(source.sheet.rows for source in sources), sum(entry.width for entry in fields)
    tally = Tally(np.zeros(width, np.int64), np.full(width, np.nan), np.full(width, np.nan))
    if (matrix := _array_as_it_is(sources, fields, id_column, tally)) is not None:
        return Values(listed_if_few(range(1, rows + 1)), np.ones(rows, bool), matrix, tally)
    single = all(source.is_single_precision(entry.name) for source in sources for entry in fields)
    spool, usable = Spool((rows, width), np.float32 if single else np.float64), []
    ids = IdSpool() if id_column else None
    with progress.task("Reading", rows) as advance:
        for source in sources:
            for block, id_cells in _blocks(source, fields, id_column, mark, tally):
                usable.append(tally.add_block(block))
                spool.append(block if usable[-1].all() else block[usable[-1]])
                if ids:
                    ids.append(cells.spellings(id_cells))
                advance(len(block))
    numbered = listed_if_few(range(1, sum(map(len, usable)) + 1)) if ids is None else ids.finish()
    return Values(numbered, np.concatenate(usable), spool.finish(), tally)


def _array_as_it_is(
    sources: list[Source], fields: list[Field], id_column: str | None, tally: Tally
) -> np.ndarray | None:
    """The one .npy file itself, if all of it is used and is finite floats."""
    array = sources[0].array
    if array is None or len(sources) > 1 or id_column or array.dtype not in (np.float32, np.float64):
        return None
    positions = [
        sources[0].positions[entry.name] for entry in fields if entry.kind == "number" and not entry.placeholder
    ]
    if len(positions) < len(fields) or positions != list(range(array.shape[1])):
        return None
    lowest, highest = array[0], array[0]
    with progress.task("Reading", len(array)) as advance:
        for _, block in row_blocks(array):
            lowest, highest = np.minimum(lowest, block.min(axis=0)), np.maximum(highest, block.max(axis=0))
            if not np.isfinite([lowest, highest]).all():
                return None
            advance(len(block))
    tally.add_block(np.stack([lowest, highest]))
    return array


def _blocks(
    source: Source, fields: list[Field], id_column: str | None, mark: str | None, tally: Tally
) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """Each block of values with the cells of its id column."""
    width, label, first_row = sum(entry.width for entry in fields), source.sheet.label, 1
    has_values = np.zeros(width, bool)
    stray_cells: dict[str, object] = {}
    sums = np.zeros(width)
    may_have_total = source.sheet.rows in _SUMMED_ROWS and {*source.sheet.types} == {"VARCHAR"}

    def read(entry: Field, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        try:
            return _field_values(entry, column, mark)
        except cells.AmbiguousNumber as error:
            raise InputError(
                f"{label}, row {first_row + error.position}, column {entry.name!r}: "
                f"{column[error.position].as_py()!r} may have a decimal mark or a thousands separator; "
                "say which is the decimal mark with --decimal . or --decimal ,"
            ) from None

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for batch in source.batches([entry.name for entry in fields] + ([id_column] if id_column else []), width):
            if mark is None:
                mark = _find_mark(fields, batch, source)
                tally.comma_files += [label] * (mark == ",")
            results = list((pool.map if len(batch[0]) >= _THREADED_ROWS else map)(read, fields, batch))
            for entry, column, (_, strays) in zip(fields, batch, results, strict=False):
                if strays.size:
                    cell = stray_cells.setdefault(entry.name, column[strays[0]].as_py())
                    tally.add_strays(entry.name, strays.size, cell, f"row {first_row + strays[0]} of {label}")
            block = side_by_side([values for values, _ in results], np.float64)
            if not has_values.all():
                has_values |= ~np.isnan(block).all(axis=0)
            first_row += len(block)
            if may_have_total:
                with np.errstate(over="ignore", invalid="ignore"):
                    sums += np.nansum(block, axis=0)
                if first_row > source.sheet.rows and _ends_in_total(block, sums):
                    source.sheet.notes.append(f"{label}: skipped the last row, which is the total of the others.")
                    block = block[:-1]
            if len(block):
                yield block, batch[-1][: len(block)]
    for entry, end in zip(fields, accumulate(entry.width for entry in fields), strict=True):
        if entry.name in stray_cells and entry.kind != "category" and not has_values[end - 1]:
            cell = str(stray_cells[entry.name])[:40]
            raise InputError(f"{label}: column {entry.name!r} must hold {_EXPECTED[entry.kind]}, not {cell!r}")


def _ends_in_total(block: np.ndarray, sums: np.ndarray) -> bool:
    """Whether each value of the last row is the sum of those above it. `sums` include that row."""
    filled = ~np.isnan(block[-1])
    last, before = block[-1, filled], block[-2:][0, filled]
    if np.count_nonzero(np.abs(last) > 1) < 2 or not (np.abs(last) / 3 > np.abs(np.nan_to_num(before))).any():
        return False  # a few flags, or values that double from row to row, would match by chance
    return np.allclose(last, sums[filled] / 2, rtol=1e-4, atol=0)


def _field_values(entry: Field, column: pa.Array, mark: str | None) -> tuple[np.ndarray, np.ndarray]:
    if pa.types.is_nested(column.type) != (entry.kind == "vector") and not cells.is_text(column):
        return np.full((len(column), entry.width), np.nan), np.flatnonzero(cells.mask(column.is_valid()))
    if entry.kind == "number":
        values, strays = cells.numbers(column, mark, entry.unit)
        return np.where(values == entry.placeholder, np.nan, values) if entry.placeholder else values, strays
    if entry.kind == "category":
        return cells.indicators(column, entry.levels)
    if entry.kind == "vector":
        return cells.vectors(column, entry.width)
    return cells.flags(column) if entry.kind == "flag" else cells.days(column)


def _find_mark(fields: list[Field], batch: list[pa.Array], source: Source) -> str | None:
    """The decimal mark that the file shows, or that its format implies. None leaves 1.234 ambiguous."""
    rows = max(_MARK_SAMPLE_CELLS // len(fields), 4)
    pairs = zip(fields, batch, strict=False)
    texts = [column[:rows] for entry, column in pairs if entry.kind == "number" and cells.is_text(column)]
    if not texts:
        return "."
    sample = pa.concat_arrays(texts)
    if mark := cells.decimal_mark(sample):
        return mark
    if source.sheet.delimiter == "\t":  # a program's %.3f, unless whole numbers or commas are mixed in
        return "." if pc.all(pc.match_substring(sample, ".")).as_py() else None
    return None if source.sheet.delimiter == ";" else "."
