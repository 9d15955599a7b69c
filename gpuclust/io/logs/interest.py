"""Web logs to a matrix of each visitor's interest in each page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust import progress
from gpuclust.backends.memory import limited_to
from gpuclust.core.spools import Spool, TextSpool, listed_if_few
from gpuclust.core.validation import check_integer
from gpuclust.errors import InputError, option, parameter
from gpuclust.io.database import Database, temporary_database
from gpuclust.io.dataset import Dataset
from gpuclust.io.files import Paths
from gpuclust.io.logs.columns import NamedColumns
from gpuclust.io.logs.requests import read_requests
from gpuclust.io.logs.visits import has_several_sites, measure_dwell, routes_by_query, sort_requests

_BLOCK_CELLS = 1 << 22
_DETECTED = ("auto", "common", "combined")  # a user may give these for a format
_ROUTED = "Most page views differ only in their query strings, which were dropped"
_LINE_KINDS = {
    "kept": "page views kept",
    "asset": "assets",
    "robot": "from robots",
    "error_status": "errors or redirects",
    "other_method": "not GET",
    "broken": "broken",
    "blank_or_comment": "blank or comments",
}


@dataclass(frozen=True)
class LogRecipe:
    """What turns a new log into the same columns."""

    pages: list[str]
    median_dwell: float  # seconds
    by_site: bool  # pages are named with their host
    keep_queries: bool
    user_column: str | None
    page_column: str | None
    time_column: str | None
    log_format: str | None = None
    sections: int = 0  # how many folders of a path name its page; 0 for the whole path

    @property
    def n_features(self) -> int:
        return len(self.pages)


@dataclass(frozen=True)
class InterestMatrix:
    matrix: np.ndarray  # (users, pages) float32 unit rows
    users: list[str]  # in the order of their first request
    pages: list[str]  # most visited first
    dropped_users: list[str]  # those who saw none of `pages`
    accounting: dict[str, Any]  # what became of every line and visitor


def interest_matrix(
    log_paths: Paths,
    *,
    user_column: str | None = None,
    page_column: str | None = None,
    time_column: str | None = None,
    log_format: str | None = None,
    keep_queries: bool = False,
    sections: bool | int | None = False,
    max_pages: int = 200,
    min_visitors: int | None = None,
    memory_limit: int | str | None = None,
) -> InterestMatrix:
    """Each visitor's interest, ln(1 + total dwell / median dwell), in the most visited pages of access logs.

    Parameters
    ----------
    log_paths : path or paths
        Files in any order, or folders of them. The content tells the format.
    user_column, page_column, time_column : str, optional
        For JSON Lines, W3C logs and tables whose columns have no usual name.
    log_format : str, optional
        For a server's own format: the string of Apache's LogFormat or nginx's log_format, or that whole line.
    keep_queries : bool
        Tell pages apart by their query strings.
    sections : bool or int
        Group pages by the first folder of their paths, or by that many.
    max_pages : int
        Keep at most this many pages.
    min_visitors : int, optional
        Keep pages that at least this many visitors saw. By default 5, or 1% of them if that is more.
    memory_limit : int or str, optional
        Spill to temporary files beyond this size.

    Returns
    -------
    InterestMatrix
        `matrix` has a float32 unit row for each of `users` (in the order of their first request) and a column for
        each of `pages` (most visited first). `dropped_users` saw none of those pages. `accounting` says what became
        of every line and visitor.

    Examples
    --------
    >>> interest = interest_matrix("access.log", sections=True)  # doctest: +SKIP
    >>> segments = FuzzyCMeans().fit_predict(interest.matrix)  # doctest: +SKIP
    """
    options = {name: value for name, value in locals().items() if name not in ("log_paths", "memory_limit")}
    with limited_to(memory_limit):
        dataset = load_logs(log_paths, **options)
    users, dropped = (list(compress(dataset.ids, chosen)) for chosen in (dataset.usable, ~dataset.usable))
    return InterestMatrix(dataset.features, users, dataset.recipe.pages, dropped, dataset.accounting)


def load_logs(
    paths: Paths,
    *,
    recipe: LogRecipe | None = None,
    user_column: str | None = None,
    page_column: str | None = None,
    time_column: str | None = None,
    log_format: str | None = None,
    keep_queries: bool = False,
    sections: bool | int | None = False,
    max_pages: int = 200,
    min_visitors: int | None = None,
) -> Dataset:
    """The visitors who are no robots. The options are those of `interest_matrix`."""
    check_integer("max_pages", max_pages, 1)
    if min_visitors is not None:
        check_integer("min_visitors", min_visitors, 1)
    depth = int(sections) if isinstance(sections, bool) else sections or 0
    check_integer("sections", depth, 0)
    named = NamedColumns(user_column, page_column, time_column)
    if recipe:
        keep_queries, depth = recipe.keep_queries, recipe.sections
        log_format = recipe.log_format if log_format is None else log_format
        named = NamedColumns(
            user_column or recipe.user_column, page_column or recipe.page_column, time_column or recipe.time_column
        )
    with temporary_database() as database:
        reading = read_requests(database, paths, named, None if log_format in _DETECTED else log_format, keep_queries)
        with progress.task("Timing page views"):
            lines = sort_requests(database) | {"broken": reading.broken, "blank_or_comment": reading.ignored}
            if not lines["kept"] and not recipe:
                raise InputError(f"the logs hold no page view by a person. {_describe_lines(lines)}")
            by_site = recipe.by_site if recipe else has_several_sites(database)
            median_dwell = measure_dwell(database, by_site, min(depth, 100)) / 1000
            if not recipe:
                pages = _popular_pages(database, max_pages, min_visitors, reading.notes)
                columns = named.user, named.page, named.time
                recipe = LogRecipe(pages, median_dwell, by_site, keep_queries, *columns, log_format, depth)
                if not keep_queries and routes_by_query(database):
                    reading.notes.append(f"{_ROUTED}; give {option('keep_queries', True)}.")
            ids, usable = _list_visitors(database, recipe.pages)
            matrix = _interest(database, int(usable.sum()), recipe)
        [(robots, pages_seen, pages_kept, rare_views)] = database.connection.execute("""
            SELECT (SELECT count(*) FROM visitors WHERE robot), (SELECT count(*) FROM pages),
                (SELECT count(*) FROM chosen),
                (SELECT coalesce(sum(views), 0) FROM stays ANTI JOIN chosen USING (slot))""").fetchall()
    accounting = {
        "lines": {"total": sum(lines.values()), **lines},
        "broken_examples": reading.broken_examples,
        "visitors": {"kept": len(matrix), "no_kept_page": len(ids) - len(matrix), "robot": robots},
        "pages": {"seen": pages_seen, "kept": pages_kept, "views_of_other_pages": rare_views},
        "median_dwell_seconds": recipe.median_dwell,
    }
    notes = [*_describe(accounting, "sections" if depth else "pages"), *reading.notes]
    return Dataset("logs", ids, usable, matrix, "euclidean", matrix, recipe.pages, recipe, None, notes, accounting)


def _popular_pages(database: Database, max_pages: int, min_visitors: int | None, notes: list[str]) -> list[str]:
    run = database.connection.execute
    [(visitors,)] = run("SELECT count(DISTINCT visitor) FROM stays").fetchall()
    ranked = run(f"""
        SELECT page, visitors FROM (SELECT slot, count(*) AS visitors FROM stays GROUP BY slot) JOIN pages USING (slot)
        ORDER BY visitors DESC, slot LIMIT {min(max_pages, 2**31)}""").fetchall()
    least = min_visitors or max(5, math.ceil(visitors / 100))
    if (most := ranked[0][1]) < least:
        if min_visitors:
            raise InputError(f"{parameter('min_visitors')} is {least:,}, but the most visited page has {most:,}")
        notes.append(f"No page has {least:,} visitors, so rarer pages were kept.")
        least = min(2, most)
    return [page for page, count in ranked if count >= least]


def _list_visitors(database: Database, pages: list[str]) -> tuple[Sequence[str], np.ndarray]:
    """Every person's id, and whether they saw one of `pages`. Makes the tables `chosen` and `people`."""
    database.connection.register("columns", pa.table({"page": pages, "position": np.arange(len(pages))}))
    database.connection.execute("""
        CREATE TABLE chosen AS SELECT slot, position FROM columns JOIN pages USING (page);
        CREATE TABLE people AS
        SELECT visitor, id, usable, row_number() OVER (PARTITION BY usable ORDER BY first_time, id) - 1 AS row
        FROM (SELECT *, visitor IN (SELECT visitor FROM stays JOIN chosen USING (slot)) AS usable FROM visitors)
        WHERE NOT robot ORDER BY first_time, id""")
    ids, usable = TextSpool(["id"]), [np.empty(0, bool)]
    for batch in database.batches("SELECT id, usable FROM people", 100_000):
        ids.append([batch[0]])
        usable.append(batch[1].to_numpy(zero_copy_only=False))
    return listed_if_few(ids.finish()["id"]), np.concatenate(usable)


def _interest(database: Database, rows: int, recipe: LogRecipe) -> np.ndarray:
    """The last page of a visit has no known dwell, and gets the median."""
    database.connection.execute("""
        CREATE TABLE entries AS SELECT row, position, dwell, views - timed AS untimed
        FROM stays JOIN chosen USING (slot) JOIN people USING (visitor) ORDER BY row""")
    matrix = Spool((rows, len(recipe.pages)), np.float32)
    step = _BLOCK_CELLS // len(recipe.pages) + 1
    for start in range(0, rows, step):
        cells = database.connection.sql(f"FROM entries WHERE row >= {start} AND row < {start + step}").to_arrow_table()
        row, position, dwell, untimed = (column.to_numpy() for column in cells.columns)
        block = np.zeros((min(step, rows - start), len(recipe.pages)), np.float32)
        block[row - start, position] = np.log1p(dwell / (1000 * recipe.median_dwell) + untimed)
        matrix.append(block / np.linalg.norm(block, axis=1, keepdims=True))
    return matrix.finish()


def _describe_lines(lines: dict[str, int]) -> str:
    counts = [f"{lines[kind]:,} {words}" for kind, words in _LINE_KINDS.items() if lines[kind]]
    return f"Read {sum(lines[kind] for kind in _LINE_KINDS):,} lines: {', '.join(counts)}."


def _describe(accounting: dict[str, Any], unit: str) -> list[str]:
    visitors, pages = accounting["visitors"], accounting["pages"]
    notes = [_describe_lines(accounting["lines"])]
    for example in accounting["broken_examples"][:3]:
        place = f"line {example['line']}" if "line" in example else f"row {example['row']}"
        notes.append(f"Broken: {example['file']}, {place} ({example['problem']}): {example['text']!r:.100}")
    notes.append(f"Kept {pages['kept']:,} of {pages['seen']:,} {unit}.")
    if visitors["no_kept_page"]:
        notes.append(f"Visitors who saw none of those get the label -1: {visitors['no_kept_page']:,}.")
    if visitors["robot"]:
        notes.append(f"Robots left out: {visitors['robot']:,}.")
    return notes
