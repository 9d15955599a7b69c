"""Each log format as SQL that splits its lines into the fields that requests.py stores.

A parser yields queries with the columns number, line, account, client, forwarded, agent, site, method, target, status,
time and month_first. A field that a line lacks is NULL.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.io.database import Database, literal
from gpuclust.io.files import starts_with, utf8_file
from gpuclust.io.records import BINARY_TABLES, json_object
from gpuclust.io.sheets import open_sheet
from gpuclust.io.weblog.columns import NamedColumns, describe_roles, find_roles, select_roles
from gpuclust.io.weblog.lines import line_blocks

_SAMPLE_LINES = 1000
_JSON_DEPTH = 4
_COMMON_LINE = re.compile(r'[^"]{1,1000} \[(\d[^\]"]{9,40})\] "')
_COMMON_TIME = re.compile(r"\d\d/\w{3}/\d{4}(:\d\d){3} [+-]\d{4}")
_FIELDS = "#Fields:"

# What stands before the time: [syslog or container prefix] [virtual host] client[, proxies] identity account.
_ORIGIN = r"^(?:.*(?:\w:|\]:|\|) +)??(?:(\S*[^\s,]) )??([^\s,]+)(?:, ?[^\s,]+)* (?:- (.+)|\S+ (\S+))$"
# Splitting is several times as fast as a pattern with groups, so patterns see only the unusual lines.
_COMMON_QUERY = rf"""
    WITH quoted AS (
        SELECT number, line, string_split(
            CASE WHEN contains(line, '\') THEN replace(replace(line, '\\', '\x5C'), '\"', '\x22') ELSE line END,
            '"') AS parts
        FROM block),
    spaced AS (
        SELECT *, string_split(parts[1], ' ') AS head, string_split(parts[2], ' ') AS request,
            string_split(parts[3], ' ') AS outcome
        FROM quoted),
    timed AS (SELECT *, common_time(head[-3], head[-2]) AS usual_time FROM spaced),
    placed AS (
        SELECT *, CASE
            WHEN usual_time NOTNULL AND len(head) = 6 AND head[2] = '-' THEN ['', head[1], head[3]]
            WHEN usual_time NOTNULL AND len(head) = 7 AND head[3] = '-' AND head[1] <> ''
                AND NOT suffix(head[1], ',') THEN [head[1], head[2], head[4]]
            WHEN len(string_split(parts[1], ' [')) = 2  -- more is a cut-off line with the next one behind it
                THEN string_split(regexp_replace(trim(split_part(parts[1], ' [', 1)), '{_ORIGIN}', '\1"\2"\3\4'), '"')
            END AS origin
        FROM timed)
    SELECT number, line, nullif(origin[3], '-') AS account, origin[2] AS client, nullif(origin[1], '') AS site,
        CASE WHEN parts[5] = ' ' THEN nullif(parts[6], '-') END AS agent, parts[8] AS forwarded, request[1] AS method,
        CASE WHEN len(request) = 3 AND prefix(request[3], 'HTTP/') THEN request[2]
            ELSE request_target(parts[2]) END AS target,
        CASE WHEN len(parts) % 2 = 1 AND strlen(outcome[2]) = 3 THEN try_cast(outcome[2] AS SMALLINT) END AS status,
        usual_time AS time, NULL::BIGINT AS month_first, parts
    FROM placed"""
# Apart, because any_time is slow to compile.
_COMMON_QUERY_FOR_ANY_TIME = f"""
    SELECT * REPLACE (coalesce(time, any_time(rtrim(split_part(parts[1], ' [', 2), '] '))) AS time)
    FROM ({_COMMON_QUERY})"""


@dataclass
class LogFile:
    path: Path  # regular and uncompressed
    label: str
    named: NamedColumns
    notes: list[str]
    unit: str = "line"  # what `number` counts
    ignored: int = 0  # blank lines and comments


def parse(database: Database, log: LogFile) -> Iterator[str]:
    """Queries for the file's requests. Each must be run before the next is drawn."""
    if starts_with(log.path, BINARY_TABLES):
        yield from _table(database, log)
        return
    is_utf16 = starts_with(log.path, (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    blocks = line_blocks(utf8_file(log.path, database.scratch(), log.label)[0] if is_utf16 else log.path, log.label)
    first = next(blocks, None)
    if first is None:
        return
    lines = first["line"]
    spread = range(0, len(lines), len(lines) // _SAMPLE_LINES + 1)
    sample = [line for position in spread if (line := lines[position].as_py()).strip()]
    records = [_flatten(record) for record in map(json_object, sample) if record]
    stamps = [match[1] for match in map(_COMMON_LINE.match, sample) if match]
    blocks = chain([first], blocks)
    if pc.any(pc.starts_with(lines, _FIELDS)).as_py():
        yield from _w3c(database, log, blocks)
    elif len(records) > max(len(stamps), len(sample) // 10) and sample[0].strip() != "[":
        yield from _on_blocks(database, log, blocks, _json_query(records, log))
    elif len(stamps) > len(sample) // 10 or not sample:
        usual = all(map(_COMMON_TIME.fullmatch, stamps))
        yield from _on_blocks(database, log, blocks, _COMMON_QUERY if usual else _COMMON_QUERY_FOR_ANY_TIME)
    else:
        yield from _table(database, log)


def _on_blocks(database: Database, log: LogFile, blocks: Iterator[pa.Table], query: str) -> Iterator[str]:
    for block in blocks:
        lines = block["line"]
        silent = pc.or_(pc.or_(pc.equal(lines, ""), pc.ascii_is_space(lines)), pc.starts_with(lines, "#"))
        if count := pc.sum(silent).as_py():
            log.ignored += count
            block = block.filter(pc.invert(silent))
        database.connection.register("block", block)
        yield query


def _roles(names: list[str], samples: Callable[[int], list[str]], log: LogFile) -> dict[str, int]:
    roles = find_roles(names, samples, log.named, log.label)
    if (note := describe_roles(roles, names)) not in log.notes:
        log.notes.append(note)
    return roles


def _by_roles(cells: dict[str, str], source: str) -> str:
    fields = f"SELECT number, line, {select_roles(cells)} FROM {source}"
    return f"SELECT *, any_time(stamp) AS time, month_first_time(stamp) AS month_first FROM ({fields})"


def _table(database: Database, log: LogFile) -> Iterator[str]:
    sheet = open_sheet(database, log.path, label=log.label)
    log.unit = "row"
    log.notes += sheet.notes

    def samples(position: int) -> list[str]:
        query = f"SELECT c{position}::VARCHAR FROM {sheet.sql} WHERE c{position} NOTNULL LIMIT {_SAMPLE_LINES}"
        return [value for (value,) in database.connection.execute(query).fetchall()]

    if not sheet.rows:  # a fresh file of a rotation, if its header is that of a log
        find_roles(sheet.names, lambda _: ["0"], log.named, log.label)
        return
    roles = _roles(sheet.names, samples, log)
    line = ", ".join(f"c{position}" for position in sorted(set(roles.values())))
    source = f"(SELECT row_number() OVER () AS number, concat_ws(', ', {line}) AS line, * FROM {sheet.sql})"
    yield _by_roles({role: f"c{position}::VARCHAR" for role, position in roles.items()}, source)


def _flatten(value: Any, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Each plain value by its path. A list stands for its first item, as Caddy writes a header."""
    if isinstance(value, list):
        value = {"0": value[0]} if value else {}
    if not isinstance(value, dict):
        return {path: value}
    inner = value.items() if len(path) < _JSON_DEPTH else ()
    return {found: leaf for key, item in inner for found, leaf in _flatten(item, (*path, key)).items()}


def _json_query(records: list[dict[tuple[str, ...], Any]], log: LogFile) -> str:
    paths = list(dict.fromkeys(chain.from_iterable(records)))
    roles = _roles(
        [".".join(path).removesuffix(".0") for path in paths],
        lambda position: [str(value) for record in records if (value := record.get(paths[position])) is not None],
        log,
    )
    pointers = ", ".join(_json_pointer(paths[position]) for position in roles.values())
    cells = f"json_extract_string(CASE WHEN json_valid(line) THEN line END, [{pointers}])"
    source = f"(SELECT *, {cells} AS cells FROM block)"
    return _by_roles({role: f"cells[{slot}]" for slot, role in enumerate(roles, 1)}, source)


def _json_pointer(path: tuple[str, ...]) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _w3c(database: Database, log: LogFile, blocks: Iterator[pa.Table]) -> Iterator[str]:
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
            lines = pa.concat_tables(parts)
            yield from _on_blocks(database, log, iter([lines]), _w3c_query(fields, fixed_day, lines["line"], log))


def _w3c_query(fields: tuple[str, ...], day: str, lines: pa.ChunkedArray, log: LogFile) -> str:
    sample = [line for line in lines[:_SAMPLE_LINES].to_pylist() if line.strip() and not line.startswith("#")]
    if not fields or not sample:
        return _COMMON_QUERY  # lines above the first #Fields are of another format, or broken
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
    return _by_roles(cells, f"(SELECT number, line, {whole} AS cells FROM (SELECT *, {split} AS split FROM block))")
