"""Pieces of messages, and the warnings of a run."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

# Control codes, the marks that reverse the direction of text, and the halves of undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line that a terminal or a browser shows as it is."""
    return _UNPRINTABLE.sub("\ufffd", " ".join(str(text).split()))


def format_names(names: Iterable[str | int], limit: int = 8) -> str:
    """The first few names or numbers, for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(repr(name[:60]) if isinstance(name, str) else str(name) for name in listed[:limit]) + more


@contextmanager
def noted_warnings(show: Callable[..., None]) -> Iterator[list[str]]:
    """Yields the different warnings so far, for the report. Each goes once to `show`, as to `warnings.showwarning`."""
    noted: list[str] = []

    def note(message: Warning | str, *place: Any, **named: Any) -> None:
        if (line := printable(message)) not in noted:
            noted.append(line)
            show(message, *place, **named)

    with warnings.catch_warnings():
        warnings.showwarning = note
        yield noted
