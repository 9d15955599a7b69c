"""Objects inside JSON records and structs inside Parquet rows, as columns such as address.city."""

from collections.abc import Iterator
from typing import Any

from gpuclust.errors import InputError
from gpuclust.io.database import Database, literal

KeyPath = tuple[str, ...]

MAX_NESTING = 10  # levels of keys; what lies deeper stays one cell of text
MAX_INNER_KEYS = 2_000  # an object with more is keyed by data, not by names, and stays one cell too
_SAMPLE_RECORDS = 2_000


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


def flattened(database: Database, source: str, paths: list[KeyPath]) -> list[KeyPath]:
    """`paths`, with each that leads to objects replaced by the paths inside them."""
    for depth in range(1, MAX_NESTING):
        parents = _holding_objects(database, source, [path for path in paths if len(path) == depth])
        if not parents:
            break
        inside = _inner_paths(database, source, parents)
        paths = [inner for path in paths for inner in inside.get(path, [path])]
    return paths


def _holding_objects(database: Database, source: str, paths: list[KeyPath]) -> list[KeyPath]:
    if not paths:
        return []
    query = (
        f"SELECT place FROM (SELECT unnest(kinds) AS kind, unnest(range(len(kinds))) AS place "
        f"FROM (SELECT json_type(json, {pointers(paths)}) AS kinds FROM {source} LIMIT {_SAMPLE_RECORDS})) "
        "WHERE kind != 'NULL' GROUP BY place HAVING avg((kind = 'OBJECT')::INTEGER) > 0.5 ORDER BY place"
    )
    return [paths[place] for (place,) in database.connection.execute(query).fetchall()]


def _inner_paths(database: Database, source: str, parents: list[KeyPath]) -> dict[KeyPath, list[KeyPath]]:
    found: dict[KeyPath, dict[str, None]] = {parent: {} for parent in parents}
    columns = ", ".join(f"keys[{place + 1}]" for place in range(len(parents)))
    query = f"SELECT {columns} FROM (SELECT json_keys(json, {pointers(parents)}) AS keys FROM {source})"
    for batch in database.batches(query, 10_000):
        for keys, column in zip(found.values(), batch.columns, strict=True):
            if len(keys) <= MAX_INNER_KEYS:
                keys.update(dict.fromkeys(column.flatten().unique().to_pylist()))
    return {path: [(*path, key) for key in keys] for path, keys in found.items() if 0 < len(keys) <= MAX_INNER_KEYS}
