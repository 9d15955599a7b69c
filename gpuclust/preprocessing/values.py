"""One pass over a table that turns the chosen columns into a matrix in their own units."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust import progress
from gpuclust.backends.host import usable_cores
from gpuclust.core.spools import Spool, TextSpool, row_blocks
from gpuclust.core.validation import check_choice
from gpuclust.errors import InputError, option
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.fields import Field
from gpuclust.preprocessing.sources import ArraySource, Source, side_by_side

_MARK_SAMPLE_CELLS = 20_000
_THREADED_ROWS = 10_000
_NAMED_ROWS = 10
_EXPECTED = {"number": "numbers", "flag": "yes or no", "date": "dates such as 2024-01-31", "vector": "vectors"}
_DEGREES = {"latitude": 90, "longitude": 360}


@dataclass
class Tally:
    """What the pass met. The arrays have an entry for each column of the matrix."""

    missing: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    unreadable: Counter[str] = field(default_factory=Counter)  # cells that could not be read, by column
    first_unreadable: dict[str, str] = field(default_factory=dict)
    placeholders: Counter[str] = field(default_factory=Counter)  # cells that held one, by column
    placeholder_rows: dict[str, list[int]] = field(default_factory=dict)  # the first of them
    comma_files: list[str] = field(default_factory=list)

    @classmethod
    def of_width(cls, width: int) -> "Tally":
        return cls(np.zeros(width, np.int64), np.full(width, np.nan), np.full(width, np.nan))

    def add_block(self, block: np.ndarray, least: int) -> np.ndarray:
        """Returns which rows hold at `least` so many values."""
        lowest, highest = block.min(axis=0), block.max(axis=0)
        usable = np.ones(len(block), bool)
        if np.isnan(lowest).any():
            absent = np.isnan(block)
            usable = block.shape[1] - np.count_nonzero(absent, axis=1) >= least
            self.missing += np.count_nonzero(absent[usable], axis=0)
            lowest, highest = np.fmin.reduce(block), np.fmax.reduce(block)
        self.lowest, self.highest = np.fmin(self.lowest, lowest), np.fmax(self.highest, highest)
        return usable


@dataclass(frozen=True)
class TableValues:
    fields: list[Field]
    usable: np.ndarray  # (rows,) false for a row with too few values
    matrix: np.ndarray  # (usable rows, values), NaN where missing
    tally: Tally
    ids: pa.ChunkedArray | None = None  # of all rows


def read_text(sources: list[Source], names: Sequence[str]) -> pa.Table:
    """These columns as they are spelled, with empty cells where a source lacks one."""
    spool = TextSpool(names)
    for source in sources:
        present = [name for name in names if name in source.positions]
        for batch in source.batches(present, 4 * len(names)):
            columns = dict(zip(present, map(cells.spellings, batch), strict=True))
            spool.append([columns.get(name, pa.nulls(len(batch[0]), pa.string())) for name in names])
    return spool.finish()


def read_values(
    sources: list[Source], fields: list[Field], id_column: str | None, mark: str | None, least: int = 1
) -> TableValues:
    """`mark` is the decimal mark, if the user gave it. A row is usable with at `least` so many values."""
    if mark is not None:
        check_choice("decimal", mark, (".", ","))
    rows, width = sum(source.rows for source in sources), sum(entry.width for entry in fields)
    tally = Tally.of_width(width)
    if not id_column and (matrix := _array_as_it_is(sources, fields, tally)) is not None:
        return TableValues(fields, np.ones(rows, bool), matrix, tally)
    single = all(source.positions[entry.name] in source.single_precision for source in sources for entry in fields)
    spool = Spool((rows, width), np.float32 if single else np.float64)
    usable: list[np.ndarray] = []
    ids = TextSpool(["id"]) if id_column else None
    with progress.task("Reading", rows) as advance:
        for source in sources:
            for block, id_cells in _blocks(source, fields, id_column, mark, tally, sum(map(len, usable))):
                usable.append(tally.add_block(block, least))
                spool.append(block if usable[-1].all() else block[usable[-1]])
                if ids:
                    ids.append([cells.spellings(id_cells)])
                advance(len(block))
    return TableValues(fields, np.concatenate(usable), spool.finish(), tally, ids and ids.finish()["id"])


def _array_as_it_is(sources: list[Source], fields: list[Field], tally: Tally) -> np.ndarray | None:
    """The one array itself, if all of it is used and is finite floats."""
    source = sources[0]
    if not isinstance(source, ArraySource) or len(sources) > 1 or source.array.dtype not in (np.float32, np.float64):
        return None
    array = source.array
    plain = [source.positions[entry.name] for entry in fields if entry == Field(entry.name, "number")]
    if len(plain) < len(fields) or plain != list(range(array.shape[1])):
        return None
    lowest, highest = array[0], array[0]
    with progress.task("Reading", len(array)) as advance:
        for block in row_blocks(array):
            lowest, highest = np.minimum(lowest, block.min(axis=0)), np.maximum(highest, block.max(axis=0))
            if not np.isfinite([lowest, highest]).all():
                return None
            advance(len(block))
    tally.add_block(np.stack([lowest, highest]), 0)
    return array


def _blocks(
    source: Source, fields: list[Field], id_column: str | None, mark: str | None, tally: Tally, rows_before: int
) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """Each block of values with the cells of its id column."""
    width, label, start = sum(entry.width for entry in fields), source.label, 0
    has_values = np.zeros(width, bool)
    examples: dict[str, str] = {}
    either_mark = f"{option('decimal', '.')} or {option('decimal', ',')}"  # spelled here, on the caller's thread

    def read(entry: Field, column: pa.Array) -> cells.Reading:
        try:
            values, unreadable = _field_values(entry, column, mark)
        except cells.AmbiguousNumber as error:
            raise InputError(
                f"{label}, row {start + error.position + 1}, column {entry.name!r}: "
                f"{column[error.position].as_py()!r} may have a decimal mark or a thousands separator; "
                f"say which is the decimal mark with {either_mark}"
            ) from None
        if entry.placeholders and (held := np.flatnonzero(np.isin(values, entry.placeholders))).size:
            tally.placeholders[entry.name] += held.size
            named = tally.placeholder_rows.setdefault(entry.name, [])
            named += (rows_before + start + held[: _NAMED_ROWS - len(named)]).tolist()
            values = values.copy()
            values[held], has_values[ends[entry.name] - 1] = np.nan, True
        return _within_degrees(entry, values, unreadable)

    ends = dict(zip((entry.name for entry in fields), accumulate(entry.width for entry in fields), strict=True))
    with ThreadPoolExecutor(usable_cores()) as pool:
        for batch in source.batches([*ends, *([id_column] if id_column else [])], width):
            if mark is None:
                mark = _find_mark(fields, batch, source)
                tally.comma_files += [label] * (mark == ",")
            each: Callable[..., Iterator[cells.Reading]] = pool.map if len(batch[0]) >= _THREADED_ROWS else map
            results = list(each(read, fields, batch))
            for name, column, (_, unreadable) in zip(ends, batch, results, strict=False):
                if unreadable.size:
                    cell = examples.setdefault(name, str(column[unreadable[0]].as_py())[:40])
                    tally.unreadable[name] += unreadable.size
                    tally.first_unreadable.setdefault(name, f"{cell!r} in row {start + unreadable[0] + 1} of {label}")
            block = side_by_side([values for values, _ in results], np.float64)
            if not has_values.all():
                has_values |= ~np.isnan(block).all(axis=0)
            start += len(block)
            yield block, batch[-1]
    for entry in fields:
        if entry.name in examples and entry.kind != "category" and not has_values[ends[entry.name] - 1]:
            expected = "degrees" if _DEGREES.keys() & entry.role.split() else _EXPECTED[entry.kind]
            raise InputError(f"{label}: column {entry.name!r} must hold {expected}, not {examples[entry.name]!r}")


def _field_values(entry: Field, column: pa.Array, mark: str | None) -> cells.Reading:
    if cells.is_list(column.type) != (entry.kind == "vector") and not cells.is_text(column):
        return np.full((len(column), entry.width), np.nan), np.flatnonzero(cells.mask(column.is_valid()))
    if entry.kind == "number":
        return cells.numbers(column, mark, entry.unit)
    if entry.kind == "category":
        return cells.indicators(column, entry.levels)
    if entry.kind == "vector":
        return cells.vectors(column, entry.width)
    return cells.flags(column) if entry.kind == "flag" else cells.days(column, entry.unit)


def _within_degrees(entry: Field, values: np.ndarray, unreadable: np.ndarray) -> cells.Reading:
    """A coordinate that is not on the globe is an unreadable cell."""
    limits = [_DEGREES[role] for role in entry.role.split() if role in _DEGREES]
    if not limits:
        return values, unreadable
    beyond = np.abs(values) > limits
    return np.where(beyond, np.nan, values), np.union1d(unreadable, np.nonzero(beyond)[0])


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
    if source.delimiter == "\t":  # a program's %.3f, unless whole numbers or commas are mixed in
        return "." if pc.all(pc.match_substring(sample, ".")).as_py() else None
    return None if source.delimiter == ";" else "."
