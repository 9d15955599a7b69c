"""Rows of cells from delimited text and workbooks, evened out into a table that DuckDB can read."""

import csv
import datetime
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gpuclust.backends.memory import format_size
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.io.files import MAX_LINE_BYTES
from gpuclust.io.sheets.layout import Dialect, Row, TableLayout, extent, is_value, is_word, same_cells

MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked; a worksheet is read whole
_MAX_CLOSING_ROWS = 20
_HEAD_LINES = 400
_HEAD_CHARACTERS = 500_000


@dataclass(frozen=True)
class RegularFile:
    """A UTF-8 file whose rows, after `skip` lines, all have `width` cells."""

    path: Path
    delimiter: str
    skip: int
    width: int
    parallel: bool = True  # false if DuckDB cannot tell where rows start from the middle of the file


def head_lines(path: Path) -> list[str]:
    """Enough of a text file to see its layout."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    lines: list[str] = []
    characters = written = 0
    for line in all_lines(path):
        lines.append(line)
        characters += len(line)
        written += bool(line.strip(",;|\t\r\n "))
        if written >= _HEAD_LINES or (characters > _HEAD_CHARACTERS and written > 10):
            break
    return lines


def all_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from file


def text_rows(path: Path, dialect: Dialect, label: str) -> Iterator[tuple[int, Row]]:
    """Each row with the line on which it starts."""
    taken: list[str] = []  # the lines of the row being read

    def recorded(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = 1
    try:
        for row in dialect.split(recorded(all_lines(path))):
            if len(taken) > 1:  # a quote that is left open would swallow the rows below it
                list(dialect.split(taken, strict=True))
            yield number, row
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"{label}, line {number}: a quote is opened and not closed") from error


def workbook_rows(path: Path, sheet: str | None, label: str, notes: list[str]) -> list[Row]:
    """The cells of worksheet `sheet`, or of the first visible one that holds a table, as text."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    limit = format_size(MAX_WORKBOOK_BYTES)
                    raise InputError(f"{label} unpacks to more than {limit}; save it as CSV")
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in workbook.sheet_names:
            raise InputError(f"{label} has no worksheet {sheet!r}; it has {format_names(workbook.sheet_names)}")
        visible = [about.name for about in workbook.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        names = visible if sheet is None else [sheet]
        loaded = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        pages = [page for page in loaded if page.start is not None]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{label} is not a workbook that can be read ({error}); unpack it if it is an archive"
        ) from error
    if not pages:
        return []
    largest = max(page.height * page.width for page in pages)
    page = next(page for page in pages if 4 * page.height * page.width >= largest)  # pass over a cover page
    if others := [other.name for other in pages if other is not page]:
        advice = f"for a table, {option('sheet')} picks another"
        notes.append(f"{label}: read worksheet {page.name!r} and not {format_names(others)}; {advice}.")
    above: list[Row] = [[]] * (page.start or (0, 0))[0]  # keeps row numbers as the spreadsheet shows them
    return above + [list(map(_cell_text, row)) for row in page.to_python()]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def even_out(
    rows: Iterable[tuple[int, Row]], layout: TableLayout, width: int, target: Path, label: str, notes: list[str]
) -> RegularFile:
    """Write the data rows to `target` with `width` cells each, and say in `notes` what that took."""
    header = (layout.header or [])[: extent(layout.header or [])]
    changes: Counter[str] = Counter()
    first_lines: dict[str, int] = {}
    closing: list[tuple[int, Row]] = []  # totals and footnotes, unless data follows them
    above: Row = []

    def record(change: str, line: int) -> None:
        changes[change] += 1
        first_lines.setdefault(change, line)

    def evened(line: int, row: Row) -> Row:
        if len(row) < width:
            record("Short rows padded with empty cells", line)
        elif len(row) > width and extent(row) > width:
            _check_side_note(row, layout, width, f"{label}, line {line}")
            record("Remarks beyond the last column ignored", line)
        return row if len(row) == width else (row + [""] * width)[:width]

    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(range(width))  # DuckDB takes the first line break that it meets for the end of a row
        for line, row in islice(rows, layout.start, None):
            filled = extent(row)
            if not filled:
                if len(row) > 1:
                    record("Blank rows skipped", line)
            elif header and row[filled - 1] == header[-1] and same_cells(row[:filled], header):
                record("Repeats of the header skipped", line)
            elif row[0].startswith(("# ", "```")) and filled < width:
                record("Comment lines skipped", line)
            elif layout.is_subtotal(row, above):
                record("Subtotals skipped", line)
            elif len(closing) < _MAX_CLOSING_ROWS and layout.is_closing(row, filled):
                closing.append((line, row))
            else:
                writer.writerows(evened(*numbered) for numbered in (*closing, (line, row)))
                closing.clear()
                above = row
    notes += [
        f"{change} in {label}: {times:,} (first at line {first_lines[change]})." for change, times in changes.items()
    ]
    if closing:
        notes.append(f"{label}: skipped the text below the table: {format_rows(row for _, row in closing)}.")
    return RegularFile(target, ",", 1, width)


def _check_side_note(row: Row, layout: TableLayout, width: int, place: str) -> None:
    """Refuse a row that is too long because a delimiter inside a cell has pushed its values to the right."""
    pushed = (is_word(cell) if valued else is_value(cell) for cell, valued in zip(row, layout.valued, strict=False))
    ends_in_prose = len(layout.valued) >= width and " " in row[width - 1].strip() and is_word(row[width - 1])
    if is_value(row[width]) or (row[width] and (any(pushed) or ends_in_prose)):
        raise InputError(
            f"{place}: {extent(row)} cells where the table has {width} columns; "
            "put quotes around a cell that holds the delimiter"
        )


def format_rows(rows: Iterable[Row]) -> str:
    return format_names((" ".join(row).strip() for row in rows), 3)
