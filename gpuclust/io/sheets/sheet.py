"""Any tabular file as named columns in DuckDB. Tables, event logs and corpora are all read through here."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from gpuclust.errors import InputError
from gpuclust.io.database import Database, first_line, literal
from gpuclust.io.files import MAX_LINE_BYTES, label_of, plain_file, starts_with, utf8_file
from gpuclust.io.records import PARQUET, REMARKS, WORKBOOKS
from gpuclust.io.sheets.grids import RegularFile, all_lines, even_out, format_rows, head_lines, text_rows, workbook_rows
from gpuclust.io.sheets.layout import (
    GROUP_TOTAL,
    SUBTOTAL,
    TOTAL,
    WHITESPACE,
    Dialect,
    Row,
    TableLayout,
    extent,
    find_delimiter,
    find_dialect,
    find_layout,
)
from gpuclust.io.sheets.nested import key_paths, pointers, struct_columns, unwrapped
from gpuclust.preprocessing.names import check_width, distinct_names, find_column

_HEAD_ROWS = 400


@dataclass(frozen=True)
class Sheet:
    """One file's rows in order. In SQL its columns are c0, c1, ..., so no user's name reaches a query."""

    label: str  # the file, for messages
    sql: str  # goes after FROM
    names: list[str]  # distinct and trimmed
    unnamed: frozenset[str]  # the names that were made up: "column 3"
    types: list[str]  # DuckDB's; all VARCHAR but for Parquet. An empty cell is NULL.
    rows: int
    notes: list[str]  # what was skipped or assumed
    delimiter: str | None = None  # of a text file

    def column(self, name: str) -> str:
        """The SQL name of the column that a user calls `name`."""
        return f"c{find_column(name, self.names, self.label)}"


def open_sheet(
    database: Database,
    path: Path,
    *,
    header: bool | None = None,
    sheet: str | None = None,
    label: str | None = None,
) -> Sheet:
    """Open delimited text, Parquet, JSON Lines or a workbook, gzipped or not; "-" is standard input.

    The content tells the format. `header` says whether there is a row of names, and `sheet` names a worksheet.
    """
    label = label or label_of(path)
    path = plain_file(path, database.scratch())
    notes: list[str] = []
    if starts_with(path, PARQUET):
        return _open_parquet(database, path, label)
    if starts_with(path, WORKBOOKS):
        rows = workbook_rows(path, sheet, label, notes)
        layout = _layout(rows, header, label, notes)
        width = max(map(len, rows))
        grid = even_out(enumerate(rows, 1), layout, width, database.scratch(), label, notes)
        return _grid_sheet(database, *_counted(database, grid), layout, label, notes, None)
    path, encoding = utf8_file(path, database.scratch(), label)
    if encoding != "utf_8":
        notes.append(f"{label}: read as {encoding} text.")
    lines = head_lines(path)
    if lists := re.match(r"\s*\[\s*(\[\s*)?-?\d[-+.\deE]*\s*,", "".join(lines[:3])):
        source = _json_source(database, path, "array" if lists[1] else "newline_delimited")
        [(count,)] = database.connection.execute(f"SELECT count(*) FROM {source}").fetchall()
        return Sheet(
            label, f"(SELECT json::VARCHAR AS c0 FROM {source})", ["row"], frozenset(), ["VARCHAR"], count, notes
        )
    if re.match(r'\s*((#|//|```).*\n\s*)*(\[\s*)?\{\s*"', "".join(lines[:20])):
        return _open_json(database, path, label, notes)
    return _open_delimited(database, path, lines, header, label, notes)


def _open_parquet(database: Database, path: Path, label: str) -> Sheet:
    source = f"read_parquet({database.file_literal(path)}, hive_partitioning = false)"
    try:
        relation = database.connection.sql(f"FROM {source}")
        [(rows,)] = database.connection.execute(f"SELECT count(*) FROM {source}").fetchall()
    except duckdb.Error as error:
        raise InputError(f"{label}: the Parquet data is cut off or damaged") from error
    aliases = [f"stored{position}" for position in range(len(relation.columns))]
    stored = zip(relation.columns, aliases, relation.types, strict=True)
    columns = [column for name, alias, kind in stored for column in struct_columns((name,), alias, kind)]
    names, unnamed = distinct_names((".".join(path) for path, _, _ in columns), label)
    cells = ", ".join(f"{sql} AS c{position}" for position, (_, sql, _) in enumerate(columns))
    sql = f"(SELECT {cells} FROM {source} AS file({', '.join(aliases)}))"
    return Sheet(label, sql, names, unnamed, [kind for _, _, kind in columns], rows, [])


def _json_source(database: Database, path: Path, form: str) -> str:
    # DuckDB refuses a byte-order mark, comments and Markdown's fences.
    if starts_with(path, b"\xef\xbb\xbf") or any(line.startswith(REMARKS) for line in head_lines(path)):
        lines, path = all_lines(path), database.scratch()
        with path.open("w", encoding="utf-8") as copy:
            copy.writelines(line for line in lines if not line.startswith(REMARKS))
    return (
        f"read_json_objects({database.file_literal(path)}, format = '{form}', hive_partitioning = false, "
        f"compression = 'uncompressed', maximum_object_size = {2 * MAX_LINE_BYTES})"
    )


def _open_json(database: Database, path: Path, label: str, notes: list[str]) -> Sheet:
    source = _json_source(database, path, "auto")
    try:
        paths, rows = key_paths(database, source, label)
        if rows == 1 and (inside := unwrapped(database, source, list(dict.fromkeys(p[:1] for p in paths)), label)):
            key, source = inside
            notes.append(f"{label}: read the rows under {key!r}.")
            paths, rows = key_paths(database, source, label)
    except duckdb.Error as error:
        problem = re.sub(r'^.*?in file ".*?",? ', "", first_line(error)).partition(" Try ")[0]
        raise InputError(f"{label} is not valid JSON Lines: {problem}") from error
    names, unnamed = distinct_names(map(".".join, paths), label)
    cells = ", ".join(f"nullif(cells[{position + 1}], '') AS c{position}" for position in range(len(paths)))
    sql = f"(SELECT {cells} FROM (SELECT json_extract_string(json, {pointers(paths)}) AS cells FROM {source}))"
    return Sheet(label, sql, names, unnamed, ["VARCHAR"] * len(names), rows, notes)


def _open_delimited(
    database: Database, path: Path, lines: list[str], header: bool | None, label: str, notes: list[str]
) -> Sheet:
    delimiter = find_delimiter(lines)
    dialect = find_dialect(delimiter, lambda: lines)
    if dialect.is_standard and delimiter != WHITESPACE:
        found: list[str] = []
        layout, lengths = _text_layout(lines, dialect, header, label, found)
        usual = lengths.most_common(1)[0][0]
        # DuckDB reads a regular file where it lies, unless a quoted line break at the top would mislead it.
        plain_top = not any(line.count('"') % 2 for line in lines[: max(layout.start, 1)])
        if plain_top and (not layout.header or usual <= len(layout.header)):
            grid = RegularFile(path, delimiter, layout.start, usual)
            if (rows := _count_if_regular(database, grid, layout)) >= lengths.total():
                return _grid_sheet(database, grid, rows, layout, label, notes + found, delimiter)
    dialect = find_dialect(delimiter, lambda: all_lines(path))
    if not dialect.is_standard:
        marks = ["single quotes"] * (dialect.quote == "'") + ["backslash escapes"] * bool(dialect.escape)
        notes.append(f"{label}: read with {' and '.join(marks)}.")
    layout, lengths = _text_layout(lines, dialect, header, label, notes)
    width = len(layout.header) if layout.header else lengths.most_common(1)[0][0]
    grid = even_out(text_rows(path, dialect, label), layout, width, database.scratch(), label, notes)
    return _grid_sheet(database, *_counted(database, grid), layout, label, notes, delimiter)


def _text_layout(
    lines: list[str], dialect: Dialect, header: bool | None, label: str, notes: list[str]
) -> tuple[TableLayout, Counter[int]]:
    """With how many rows of data have each length."""
    head = list(dialect.split(lines))
    layout = _layout(head, header, label, notes)
    lengths = Counter(len(row) for row in head[layout.start :] if extent(row)) or Counter([1])
    usual = lengths.most_common(1)[0][0]
    has_row_names = dialect.delimiter != "," and layout.valued[usual - 1 :] == [True]
    if layout.header and has_row_names and {*lengths} == {len(layout.header) + 1}:
        layout = replace(layout, header=["", *layout.header])  # R writes no name above its row names
    check_width(max(usual, len(layout.header or ())), label)
    return layout, lengths


def _layout(rows: list[Row], header: bool | None, label: str, notes: list[str]) -> TableLayout:
    first = next((position for position, row in enumerate(rows) if extent(row)), None)
    if first is None:
        raise InputError(f"{label} is empty")
    check_width(len(rows[first]), label)
    layout = find_layout(rows[: first + _HEAD_ROWS], header)
    if layout.titles:
        notes.append(f"{label}: skipped the text above the table: {format_rows(layout.titles)}.")
    if layout.header is None and header is None:
        notes.append(f"{label}: found no header, so the first row is data.")
    return layout


def _grid_source(database: Database, grid: RegularFile) -> str:
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(grid.width))
    return (
        f"read_csv({database.file_literal(grid.path)}, auto_detect = false, header = false, skip = {grid.skip}, "
        f"delim = {literal(grid.delimiter)}, quote = '\"', escape = '\"', strict_mode = true, "
        f"compression = 'none', hive_partitioning = false, max_line_size = {MAX_LINE_BYTES}, "
        f"buffer_size = {2 * MAX_LINE_BYTES}, parallel = {grid.parallel}, columns = {{{columns}}})"
    )


def _counted(database: Database, grid: RegularFile) -> tuple[RegularFile, int]:
    try:
        [(rows,)] = database.connection.execute(f"SELECT count(*) FROM {_grid_source(database, grid)}").fetchall()
    except duckdb.NotImplementedException:
        if not grid.parallel:
            raise
        return _counted(database, replace(grid, parallel=False))
    return grid, rows


def _count_if_regular(database: Database, grid: RegularFile, layout: TableLayout) -> int:
    """The number of rows, or 0 if one is ragged or badly quoted, or may be blank, a total or the header again."""
    probes = sorted({1 % grid.width, grid.width // 2, grid.width - 1})
    odd = " AND ".join(f"coalesce(trim(c{position}), '') = ''" for position in probes)
    odd += f" OR regexp_full_match(trim(coalesce(c0, c{probes[0]})), {literal(f'{TOTAL}|{SUBTOTAL}|{GROUP_TOTAL}')})"
    if layout.header:
        last = max(min(extent(layout.header), grid.width) - 1, 0)
        odd += f" OR trim(c{last}) = {literal(layout.header[last].strip())}"
    query = f"SELECT count(*), count(*) FILTER ({odd}) FROM {_grid_source(database, grid)}"
    try:
        [(rows, odd_rows)] = database.connection.execute(query).fetchall()
    except (duckdb.InvalidInputException, duckdb.NotImplementedException):
        return 0
    return 0 if odd_rows else rows


def _grid_sheet(
    database: Database,
    grid: RegularFile,
    rows: int,
    layout: TableLayout,
    label: str,
    notes: list[str],
    delimiter: str | None,
) -> Sheet:
    written = layout.header or []
    names, unnamed = distinct_names(written + [""] * (grid.width - len(written)), label)
    absent = "".join(f", NULL::VARCHAR AS c{position}" for position in range(grid.width, len(names)))
    sql = f"(SELECT *{absent} FROM {_grid_source(database, grid)})"
    return Sheet(label, sql, names, unnamed, ["VARCHAR"] * len(names), rows, notes, delimiter)
