"""Who may read a result: nobody who cannot read its input, or the result that it replaces."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


@dataclass(frozen=True)
class Audience:
    """Who, besides the owner, may read: everybody, or else the members of one group, or else nobody."""

    everybody: bool = True
    group: int | None = None

    def __and__(self, other: "Audience") -> "Audience":
        if self.everybody or other.everybody:
            return other if self.everybody else self
        return self if self == other else NOBODY

    def restrict(self, path: Path) -> None:
        """Take away every permission on `path` of those outside this audience."""
        if not self.everybody:
            status = path.stat()
            barred = _OTHERS if status.st_gid == self.group else _OTHERS | _GROUP
            with suppress(PermissionError):  # FAT and some network drives have no modes to set
                path.chmod(stat.S_IMODE(status.st_mode) & ~barred)


NOBODY = Audience(everybody=False)


def audience_of(status: os.stat_result) -> Audience:
    """Those who may read this file, or enter this folder."""
    group, others = (stat.S_IXGRP, stat.S_IXOTH) if stat.S_ISDIR(status.st_mode) else (stat.S_IRGRP, stat.S_IROTH)
    if not status.st_mode & group:
        return NOBODY
    return Audience() if status.st_mode & others else Audience(False, status.st_gid)


def audience_of_inputs(inputs: Iterable[str | Path], result: Path) -> Audience:
    """Those who can read every input. A closed folder counts too, unless it also encloses `result`."""
    audience = Audience()
    for given in inputs:
        if str(given) == "-":
            return NOBODY  # nothing says where standard input came from
        for path in _guards(Path(given).resolve(), result):
            with suppress(OSError):  # the reader reports it
                if (audience := audience & audience_of(path.stat())) == NOBODY:
                    return NOBODY
    return audience


def _guards(path: Path, result: Path) -> Iterator[Path]:
    yield from (place for place in (path, *path.parents) if place not in result.parents)
    for folder, folders, files in os.walk(path):
        yield from (Path(folder, name) for name in (*folders, *files))
