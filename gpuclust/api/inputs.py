"""What kind of input a Python caller has given."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

_LOG_NAME = re.compile(r"[._-]log(?:$|[._-]\d|\.gz$)", re.IGNORECASE)
_DOCUMENT_SUFFIXES = {".html", ".htm", ".md", ".docx", ".pdf"}


def frame_library(data: Any) -> str:
    """The package that `data`'s type, or one that it derives from, belongs to: "pandas", "polars", or ""."""
    packages = {cls.__module__.partition(".")[0] for cls in type(data).__mro__}
    return min(packages & {"pandas", "polars"}, default="")


def paths_in(data: Any) -> list[Path]:
    """The files that `data` names; none if it is the data itself."""
    if isinstance(data, str | os.PathLike):
        return [Path(data)]
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        from gpuclust.io.documents.load import is_texts  # late: a table needs none of the text libraries

        return [] if is_texts(data) else list(map(Path, data))
    return []


def kind_of_input(data: Any, paths: Sequence[Path]) -> str:
    """The reader that suits `data`. A file that could be any of them is a table."""
    if not paths:
        is_flat = isinstance(data, list | tuple) or np.ndim(data[:1] if frame_library(data) else data) == 1
        return "docs" if is_flat and any(isinstance(item, str) for item in data[:1000]) else "table"
    first = paths[0]
    if first.is_dir():
        return "table" if any(first.rglob("*.parquet")) else "docs"
    return "logs" if _LOG_NAME.search(first.name) else "docs" if first.suffix.lower() in _DOCUMENT_SUFFIXES else "table"
