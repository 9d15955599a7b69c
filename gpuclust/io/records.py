"""JSON Lines one line at a time, for readers that skip a broken line instead of refusing the file."""

import json
from contextlib import suppress
from typing import Any

PARQUET, WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how such files start
BINARY_TABLES = (PARQUET, *WORKBOOKS)


def json_object(line: str) -> dict[str, Any] | None:
    """The object on this line, if it is one. Numbers keep their spelling."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line, parse_int=str, parse_float=str, strict=False), dict):
            return record
    return None
