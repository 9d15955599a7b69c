"""Objects inside JSON records and structs inside Parquet rows, as columns such as address.city."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from gpuclust.errors import InputError
from gpuclust.io.database import Database, literal
from gpuclust.io.records import MAX_INNER_KEYS, MAX_NESTING, KeyPath, flatten, json_object
from gpuclust.preprocessing.names import check_width

_SAMPLE_RECORDS = 2_000
_SAMPLE_CHARACTERS = 4_000_000


def struct_columns(path: KeyPath, sql: str, kind: Any) -> Iterator[tuple[KeyPath, str, str]]:
    """The path, SQL and type of each column inside the one that `sql` gives, whose DuckDB type is `kind`."""
    if kind.id != "struct" or len(path) == MAX_NESTING:
        yield path, sql, str(kind)
        return
    for position, (key, inner) in enumerate(kind.children, 1):
        yield from struct_columns((*path, key), f"struct_extract_at({sql}, {position})", inner)


def pointers(paths: list[KeyPath]) -> str:
    """`paths` as an SQL list of JSON pointers."""
    written = ("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path) for path in paths)
    return f"[{', '.join(map(literal, written))}]"


def unwrapped(database: Database, source: str, paths: list[KeyPath], label: str) -> tuple[str, str] | None:
    """The key and SQL of the rows, if the one record in `source` only wraps them: {"data": [{...}, {...}]}."""
    query = f"SELECT json_type(json, {pointers([(*path, '1') for path in paths])}), json_keys(json, {pointers(paths)})"
    [(second_items, keys)] = database.connection.execute(f"{query} FROM {source}").fetchall()
    if keys[0] and len(keys[0]) > 3 and len(keys) > 1 and all(other == keys[0] for other in keys):
        raise InputError(f"{label} holds an object for each column; save one for each row (pandas: orient='records')")
    lists = [
        path for path, kind, inner in zip(paths, second_items, keys, strict=True) if kind == "OBJECT" and not inner
    ]
    if len(lists) != 1:
        return None
    return lists[0][0], f"(SELECT unnest(json_extract(json, {pointers(lists)})[1]::JSON[]) AS json FROM {source})"


def key_paths(database: Database, source: str, label: str) -> tuple[list[KeyPath], int]:
    """The path of each column, and the number of records. A sample shows the objects, and all records their keys."""
    inside = _objects(database, source)
    parents, rows = list(inside), 0
    columns = ", ".join(f"keys[{place + 1}]" for place in range(len(parents)))
    query = f"SELECT {columns} FROM (SELECT json_keys(json, {pointers(parents)}) AS keys FROM {source})"
    for batch in database.batches(query, 10_000):
        rows += batch.num_rows
        for (parent, keys), column in zip(inside.items(), batch.columns, strict=True):
            if len(keys) <= MAX_INNER_KEYS or not parent:
                keys.update(dict.fromkeys(column.flatten().unique().to_pylist()))
        check_width(len(inside[()]), label)

    def below(parent: KeyPath) -> Iterator[KeyPath]:
        for path in ((*parent, key) for key in inside[parent]):
            yield from below(path) if 0 < len(inside.get(path, ())) <= MAX_INNER_KEYS else [path]

    return list(below(())), rows


def _objects(database: Database, source: str) -> dict[KeyPath, dict[str, None]]:
    """The paths that lead to an object in most of the first records, each with its keys there."""
    votes: Counter[KeyPath] = Counter()
    keys: dict[KeyPath, dict[str, None]] = {(): {}}
    lines = database.connection.execute(f"SELECT json::VARCHAR FROM {source} LIMIT {_SAMPLE_RECORDS}")
    characters = 0
    while characters < _SAMPLE_CHARACTERS and (line := lines.fetchone()):
        characters += len(line[0] or "")
        leaves = flatten(json_object(line[0] or "") or {})
        steps = dict.fromkeys(path[:depth] for path in leaves for depth in range(1, len(path) + 1))
        votes.update({step[:-1] for step in steps})
        for step in steps:
            keys.setdefault(step[:-1], {})[step[-1]] = None
        for path, value in leaves.items():  # one list of several objects shows that the others are no wrappers
            votes[path] -= _SAMPLE_RECORDS if isinstance(value, list) and value else value is not None
    opened: dict[KeyPath, dict[str, None]] = {}
    for path, inner in keys.items():
        if not path or (path[:-1] in opened and votes[path] > 0 and len(inner) <= MAX_INNER_KEYS):
            opened[path] = inner
    return opened
