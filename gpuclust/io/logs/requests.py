"""Log files into tables of requests, with every line counted."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust import progress
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.io.database import Database
from gpuclust.io.files import STANDARD_INPUT, Paths, label_of, path_list, plain_file
from gpuclust.io.logs.broken import outline, why_broken
from gpuclust.io.logs.cells import ADDRESS, CellQuery, Grammar, distinct_rows
from gpuclust.io.logs.columns import NamedColumns
from gpuclust.io.logs.formats import LogFile, ask_for_format, parse
from gpuclust.io.logs.proxies import see_past_proxies
from gpuclust.preprocessing.dates import TIME_MACROS

_EXAMPLES = 5

_SETUP = r"""
SET TimeZone = 'UTC';

-- The middle of "GET /a b.html HTTP/1.0"; HTTP/0.9 has no third part.
CREATE MACRO request_target(request) AS CASE WHEN contains(request, ' ')
    THEN trim(split_part(request[strpos(request, ' ') + 1:], ' HTTP/', 1)) END;

-- One spelling of an address: no port, no brackets, no IPv6 wrapping of IPv4, no file name as grep adds.
CREATE MACRO plain_address(client) AS CASE WHEN contains(client, ':')
    THEN regexp_replace(
        lower(client), '^(?:\[(.*)\](?::\d+)?|([^:]+):\d+|(?:::ffff|[^:]+):(\d+\.[\d.]+))$', '\1\2\3')
    ELSE client END;

-- Apache's escapes, as nginx writes them.
CREATE MACRO unescaped(t) AS CASE WHEN contains(t, '\') THEN replace(replace(t, '\\', '\x5C'), '\"', '\x22') ELSE t END;

CREATE TABLE senders (
    sender BIGINT, name VARCHAR, anonymous BOOLEAN, forwarded VARCHAR, in_doubt BOOLEAN, agent VARCHAR, site VARCHAR);
CREATE TABLE asks (ask BIGINT, target VARCHAR, has_query BOOLEAN, succeeded BOOLEAN, is_get BOOLEAN);
CREATE TABLE requests (sender BIGINT, ask BIGINT, time BIGINT, month_first BIGINT, slashed BOOLEAN);
"""
_SENDERS = f"""
SELECT coalesce(account, plain_address(nullif(client, '-')), relayed) AS name, account IS NULL AS anonymous,
    relayed AS forwarded, in_doubt, coalesce(agent, '') AS agent, site
FROM (
    SELECT *, CASE WHEN account IS NULL AND forwarded <> '-'
        THEN plain_address(nullif(regexp_extract(forwarded, '^({ADDRESS})(?:,|$)', 1), '')) END AS relayed
    FROM part)"""
_ASKS = """
SELECT {} AS target, contains(part.target, '?') AS has_query, status // 100 = 2 OR status = 304 AS succeeded,
    method = 'GET' AS is_get
FROM part"""


@dataclass
class Reading:
    """What became of the lines that are no requests."""

    ignored: int = 0
    broken: int = 0
    broken_examples: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_requests(
    database: Database, paths: Paths, named: NamedColumns, notation: str | None, keep_queries: bool
) -> Reading:
    """Fill the tables `requests`, `senders` and `asks` with the lines of `paths` that can be read."""
    database.connection.execute(_SETUP + TIME_MACROS)
    reading = Reading()
    logs: list[LogFile] = []
    lines = 0
    files = _log_files(paths)
    with progress.task("Reading logs", len(files) if len(files) > 1 else None) as advance:
        for path in files:
            regular = path if path.is_file() and str(path) != STANDARD_INPUT else plain_file(path, database.scratch())
            logs.append(log := LogFile(regular, label_of(path), named, notation, reading.notes))
            for block, grammar in parse(database, log):
                _store(database, block, grammar, keep_queries, lines, log)
                lines += len(block)
            for copy in database.folder.glob("*.unpacked"):
                copy.unlink()
            advance(1)
    _count_broken(logs, reading)
    _settle_date_order(database, reading.notes)
    see_past_proxies(database, reading.notes)
    return reading


def _log_files(paths: Paths) -> list[Path]:
    """A folder stands for the files in it. A file that is named twice is read once."""
    files: dict[Path, Path] = {}
    for path in path_list(paths):
        inside = [file for file in sorted(path.glob("[!.]*")) if file.is_file()] if path.is_dir() else [path]
        if not inside:
            raise InputError(f"the folder {path} has no files")
        for file in inside:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _store(
    database: Database, block: pa.Table, grammar: Grammar, keep_queries: bool, first_id: int, log: LogFile
) -> None:
    """Senders and asks are numbered from `first_id`, and a block has no more of them than lines."""
    connection = database.connection

    def read(part: CellQuery, select: str) -> tuple[pa.Table, np.ndarray]:
        cells, codes = distinct_rows(block.select(part.columns))
        connection.register("cells", cells)
        return connection.sql(f"WITH part AS ({part.query}) {select}").to_arrow_table(), codes

    def has(table: pa.Table, column: str) -> np.ndarray:
        return table[column].is_valid().to_numpy()

    def insert(name: str, rows: pa.Table) -> None:
        connection.from_arrow(rows).insert_into(name)

    senders, sender = read(grammar.sender, _SENDERS)
    asks, ask = read(grammar.ask, _ASKS.format("target" if keep_queries else "split_part(target, '?', 1)"))
    moments, moment = read(grammar.moment, "FROM part")
    timed = has(moments, "time") | has(moments, "month_first")
    failed = ~asks["succeeded"].fill_null(True).to_numpy()
    answered = failed | (has(asks, "succeeded") & has(asks, "target"))
    named = has(senders, "name")
    whole = named[sender] & answered[ask] & timed[moment]

    for name, rows, codes in (("senders", senders, sender), ("asks", asks, ask)):
        used = np.bincount(codes[whole], minlength=len(rows)) > 0
        insert(name, rows.add_column(0, "id", [first_id + np.arange(len(rows))]).filter(used))
    ids = {"sender": first_id + sender[whole], "ask": first_id + ask[whole]}
    insert("requests", pa.table(ids | {name: moments[name].take(moment[whole]) for name in moments.column_names}))

    broken = np.flatnonzero(~whole)
    log.lines += len(block)
    log.broken += len(broken)
    log.read |= {role for role, found in (("user", named), ("page", answered), ("time", timed)) if found.any()}
    log.has_columns = "origin" not in block.column_names
    for at in broken[:_EXAMPLES]:
        line = block["line"][at].as_py()
        problem = why_broken(line, named[sender[at]], timed[moment[at]], answered[ask[at]])
        log.examples.append((block["number"][at].as_py(), problem, outline(line)))
    log.examples = sorted(log.examples)[:_EXAMPLES]


def _settle_date_order(database: Database, notes: list[str]) -> None:
    """01/02/2024 is read as the other dates have to be, or else so that the log's days are in a row."""
    run = database.connection.execute
    [(open_dates, month_only, day_only)] = run("""
        SELECT count(*) FILTER (time <> month_first), count(*) FILTER (time IS NULL),
            count(*) FILTER (month_first IS NULL AND slashed)
        FROM requests""").fetchall()
    month_first = bool(month_only)
    if open_dates and bool(month_only) == bool(day_only):
        by_day, by_month = _share_of_days(database, "time"), _share_of_days(database, "coalesce(month_first, time)")
        if month_only or max(by_day, by_month) <= 0.5:
            cause = "other dates have both orders" if month_only else "nothing shows which is the month"
            raise InputError(f"the logs have dates such as 01/02/2024, and {cause}; write them as 2024-02-01")
        month_first = by_month > by_day
    if month_first:
        run("UPDATE requests SET time = month_first WHERE month_first IS NOT NULL")
    if open_dates:
        notes.append(f"Dates such as 01/02/2024 were read {'month' if month_first else 'day'} first.")


def _share_of_days(database: Database, time: str) -> float:
    """Of the days from the first request to the last, the share that have requests."""
    days = f"SELECT DISTINCT {time} // 86400000 AS day FROM requests"
    return database.connection.execute(f"SELECT count(*) / (max(day) - min(day) + 1) FROM ({days})").fetchall()[0][0]


def _count_broken(logs: list[LogFile], reading: Reading) -> None:
    filled = [log for log in logs if log.lines]
    if not filled:
        raise InputError(f"there are no requests in {format_names(log.label for log in logs)}")
    for log in filled:
        # The fresh file of a rotation may hold nothing but one half-written line.
        if log.broken == log.lines and (log.lines > 1 or len(filled) == 1):
            number, _, text = log.examples[0]
            role = next((role for role in ("time", "user") if role not in log.read), "page")
            is_named = log.has_columns and not log.notation
            advice = f"{option(f'{role}_column')} names its column" if is_named else ask_for_format()
            raise InputError(
                f"{log.label} is not a web log: no {role} can be read; {log.unit} {number} is like {text!r}; {advice}"
            )
        reading.broken += log.broken
        reading.broken_examples += [
            {"file": log.label, log.unit: at, "problem": problem, "text": text} for at, problem, text in log.examples
        ]
    del reading.broken_examples[_EXAMPLES:]
    reading.ignored = sum(log.ignored for log in logs)
