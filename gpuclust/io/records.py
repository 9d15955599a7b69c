"""JSON Lines one line at a time, for readers that skip a broken line instead of refusing the file."""

import json
from contextlib import suppress
from typing import Any

PARQUET, WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how such files start
BINARY_TABLES = (PARQUET, *WORKBOOKS)
REMARKS = ("#", "//", "```")  # how the lines start that people put around JSON
MAX_NESTING = 10  # levels of keys; what lies deeper stays one value
MAX_INNER_KEYS = 2_000  # an object with more is keyed by data, not by names, and stays one value too

KeyPath = tuple[str, ...]


def json_object(line: str) -> dict[str, Any] | None:
    """The object on this line, if it is one. Numbers keep their spelling."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line, parse_int=str, parse_float=str, strict=False), dict):
            return record
    return None


def flatten(record: dict[str, Any], path: KeyPath = ()) -> dict[KeyPath, Any]:
    """Each value by its path of keys. A list of one object is entered by the key "0"; other lists are values."""
    leaves: dict[KeyPath, Any] = {}
    for key, value in record.items():
        is_wrapper = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
        inner = {"0": value[0]} if is_wrapper else value
        if isinstance(inner, dict) and len(path) + 1 < MAX_NESTING and len(inner) <= MAX_INNER_KEYS:
            leaves |= flatten(inner, (*path, key))
        else:
            leaves[*path, key] = value
    return leaves
