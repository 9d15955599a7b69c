"""Each log format as blocks of cells, with the grammar that reads them."""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.errors import InputError, option, parameter
from gpuclust.io.database import Database, literal
from gpuclust.io.files import open_unpacked, plain_file, read_errors, utf8_file
from gpuclust.io.logs.broken import METHODS, outline
from gpuclust.io.logs.cells import Grammar
from gpuclust.io.logs.columns import NamedColumns, describe_roles, find_roles, grammar_of
from gpuclust.io.logs.common import COMMON, COMMON_WITH_ANY_TIME, cut_common
from gpuclust.io.logs.lines import line_blocks, one_ahead
from gpuclust.io.logs.notation import KNOWN_FORMATS, LineFormat, line_format
from gpuclust.io.records import BINARY_TABLES, KeyPath, flatten, json_object
from gpuclust.io.sheets.nested import pointers
from gpuclust.io.sheets.sheet import open_sheet

_SAMPLE_LINES = 1000
_TABLE_ROWS = 200_000
_COMMON_LINE = re.compile(r'[^{].{0,1000}?\[(\d[^\]"]{9,40})\]\s*"[^"]*"\s+\d')
_REQUEST = re.compile(rf"\b({'|'.join(METHODS)})\b.*/|HTTP/\d")
_KNOWN = {name: line_format(notation) for name, notation in KNOWN_FORMATS.items()}
_BEFORE_JSON = r'^[^"{\t,;]* \{'  # what kubectl, a container runtime or syslog puts there
_JSON = f"try(regexp_replace(line, {literal(_BEFORE_JSON)}, '{{')::JSON)"
_GA4_PAGE = ("event_params", "page_location")  # in BigQuery's export, one entry of a list of keys and values
_GA4_PAGE_CELL = f"""[entry ->> '/value/string_value' FOR entry IN json_extract({_JSON}, '$.event_params[*]')
    IF (entry ->> 'key') = 'page_location'][1]"""
_ENVELOPES = ("log", "message", "Message", "MESSAGE", "@message", "textPayload", "_raw")
_WRAPPED = re.compile(r'^\{"|HTTP/[\d.]+"')
_OWN_PAGES = {("url",), ("uri",), ("path",), ("request",), ("url", "original")}  # the line was parsed already
_COMMON_TIME = re.compile(r"\d\d/\w{3}/\d{4}(:\d\d){3} [+-]\d{4}")
_FIELDS = "#Fields:"

Blocks = Iterator[tuple[pa.Table, Grammar]]  # each table has `number`, `line` and the cells that its grammar names


@dataclass
class LogFile:
    path: Path  # a regular file
    label: str
    named: NamedColumns
    notation: str | None  # the format that the user gave
    notes: list[str]
    unit: str = "line"  # what `number` counts
    ignored: int = 0  # blank lines and comments
    lines: int = 0  # the others
    broken: int = 0
    examples: list[tuple[int, str, str]] = field(default_factory=list)  # of broken lines
    read: set[str] = field(default_factory=set)  # the roles that some line has
    has_columns: bool = False


def parse(database: Database, log: LogFile) -> Blocks:
    """The file's requests, in the format that its content shows."""
    with read_errors(log.label), open_unpacked(log.path) as file:
        start = file.read(8)
    if start.startswith(BINARY_TABLES):
        yield from _table(database, log)
        return
    path = log.path
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        path, _ = utf8_file(plain_file(path, database.scratch()), database.scratch(), log.label)
    blocks = line_blocks(path, log.label)
    first = next(blocks, None)
    if first is None:
        return
    yield from _text(database, log, first, blocks)


def _text(database: Database, log: LogFile, first: pa.Table, rest: Iterator[pa.Table]) -> Blocks:
    """The format is the one that most of a sample of the `first` block fits."""
    lines, blocks = first["line"], chain([first], rest)
    spread = range(0, len(lines), len(lines) // _SAMPLE_LINES + 1)
    sample = [line for position in spread if (line := lines[position].as_py().strip())]
    records = [_leaves(record) for line in sample if (record := json_object(re.sub(_BEFORE_JSON, "{", line)))]
    if key := _envelope(records):
        opened = (_opened(database, block, key) for block in _spoken(blocks, log))
        yield from _text(database, log, next(opened), opened)
        return
    stamps = [match[1] for match in map(_COMMON_LINE.match, sample) if match]
    least = len(sample) // 10
    is_in_a_table = log.unit == "row"
    if not is_in_a_table and sample and {*_ENVELOPES} & {*re.split(r'["\t,;]', sample[0])} and "{" not in sample[0]:
        yield from _table(database, log)
    elif log.notation is not None and sample:
        yield from _split(database, _spoken(blocks, log), *_given_cells(sample, log))
    elif pc.any(pc.starts_with(lines, _FIELDS)).as_py():
        yield from _w3c(database, log, blocks)
    elif len(records) > max(len(stamps), least) and sample[0] != "[":
        yield from _split(database, _spoken(blocks, log), *_json_cells(records, log))
    elif known := _known_format(sample[:: least // 10 + 1]):
        _note(log, f"Read the format of {known}.")
        yield from _split(database, _spoken(blocks, log), *_format_cells(_KNOWN[known], sample, log))
    elif len(stamps) > least or not sample:
        grammar = COMMON if all(map(_COMMON_TIME.fullmatch, stamps)) else COMMON_WITH_ANY_TIME
        yield from ((block, grammar) for block in one_ahead(map(cut_common, _spoken(blocks, log))))
    elif is_in_a_table or (_REQUEST.search(sample[0]) and not sample[0].startswith("[{")):
        raise InputError(
            f"{log.label} is in no known format; {ask_for_format()}. Line 1 is like {outline(sample[0])!r}"
        )
    else:
        yield from _table(database, log)


def ask_for_format() -> str:
    return f"give the server's LogFormat or log_format with {option('log_format')}"


def _envelope(records: list[dict[KeyPath, Any]]) -> str | None:
    """The key under which Docker, journald or a log shipper has put each line of a log."""
    for key in _ENVELOPES:
        inside = (str(record.get((key,))) for record in records if not record.keys() & _OWN_PAGES)
        if 10 * sum(bool(_WRAPPED.search(line)) for line in inside) > len(records):
            return key
    return None


def _opened(database: Database, block: pa.Table, key: str) -> pa.Table:
    database.connection.register("wrapped", block)
    inner = f"rtrim(coalesce(json_extract_string({_JSON}, '/{key}'), line), chr(10) || chr(13)) || chr(10)"
    opened = database.connection.sql(f"SELECT number, {inner} AS line FROM wrapped").to_arrow_table()
    return opened.cast(block.schema)


def _known_format(sample: list[str]) -> str | None:
    fits = {name: len(form.cut(sample)) for name, form in _KNOWN.items()}
    best = max(fits, key=fits.__getitem__)
    return best if 10 * fits[best] > len(sample) else None


def _given_cells(sample: list[str], log: LogFile) -> tuple[dict[str, str], str]:
    form = line_format(log.notation or "")
    if not form.cut(sample):
        misfit = f"{parameter('log_format')} {form.misfit(sample)}"
        raise InputError(f"{log.label}: lines are like {outline(sample[0])!r}, and {misfit}")
    return _format_cells(form, sample, log)


def _format_cells(form: LineFormat, sample: list[str], log: LogFile) -> tuple[dict[str, str], str]:
    rows = form.cut(sample)
    roles = find_roles(form.names, lambda position: [row[f"v{position}"] for row in rows], log.named, log.label)
    positions = sorted(set(roles.values()))
    cells = f"regexp_extract(line, {literal(form.pattern(positions))}, {[f'v{at}' for at in positions]})"
    source = f"(SELECT *, {cells} AS cells FROM block)"
    return {role: f"unescaped(cells.v{position})" for role, position in roles.items()}, source


def _spoken(blocks: Iterable[pa.Table], log: LogFile) -> Iterator[pa.Table]:
    """Without blank lines and comments, which are counted."""
    for block in blocks:
        silent = pc.or_(pc.ascii_is_space(block["line"]), pc.starts_with(block["line"], "#"))
        count = pc.sum(silent, min_count=0).as_py()
        log.ignored += count
        if count < len(block):
            yield block.filter(pc.invert(silent)) if count else block


def _split(database: Database, blocks: Iterable[pa.Table], cells: dict[str, str], source: str) -> Blocks:
    """`cells` has the SQL of each role's text in `source`, which reads the table `block`."""
    for block in blocks:
        database.connection.register("block", block)
        yield (
            database.connection.sql(f"SELECT number, line, {_named(cells)} FROM {source}").to_arrow_table(),
            grammar_of(cells),
        )


def _named(cells: dict[str, str]) -> str:
    return ", ".join(f'{cell} AS "{role}"' for role, cell in cells.items())


def _roles(names: list[str], samples: Callable[[int], list[str]], log: LogFile) -> dict[str, int]:
    roles = find_roles(names, samples, log.named, log.label)
    _note(log, describe_roles(roles, names))
    return roles


def _note(log: LogFile, note: str) -> None:
    if note not in log.notes:
        log.notes.append(note)


def _table(database: Database, log: LogFile) -> Blocks:
    sheet = open_sheet(database, log.path, label=log.label)
    log.unit = "row"
    log.notes += [re.sub(r"(the table): .*", r"\1.", note, flags=re.S) for note in sheet.notes]  # it may be a request

    def samples(position: int) -> list[str]:
        query = f"SELECT c{position}::VARCHAR FROM {sheet.sql} WHERE c{position} NOTNULL LIMIT {_SAMPLE_LINES}"
        return [value for (value,) in database.connection.execute(query).fetchall()]

    if not sheet.rows:  # a fresh file of a rotation, if its header is that of a log
        find_roles(sheet.names, lambda _: ["0"], log.named, log.label)
        return
    try:
        roles = _roles(sheet.names, samples, log)
    except InputError:  # CloudWatch and Splunk export whole lines in one column
        envelopes = (position for position, name in enumerate(sheet.names) if name in _ENVELOPES)
        holders = [position for position in envelopes if log.notation or any(map(_is_entry, samples(position)))]
        if not holders:
            raise
        _note(log, f"Took the lines from the column {sheet.names[holders[0]]!r}.")
        line = f"rtrim(coalesce(c{holders[0]}::VARCHAR, ''), chr(10) || chr(13)) || chr(10)"
        blocks = _numbered(database, f"SELECT {line} AS line FROM {sheet.sql}")
        yield from _text(database, log, next(blocks), blocks)
    else:
        line = ", ".join(f"c{position}" for position in sorted(set(roles.values())))
        cells = _named({role: f"c{position}::VARCHAR" for role, position in roles.items()})
        for block in _numbered(database, f"SELECT concat_ws(', ', {line}) AS line, {cells} FROM {sheet.sql}"):
            yield block, grammar_of(roles)


def _is_entry(cell: str) -> bool:
    return cell.startswith('{"') or _REQUEST.search(cell) is not None


def _numbered(database: Database, query: str) -> Iterator[pa.Table]:
    number = 1
    for batch in database.batches(query, _TABLE_ROWS):
        yield pa.table(batch).add_column(0, "number", [np.arange(number, number := number + len(batch))])


def _leaves(record: dict[str, Any]) -> dict[KeyPath, Any]:
    """Each plain value by its path. A list stands for its first item, as Caddy writes a header."""
    for entry in listed if isinstance(listed := record.pop(_GA4_PAGE[0], None), list) else []:
        if isinstance(entry, dict) and entry.get("key") == _GA4_PAGE[1]:
            record[_GA4_PAGE[0]] = {_GA4_PAGE[1]: "/"}
    leaves = flatten(record).items()
    return dict(((*path, "0"), leaf[0]) if leaf and isinstance(leaf, list) else (path, leaf) for path, leaf in leaves)


def _json_cells(records: list[dict[KeyPath, Any]], log: LogFile) -> tuple[dict[str, str], str]:
    paths = list(dict.fromkeys(chain.from_iterable(records)))
    roles = _roles(
        [".".join(path).removesuffix(".0") for path in paths],
        lambda position: [str(value) for record in records if (value := record.get(paths[position])) is not None],
        log,
    )
    cells = f"json_extract_string({_JSON}, {pointers([paths[position] for position in roles.values()])})"
    source = f"(SELECT *, {cells} AS cells FROM block)"
    texts = {role: f"cells[{slot}]" for slot, role in enumerate(roles, 1)}
    return texts | {"page": _GA4_PAGE_CELL} if paths[roles["page"]] == _GA4_PAGE else texts, source


def _w3c(database: Database, log: LogFile, blocks: Iterator[pa.Table]) -> Blocks:
    """Each #Fields line governs the lines below it. Those of one layout are parsed together."""
    layout: tuple[tuple[str, ...], str] = ((), "")  # the fields, and the day if they have no date
    day = ""
    for block in blocks:
        directives = block.filter(pc.starts_with(block["line"], "#"))
        starts = np.searchsorted(block["number"].to_numpy(), directives["number"].to_numpy()).tolist()
        texts = ["", *directives["line"].to_pylist()]
        stretches = defaultdict(list)
        for start, stop, line in zip([0, *starts], [*starts, len(block)], texts, strict=True):
            name, *values = line.replace(_FIELDS, _FIELDS + " ").split() or [""]
            day = values[0] if name == "#Date:" and values else day
            fields = tuple(values) if name == _FIELDS else layout[0]
            layout = (fields, "" if "date" in fields else day)
            stretches[layout].append(block[start:stop])
        for (fields, fixed_day), parts in stretches.items():
            lines = _spoken([pa.concat_tables(parts)], log)
            if not fields:  # lines above the first #Fields are of another format, or broken
                yield from ((cut_common(part), COMMON) for part in lines)
            elif spoken := list(lines):
                yield from _split(database, spoken, *_w3c_cells(fields, fixed_day, log))


def _w3c_cells(fields: tuple[str, ...], day: str, log: LogFile) -> tuple[dict[str, str], str]:
    typical = {"time": "00:00:00", "sc-status": "200", "cs-method": "GET", "date": "0"}
    names = [*fields, "date"]
    roles = find_roles(names, lambda position: [typical.get(names[position].lower(), "")], log.named, log.label)
    cells = {role: f"cells[{position + 1}]" for role, position in roles.items()}
    if "agent" in cells:
        cells["agent"] = f"replace(replace({cells['agent']}, '+', ' '), '%20', ' ')"
    split = r"""CASE WHEN contains(line, chr(9)) THEN string_split(rtrim(line), chr(9))
        WHEN contains(line, ' "') THEN [trim(cell, '"') FOR cell IN regexp_extract_all(line, '"(?:[^"]|"")*"|\S+')]
        ELSE string_split(trim(line), ' ') END"""
    whole = f"CASE WHEN len(split) = {len(fields)} THEN list_append(split, {literal(day)}) END"
    lines = "(SELECT number, rtrim(line, chr(10)) AS line FROM block)"
    return cells, f"(SELECT number, line, {whole} AS cells FROM (SELECT *, {split} AS split FROM {lines}))"
