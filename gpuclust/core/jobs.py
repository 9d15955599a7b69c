"""Jobs on parts of the rows, run in this process or where the rows are.

A method describes its work on large input once, as jobs. `gpuclust.core.distributed` supplies workers that run them
on a Dask cluster.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import Backend, is_on_device, select_backend
from gpuclust.backends.dispatch import CUDA

_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Part:
    """Some rows of a source: a slice with both ends given, or ascending row numbers on the host."""

    source: Any
    selection: slice | np.ndarray

    def read(self) -> Any:
        """The rows as an array or CSR matrix, on the side where the source is."""
        source, selection = self.source, self.selection
        if is_on_device(source):
            return source[selection if isinstance(selection, slice) else CUDA.arrays.asarray(selection)]
        if isinstance(source, np.ndarray) or sparse.issparse(source):
            return source[selection]
        if isinstance(selection, slice) or isinstance(source, RemoteRows):
            return np.asarray(source[selection])
        # A row source need only give stretches of rows.
        stretches = selection // max(1, _VALUES_AT_ONCE // source.shape[1])
        pieces = np.split(selection, np.flatnonzero(np.diff(stretches)) + 1)
        return np.concatenate([np.asarray(source[int(p[0]) : int(p[-1]) + 1])[p - p[0]] for p in pieces])


class Job:
    """The call function(*arguments, backend), in which each `Part` is replaced by its rows."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


@dataclass(frozen=True)
class Workers:
    """This process alone. Results of other kinds of workers arrive on the host, so callers asarray them."""

    backend: Backend  # for the arrays that this process holds

    @property
    def backend_name(self) -> str:
        """Of the backend that jobs run on."""
        return self.backend.name

    @property
    def slots(self) -> int:
        """How many jobs can run elsewhere at once."""
        return 0

    def available_bytes(self) -> int:
        """The memory that one job may take."""
        return self.backend.arrays.available_bytes()

    def run(self, jobs: Iterable[Job]) -> Iterator[Any]:
        """Each job's result, in order."""
        for job in jobs:
            arguments = (value.read() if isinstance(value, Part) else value for value in job.arguments)
            yield job.function(*arguments, self.backend)


class RemoteRows(ABC):
    """A matrix that a cluster holds in chunks of rows. Indexing it as a `Part` does fetches those rows."""

    shape: tuple[int, int]
    dtype: np.dtype
    chunks: list[slice]  # none is empty

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __getitem__(self, selection: slice | np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def workers(self, backend: str, cpu_seconds: float) -> Workers:
        """The cluster's workers, on the backend that `select_backend` picks there."""

    @abstractmethod
    def pieces(self, selection: slice | np.ndarray) -> list[Any]:
        """The cluster's handles on the selected rows of each chunk."""


def choose_workers(backend: str, cpu_seconds: float, matrix: Any, *others: Any) -> Workers:
    """The cluster that holds any of the matrices, else this process. Output follows `matrix`."""
    for source in (matrix, *others):
        if isinstance(source, RemoteRows):
            return source.workers(backend, cpu_seconds)
    return Workers(select_backend(backend, cpu_seconds=cpu_seconds, on_device=is_on_device(matrix)))


def batches(source: Any, bytes_per_row: int, workers: Workers, most_bytes: int = 1 << 30) -> list[slice]:
    """Stretches of all the rows, each small enough for a job and within one of a cluster's chunks."""
    step = max(64, min(workers.available_bytes() // 4, most_bytes) // bytes_per_row)
    chunks = source.chunks if isinstance(source, RemoteRows) else [slice(0, source.shape[0])]
    return [
        slice(first, min(first + step, chunk.stop))
        for chunk in chunks
        for first in range(chunk.start, chunk.stop, step)
    ]
