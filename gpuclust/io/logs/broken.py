"""Broken lines, shown without who asked for what.

Nothing says which part of a broken line is an address, a user or a password, so only known harmless parts are kept.
"""

import re
from collections.abc import Sequence

METHODS = ("GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "PATCH", "CONNECT", "TRACE", "PROPFIND")

_SHOWN = 200  # characters
_PIECE = re.compile(
    rf"""(?x)(?P<harmless>
        \[\d\d?/\w{{3}}/\d{{4}}[:.\d]{{0,13}}(?:\ [+-]\d{{0,4}})?(?:\]|$)
        | (?: -(?![^\s"]) | \d{{4}}-\d\d-\d\d(?![^\sT"])(?:[T\ ][\d:.]{{5,18}}Z?)? | "(?:{"|".join(METHODS)})(?=\ )
            | HTTP/[\d.]{{0,3}}(?:"\ \d{{1,3}}\b)? )(?![^\s",])
        | [\s"]
    ) | (?:\\.|[^\s"])+"""
)
_COLUMN_NAME = re.compile(r"[@$]?[^\W\d][\w .()$\[\]-]{0,59}")


def outline(line: str) -> str:
    """The line's quotes, time, method, protocol and status, with an ellipsis for all else."""
    shown = _PIECE.sub(lambda piece: piece["harmless"] or "…", line.strip()[: 20 * _SHOWN])
    return re.sub(r'…(?:[\s"]*…){3,}', "…", shown)[:_SHOWN]


def why_broken(line: str, has_visitor: bool, has_time: bool, has_request: bool) -> str:
    if re.sub(r"\\.", "", line).count('"') % 2:
        return "it is cut off, or a quote is not closed"
    parts = {"visitor": has_visitor, "time": has_time, "request": has_request}
    return f"no {' or '.join(part for part, found in parts.items() if not found)} can be read"


def is_header(names: Sequence[str]) -> bool:
    """Whether these may be shown. The first line of a log in an unknown format is taken for names too."""
    return len(names) > 1 and all(_COLUMN_NAME.fullmatch(name) for name in names)
