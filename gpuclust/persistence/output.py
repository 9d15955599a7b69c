"""Results appear whole or not at all, and replace only what gpuclust wrote.

A result folder's summary.json lists the checksum of each other file. That is how a later run tells its own
files from a stranger's, or from one that the user has edited since.
"""

import ctypes
import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from operator import and_
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import psutil

from gpuclust.errors import InputError
from gpuclust.persistence.access import Audience, audience_of, audience_of_inputs
from gpuclust.persistence.signals import signals_held

LABELS, SUMMARY, REPORT, MODEL = "labels.csv", "summary.json", "report.html", "model.gpuclust"
CLUSTERS = "clusters.csv"
_PARTIAL = ".gpuclust-partial-"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block finishes."""
    path = path.resolve()
    partial = path.with_name(f".{path.name}{_PARTIAL}{os.getpid()}")
    try:
        with partial.open("wb") as file:
            if path.exists():  # before the first byte
                shutil.copymode(path, partial)
                audience_of(path.stat()).restrict(partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def summary_text(summary: Mapping[str, Any]) -> str:
    return json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


class ResultFolder:
    """The place for a result made of the files `names` and a summary. Refuses a bad place at once."""

    def __init__(self, path: Path, names: Collection[str], inputs: Collection[str | Path] = ()) -> None:
        self._shown = path
        self._path = path.resolve()
        # The model arrives first and the summary last, so in any mix of two results they disagree.
        self._names = [*sorted(names, key=MODEL.__ne__), SUMMARY]
        self._audience = audience_of_inputs(inputs, self._path)
        for given in inputs:
            if Path(given).resolve() == self._path and self._path.is_dir():
                raise InputError(f"the result would become part of the input {given}; give -o another folder")
            if Path(given).resolve() in (self._path / name for name in self._names):
                raise InputError(f"the result would replace the input {given}; give -o another folder")
        self._check()

    @contextmanager
    def replacing(self, summary: dict[str, Any]) -> Iterator[Path]:
        """A folder to write the files in. If the block finishes, they and `summary` become the result."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        beside, inside = (home / self._partial_name(os.getpid()) for home in (self._path.parent, self._path))
        partial = inside if self._path.exists() else beside
        abandoned = [path for path in self._partials() if not _is_in_use(path)]
        shutil.rmtree(partial, ignore_errors=True)  # left by a killed process that had our process id
        try:
            partial.mkdir()
            self._audience.restrict(partial)
            for name in self._names:  # closed while still empty
                (partial / name).touch()
                (self._audience & self._earlier_audience(name)).restrict(partial / name)
            yield partial
            summary["files"] = {name: _checksum(partial / name) for name in self._names[:-1]}
            (partial / SUMMARY).write_text(summary_text(summary), encoding="utf-8", errors="replace")
            for name in self._names:
                with (partial / name).open("r+b") as file:
                    os.fsync(file.fileno())
            self._check()  # the work may have taken hours
            with signals_held():
                self._commit(partial, beside)
            for path in abandoned:
                shutil.rmtree(path, ignore_errors=True)
        except OSError as error:
            raise self._cannot_write(error) from error
        finally:
            for path in (beside, inside):
                shutil.rmtree(path, ignore_errors=True)

    def _earlier_audience(self, name: str) -> Audience:
        """Of the file that `name` replaces; for a new name, of the whole earlier result."""
        earlier = [path for each in self._names if (path := self._path / each).exists()]
        replaced = [path for path in earlier if path.name == name] or earlier
        return reduce(and_, (audience_of(path.stat()) for path in replaced), Audience())

    def _commit(self, partial: Path, beside: Path) -> None:
        if not self._path.exists():
            partial.rename(self._path)
            return
        others = {path.name for path in self._path.iterdir() if _PARTIAL not in path.name} - {*self._names}
        if not others and self._path != Path.cwd():
            try:
                shutil.copystat(self._path, partial)
                audience_of(self._path.stat()).restrict(partial)  # its group may be another
                partial = partial.rename(beside)
                _exchange(partial, self._path)
                return
            except OSError:  # a mount point, a read-only parent, or a system that cannot swap folders
                pass
        for name in self._names:
            (partial / name).replace(self._path / name)

    def _check(self) -> None:
        nearest = next(path for path in (self._path, *self._path.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot write the result to {self._shown}: {nearest} is not a folder")
        try:
            TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise self._cannot_write(error) from error
        listed = _listed_files(self._path)
        if listed is not None and any((self._path / name).exists() for name in listed.keys() - self._names):
            raise InputError(f"{self._shown} holds a run and its model; give -o another folder")
        # A run that was killed while moving its files in has left the list of them in its partial folder.
        lists = [listed, *map(_listed_files, self._partials())]
        for name in self._names:
            if not os.path.lexists(path := self._path / name):
                continue
            if path.is_file() and not path.is_symlink():
                checksums = {str(files.get(name)) for files in lists if files}
                if listed is not None if name == SUMMARY else checksums and _checksum(path) in checksums:
                    continue
            raise InputError(
                f"{self._shown / name} was not written by gpuclust, or was changed since; "
                "move it, or give -o another folder"
            )

    def _cannot_write(self, error: OSError) -> InputError:
        return InputError(f"cannot write the result to {self._shown}: {error.strerror or error}")

    def _partial_name(self, process: int | str) -> str:
        return f".{self._path.name}{_PARTIAL}{process}"

    def _partials(self) -> list[Path]:
        prefix = self._partial_name("")
        return [
            path
            for home in (self._path.parent, self._path)
            for path in home.glob(f".*{_PARTIAL}*")
            if path.name.removeprefix(prefix).isdecimal()
        ]


def check_one_result(folder: Path) -> None:
    """Refuse a model that is not the one which the folder's summary lists."""
    listed = _listed_files(folder) or {}
    if MODEL in listed and listed[MODEL] != _checksum(folder / MODEL):
        raise InputError(
            f"{folder} mixes two results: its {MODEL} does not match the checksum in {SUMMARY}, as after a run "
            f"that was killed; run that again, or give {folder / MODEL} to use this model all the same"
        )
    if LABELS in listed and (folder / LABELS).is_file() and listed[LABELS] != _checksum(folder / LABELS):
        warnings.warn(
            f"{folder / LABELS} does not match the checksum in {SUMMARY}: it was edited, or is from another run, "
            "whose cluster numbers may differ from this model's",
            stacklevel=3,
        )


def _is_in_use(partial: Path) -> bool:
    return psutil.pid_exists(int(partial.name.rpartition("-")[2]))


def _listed_files(folder: Path) -> dict[str, str] | None:
    """Name and checksum of the files of the result in `folder`; None if gpuclust wrote no summary there."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return dict(summary["files"]) if "gpuclust_version" in summary else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def _exchange(first: Path, second: Path) -> None:
    """Swap two folders in one step, which not even `kill -9` can split. Python has no call for it."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if swap is None or swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE):
        raise OSError("these folders cannot be swapped")
