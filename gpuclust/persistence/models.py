"""Model files: a zip archive of one JSON document and its arrays. Loading one runs none of its contents."""

import json
import math
import os
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from gpuclust import __version__
from gpuclust.backends import CPU
from gpuclust.core.estimator import open_matrix
from gpuclust.core.jobs import Part, Workers, batches
from gpuclust.errors import InputError, TooLargeError
from gpuclust.persistence.kinds import kind_of
from gpuclust.persistence.output import MODEL, check_one_result, whole_file
from gpuclust.persistence.values import FORMAT_VERSION, decode, encode

_MANIFEST = "gpuclust-model.json"
_NAME_OFFSET = 30  # of the first member's name in a zip file
_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError),
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, DocumentVectorizer or Pipeline. Only an earlier model file is replaced."""
    path = Path(path)
    kind_of(model)
    if isinstance(model, BaseEstimator):
        try:
            check_is_fitted(model)
        except NotFittedError as error:
            raise InputError(f"this {type(model).__name__} is not fitted, so there is nothing to save") from error
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _starts_like_a_model(path))):
        raise InputError(f"{path} exists and is not a gpuclust model file; it is left as it is")
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray) -> str:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return name

    manifest = {"format_version": FORMAT_VERSION, "gpuclust_version": __version__, "model": encode(model, store)}
    # ZipInfo's fixed date gives the same model the same bytes.
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_array(file: IO[bytes], array: Any) -> None:
    if isinstance(array, np.ndarray):
        npy.write_array(file, array, version=(2, 0), allow_pickle=False)
        return
    rows = open_matrix(array)  # training rows in a file or on a cluster, which pass through in batches
    npy.write_array_header_2_0(file, {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape})
    for span in batches(rows, rows.shape[1] * rows.dtype.itemsize, Workers(CPU), most_bytes=1 << 26):
        file.write(np.ascontiguousarray(Part(rows, span).read(), rows.dtype).data)


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file written by `save`, or in the result folder of a command."""
    path = Path(path)
    if path.is_dir():
        if not (path / MODEL).exists():
            raise InputError(f"{path} holds no {MODEL}; give the -o folder of a table, logs or docs run")
        check_one_result(path)
        path /= MODEL
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with file:
        try:
            if zipfile.is_zipfile(file) and _MANIFEST in (archive := zipfile.ZipFile(file)).namelist():
                return _read(archive, path)
        except (InputError, TooLargeError):
            raise
        except _SIGNS_OF_DAMAGE as error:
            raise InputError(f"{path} is a damaged model file: {error}") from error
    if _starts_like_a_model(path):
        raise InputError(f"{path} is a model file that is cut off or damaged; copy it again")
    raise InputError(f"{path} is not a gpuclust model file")


def _starts_like_a_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(_NAME_OFFSET + len(_MANIFEST))[_NAME_OFFSET:] == _MANIFEST.encode()


def _read(archive: zipfile.ZipFile, path: Path) -> Any:
    CPU.require(sum(member.file_size for member in archive.infolist()), f"loading {path}")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format version {manifest['format_version']}, from a newer gpuclust; "
            f"this one reads up to version {FORMAT_VERSION}, so upgrade it"
        )

    @cache
    def fetch(name: str) -> np.ndarray:
        with archive.open(name) as member:
            # NumPy would set aside whatever the header asks for.
            npy.read_magic(member)
            shape, _, dtype = npy.read_array_header_2_0(member)
            if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
                raise ValueError(f"{name} is not as long as its header says")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    model = decode(manifest["model"], fetch, manifest["format_version"])
    if "object" not in manifest["model"]:
        raise ValueError("it holds no model")
    return model
