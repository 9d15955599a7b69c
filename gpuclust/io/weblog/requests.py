"""Log files into one table of requests, with every line counted."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuclust import progress
from gpuclust.errors import InputError
from gpuclust.io.database import Database
from gpuclust.io.files import Paths, label_of, path_list, plain_file
from gpuclust.io.grids import some
from gpuclust.io.weblog.columns import NamedColumns
from gpuclust.io.weblog.formats import LogFile, parse
from gpuclust.io.weblog.times import TIME_MACROS

_EXAMPLES = 5
_MOST_PROXIES = 20
_FIRST_ADDRESS = r"^(\d+\.\d+\.\d+\.[\d:]+|\w*:\w*:[\w:.]*)(?:,|$)"
_LOCAL_ADDRESS = r"(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.[\d.]+|::1|f[cd]\w\w:.*|unix:"

_SETUP = r"""
SET TimeZone = 'UTC';

-- The middle of "GET /a b.html HTTP/1.0"; HTTP/0.9 has no third part.
CREATE MACRO request_target(request) AS CASE WHEN contains(request, ' ')
    THEN split_part(request[strpos(request, ' ') + 1:], ' HTTP/', 1) END;

-- One spelling of an address: no port, no brackets, no IPv6 wrapping of IPv4.
CREATE MACRO plain_address(client) AS CASE WHEN contains(client, ':')
    THEN regexp_replace(lower(client), '^(?:\[(.*)\](?::\d+)?|([^:]+):\d+|::ffff:([\d.]+))$', '\1\2\3')
    ELSE client END;

CREATE TABLE requests (
    name VARCHAR, anonymous BOOLEAN, forwarded VARCHAR, agent VARCHAR, site VARCHAR, target VARCHAR, succeeded BOOLEAN,
    is_get BOOLEAN, time BIGINT, month_first BIGINT, file INTEGER, number BIGINT, broken VARCHAR
);
"""


@dataclass
class Reading:
    """What became of the lines that are no requests."""

    ignored: int = 0
    broken: int = 0
    broken_examples: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_requests(database: Database, paths: Paths, named: NamedColumns, keep_queries: bool) -> Reading:
    """Fill the table `requests` with the lines of `paths`. `broken` is NULL for those that can be read."""
    database.connection.execute(_SETUP + TIME_MACROS)
    reading = Reading()
    logs = []
    files = _log_files(paths)
    with progress.task("Reading logs", len(files) if len(files) > 1 else None) as advance:
        for number, path in enumerate(files):
            log = LogFile(plain_file(path, database.scratch()), label_of(path), named, reading.notes)
            for query in parse(database, log):
                _store(database, query, number, keep_queries)
            if log.path != path:
                log.path.unlink()
            logs.append(log)
            advance(1)
    _settle_date_order(database, reading.notes)
    _count_broken(database, logs, reading)
    _see_past_proxies(database, reading.notes)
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


def _store(database: Database, query: str, file: int, keep_queries: bool) -> None:
    database.connection.execute(f"""
        INSERT INTO requests
        SELECT name, account IS NULL, CASE WHEN account IS NULL THEN nullif(forwarded, '-') END, coalesce(agent, ''),
            site, {"target" if keep_queries else "split_part(target, '?', 1)"}, succeeded, method = 'GET', time,
            month_first, {file}, number,
            CASE WHEN name IS NULL OR status IS NULL OR coalesce(time, month_first) IS NULL
                OR (succeeded AND target IS NULL) THEN left(line, 200) END
        FROM (
            SELECT *, coalesce(account, plain_address(client)) AS name, status // 100 = 2 OR status = 304 AS succeeded
            FROM ({query}))""")


def _settle_date_order(database: Database, notes: list[str]) -> None:
    """01/02/2024 is month first if another date has to be, or if the log is then shorter: its days are in a row."""
    [(open_dates, needed, shorter)] = database.connection.execute("""
        SELECT count(*) FILTER (time <> month_first), count(*) FILTER (time IS NULL AND month_first IS NOT NULL),
            max(coalesce(month_first, time)) - min(coalesce(month_first, time)) < max(time) - min(time)
        FROM requests WHERE broken IS NULL""").fetchall()
    if needed or shorter:
        database.connection.execute("UPDATE requests SET time = month_first WHERE month_first IS NOT NULL")
    if open_dates:
        notes.append(f"Dates such as 01/02/2024 were read {'month' if needed or shorter else 'day'} first.")


def _see_past_proxies(database: Database, notes: list[str]) -> None:
    """Where a few local addresses forward for many others, the visitors are those others."""
    address = f"plain_address(regexp_extract(forwarded, '{_FIRST_ADDRESS}', 1))"
    relayed = "forwarded IS NOT NULL AND broken IS NULL"
    run = database.connection.execute
    clients = run(f"SELECT DISTINCT name FROM requests WHERE {relayed} LIMIT {_MOST_PROXIES + 1}").fetchall()
    if not 0 < len(clients) <= _MOST_PROXIES or not all(re.fullmatch(_LOCAL_ADDRESS, name) for (name,) in clients):
        return
    [(behind,)] = run(f"SELECT count(DISTINCT {address}) FROM requests WHERE {relayed}").fetchall()
    if behind > 5 * len(clients):
        run(f"UPDATE requests SET name = {address} WHERE {relayed} AND {address} <> ''")
        notes.append("The requests came through a proxy, so visitors' addresses were taken from X-Forwarded-For.")


def _count_broken(database: Database, logs: list[LogFile], reading: Reading) -> None:
    per_file = database.connection.execute(f"""
        SELECT file, count(*), count(broken), count(coalesce(time, month_first)),
            min((number, broken), {_EXAMPLES}) FILTER (broken IS NOT NULL)
        FROM requests GROUP BY file ORDER BY file""").fetchall()
    if not per_file:
        raise InputError(f"there are no requests in {some(log.label for log in logs)}")
    for file, lines, broken, timed, examples in per_file:
        log = logs[file]
        # The fresh file of a rotation may hold nothing but one half-written line.
        if broken == lines and (lines > 1 or len(per_file) == 1):
            number, text = examples[0]
            what = "request" if timed else "time"
            raise InputError(f"{log.label} is not a web log: no {what} can be read; {log.unit} {number} is {text!r}")
        reading.broken += broken
        reading.broken_examples += [{"file": log.label, log.unit: at, "text": text} for at, text in examples or ()]
    del reading.broken_examples[_EXAMPLES:]
    reading.ignored = sum(log.ignored for log in logs)
