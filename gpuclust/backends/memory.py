"""The memory limit in force, and sizes in words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral

from gpuclust.errors import InputError, parameter

_limit: ContextVar[int | None] = ContextVar("memory_limit", default=None)
_PREFIXES = "KMGT"


def parse_size(size: int | str) -> int:
    """Bytes in 1000000, "500MB" or "2 GiB"."""
    count = int(size) if isinstance(size, Integral) else 0
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I?))?B?", str(size).strip().upper()):
        number, prefix, binary = match.groups()
        count = int(float(number) * (1024 if binary else 1000) ** (_PREFIXES.index(prefix) + 1 if prefix else 0))
    if count < 1:
        raise InputError(f"{parameter('memory_limit')} must be a number of bytes or a size such as '2GB', not {size!r}")
    return count


def format_size(count: float) -> str:
    unit = "bytes"
    for prefix in _PREFIXES:
        if count >= 1000:
            count, unit = count / 1000, f"{prefix}B"
    return f"{count:,.1f} {unit}".replace(".0 ", " ")


@contextmanager
def limited_to(size: int | str | None) -> Iterator[None]:
    """Hold work inside the block to `size`. None keeps the limit in force."""
    token = _limit.set(_limit.get() if size is None else parse_size(size))
    try:
        yield
    finally:
        _limit.reset(token)


def limit_in_force() -> int | None:
    return _limit.get()


def capped(free_bytes: int) -> int:
    """The smaller of the free memory and the limit in force."""
    return min(free_bytes, _limit.get() or free_bytes)
