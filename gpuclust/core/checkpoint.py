"""The state of a long fit on disk, so that a killed job resumes where it stopped."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

from gpuclust import __version__
from gpuclust.backends import Backend, to_host
from gpuclust.core.jobs import Job, Part, RemoteRows
from gpuclust.errors import InputError, parameter

_HASHED_BYTES_AT_ONCE = 1 << 24


class Checkpoint:
    """Named groups of arrays, each replaced whole. Without a folder it keeps nothing and costs nothing."""

    def __init__(self, folder: Path | None = None, fingerprint: str = "") -> None:
        self._folder = folder
        self._fingerprint = fingerprint

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None, settings: Mapping[str, Any], *inputs: Any) -> "Checkpoint":
        """The checkpoint of the job with these settings and input matrices. Another job's is refused."""
        if folder is None:
            return cls()
        if not isinstance(folder, str | os.PathLike) or not folder or Path(folder).is_file():
            raise InputError(f"{parameter('checkpoint')} must be the path of a folder, not {str(folder)!r}")
        digest = hashlib.sha256(repr((__version__, sorted(settings.items()))).encode())
        for matrix in inputs:
            _hash_matrix(digest, matrix)
        checkpoint = cls(Path(folder), digest.hexdigest())
        Path(folder).mkdir(0o700, parents=True, exist_ok=True)
        if checkpoint.load("job") is None:
            checkpoint.save("job")
        return checkpoint

    def load(self, stage: str) -> dict[str, np.ndarray] | None:
        """The host arrays last saved under `stage`, if any."""
        if self._folder is None or not (path := self._path(stage)).exists():
            return None
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file))
        except (BadZipFile, EOFError, ValueError) as error:
            raise InputError(f"{path} is damaged; delete it, and its work is done again") from error
        if str(arrays.pop("fingerprint", None)) != self._fingerprint:
            raise InputError(f"the checkpoint in {self._folder} is from other input or settings; use a new folder")
        return arrays

    def save(self, stage: str, **arrays: Any) -> None:
        if self._folder is None:
            return
        partial = self._path(stage).with_suffix(".partial")
        contents: dict[str, Any] = {name: to_host(array) for name, array in arrays.items()}
        partial.unlink(missing_ok=True)
        partial.touch(0o600)  # it may hold rows
        with partial.open("wb") as file:
            np.savez(file, fingerprint=self._fingerprint, **contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path(stage))

    def _path(self, stage: str) -> Path:
        assert self._folder is not None
        return self._folder / f"gpuclust-{stage}.npz"


NO_CHECKPOINT = Checkpoint()


def _hash_matrix(digest: Any, matrix: Any) -> None:
    digest.update(repr((matrix.shape, str(matrix.dtype))).encode())
    if isinstance(matrix, RemoteRows):
        for chunk_digest in matrix.workers("cpu", 0).run(Job(_digest_of, Part(matrix, span)) for span in matrix.chunks):
            digest.update(chunk_digest)
        return
    for array in (matrix.data, matrix.indices, matrix.indptr) if sparse.issparse(matrix) else (matrix,):
        step = max(1, _HASHED_BYTES_AT_ONCE // (8 * int(np.prod(array.shape[1:]))))
        for start in range(0, array.shape[0], step):
            digest.update(np.ascontiguousarray(to_host(array[start : start + step])))


def _digest_of(chunk: Any, backend: Backend) -> bytes:
    digest = hashlib.sha256()
    _hash_matrix(digest, chunk)
    return digest.digest()
