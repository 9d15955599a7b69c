"""A Dask array as rows that stay on the cluster."""

from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client, Future

from gpuclust.backends import to_host
from gpuclust.backends.dispatch import CUDA
from gpuclust.core.distributed.workers import cluster_errors, result_of, survey
from gpuclust.core.jobs import Part, RemoteRows, Workers
from gpuclust.errors import InputError

_SHARE_OF_A_GPU_FOR_CHUNKS = 0.25


class DaskRows(RemoteRows):
    """Chunks are computed once and kept by the workers. Dask computes a lost one again."""

    def __init__(self, array: Any, client: Client) -> None:
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(f"X must be a 2-D array of real numbers, not {array.dtype} {array.shape}")
        self._client = client
        with cluster_errors():
            futures = client.compute(list(array.rechunk({1: -1}).to_delayed().ravel()))
            lengths = array.chunks[0]
            if np.isnan(lengths).any():  # as after a filter, or from a data frame
                lengths = list(map(result_of, client.map(len, futures)))
        self._futures = [future for future, length in zip(futures, lengths, strict=True) if length]
        starts = np.cumsum([0, *filter(None, lengths)])
        self.chunks = [slice(int(first), int(stop)) for first, stop in pairwise(starts)]
        self.shape, self.dtype = (int(starts[-1]), array.shape[1]), array.dtype

    def __getitem__(self, selection: slice | np.ndarray) -> np.ndarray:
        with cluster_errors():
            pieces = self._client.map(to_host, self.pieces(selection), pure=False)
        return np.concatenate(list(map(result_of, pieces)))

    def workers(self, backend: str, cpu_seconds: float) -> Workers:
        workers = survey(self._client, backend, cpu_seconds)
        size = self.shape[0] * self.shape[1] * self.dtype.itemsize
        if (
            workers.backend_name == "cuda"
            and size < _SHARE_OF_A_GPU_FOR_CHUNKS * workers.available_bytes() * workers.slots
        ):
            self._futures = self._client.map(_to_device, self._futures)  # or every pass would upload them again
        return workers

    def pieces(self, selection: slice | np.ndarray) -> list[Future]:
        """The selected rows of each chunk, cut out where the chunk is so that nothing else travels."""
        pieces = []
        for future, chunk in zip(self._futures, self.chunks, strict=True):
            picked: slice | np.ndarray
            if isinstance(selection, slice):
                first, stop, _ = selection.indices(len(self))
                picked = slice(max(first, chunk.start) - chunk.start, min(stop, chunk.stop) - chunk.start)
                count = picked.stop - picked.start
            else:
                picked = selection[slice(*np.searchsorted(selection, [chunk.start, chunk.stop]))] - chunk.start
                count = len(picked)
            if count == chunk.stop - chunk.start:
                pieces.append(future)
            elif count > 0:
                pieces.append(self._client.submit(_pick, future, picked, pure=False))
        return pieces


def _pick(chunk: Any, picked: slice | np.ndarray) -> Any:
    return Part(chunk, picked).read()


def _to_device(chunk: Any) -> Any:
    return CUDA.arrays.asarray(chunk)
