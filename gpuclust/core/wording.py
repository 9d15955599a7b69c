"""Pieces of messages."""

from collections.abc import Iterable


def format_names(names: Iterable[str], limit: int = 8) -> str:
    """The first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(repr(name[:60]) for name in listed[:limit]) + more
