"""The cluster of a command: connecting to a scheduler or starting local workers, and handing over the rows."""

import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle
from mmap import mmap
from multiprocessing import resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
import dask.array
import numpy as np
from distributed import Client, Nanny, Scheduler, SpecCluster
from distributed.utils import silence_logging_cmgr

from gpuclust.backends.dispatch import visible_gpus
from gpuclust.core.distributed.workers import large_arguments
from gpuclust.errors import BackendError

_CONNECT_SECONDS = 5
_CHUNK_BYTES = 1 << 27
_CHUNKS_PER_THREAD = 4
# Dask would otherwise serve status pages on every interface, even with the dashboard off.
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
# By default Dask makes malloc return memory at once, so that every temporary array has to be mapped afresh.
_KEEP_FREED_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


@contextmanager
def connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BackendError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with silence_logging_cmgr(logging.CRITICAL), client:  # Dask logs a traceback beside each error that it raises
        yield client


@contextmanager
def local_cluster(count: int) -> Iterator[Client]:
    """`count` single-thread worker processes, on loopback only. Any GPUs are dealt out among them."""
    with ExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory(prefix="gpuclust-"))
        stack.enter_context(dask.config.set(_KEEP_FREED_MEMORY, temporary_directory=scratch))
        # Dask's own limit would count the pages of a memory-mapped file, and pause the workers.
        options = _LOOPBACK | {
            "nthreads": 1,
            "memory_limit": 0,
            "silence_logs": logging.CRITICAL,
        }
        environments = cycle([{"CUDA_VISIBLE_DEVICES": gpu} for gpu in visible_gpus()] or [{}])
        workers = {n: {"cls": Nanny, "options": options | {"env": next(environments)}} for n in range(count)}
        scheduler = {"cls": Scheduler, "options": _LOOPBACK}
        # A cluster that is half started cannot be closed, so an interrupt waits for this thread.
        with ThreadPoolExecutor(1, initializer=_leave_interrupts_to_the_main_thread) as starter:
            cluster = starter.submit(
                lambda: stack.enter_context(SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL))
            ).result()
        yield stack.enter_context(Client(cluster))


def _leave_interrupts_to_the_main_thread() -> None:
    """Ctrl-C reaches every process of the terminal. Workers started from this thread inherit its deafness."""
    if os.name == "posix":
        resource_tracker.ensure_running()  # starting it later would lift the block
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


@contextmanager
def spread(rows: np.ndarray, client: Client) -> Iterator[Any]:
    """Host rows as a Dask array whose chunks can be made again if a worker dies.

    Workers that see this machine's files map the rows from one. Otherwise the scheduler keeps a copy.
    """
    wanted = _CHUNKS_PER_THREAD * max(1, sum(client.nthreads().values()))
    step = max(1, min(-(-len(rows) // wanted), _CHUNK_BYTES // rows[0].nbytes))
    with TemporaryDirectory(prefix="gpuclust-") as scratch:
        path, offset = _file_of(rows) or (os.path.join(scratch, "rows"), 0)
        if is_a_copy := not os.path.exists(path):
            Path(path).touch()
        is_shared = set(client.run(_identity_of, path).values()) == {_identity_of(path)}
        chunks = []
        for first in range(0, len(rows), step):
            chunk = np.ascontiguousarray(rows[first : first + step])
            if is_shared:
                if is_a_copy:
                    with open(path, "ab") as file:
                        file.write(chunk.data)
                task = dask.delayed(_mapped)(path, rows.dtype, offset + first * chunk[0].nbytes, chunk.shape)
            else:
                with large_arguments():
                    task = client.submit(np.asarray, chunk, pure=False)
            chunks.append(dask.array.from_delayed(task, chunk.shape, rows.dtype))
        yield dask.array.concatenate(chunks)


def _file_of(rows: np.ndarray) -> tuple[str, int] | None:
    """The file that the rows map, and where they start in it. A view keeps both, but they are not its own."""
    if isinstance(rows, np.memmap) and isinstance(rows.base, mmap) and rows.flags.c_contiguous and rows.filename:
        return os.fspath(rows.filename), rows.offset
    return None


def _identity_of(path: str) -> tuple[int, int, int] | None:
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _mapped(path: str, dtype: np.dtype, offset: int, shape: tuple[int, int]) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r", offset, shape))
