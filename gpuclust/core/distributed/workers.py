"""Running jobs on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from distributed import Client, Future, KilledWorker, wait
from distributed.comm import CommClosedError

import gpuclust
from gpuclust.backends import CPU, is_on_device, select_backend, to_host
from gpuclust.backends.dispatch import chosen_name
from gpuclust.backends.memory import limit_in_force, limited_to
from gpuclust.core.jobs import Job, Part, RemoteRows, Workers
from gpuclust.errors import BackendError

_SECONDS_FOR_A_FIRST_WORKER = 20
_SECONDS_FOR_A_NEW_WORKER = 300  # once all are gone; a cloud takes minutes to replace a machine
_SECONDS_BETWEEN_LOOKS = 5
_JOBS_IN_FLIGHT_PER_SLOT = 8


@contextmanager
def cluster_errors() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise BackendError("the same job killed several Dask workers; they may be short of memory") from error
    except (CancelledError, CommClosedError) as error:
        raise BackendError(f"the Dask cluster was lost, or data that it cannot compute again ({error})") from error


def result_of(future: Future) -> Any:
    """Dask itself would wait for ever on a cluster that has lost all its workers."""
    with cluster_errors():
        while True:
            try:
                wait(future, timeout=_SECONDS_BETWEEN_LOOKS)
            except TimeoutError:
                _wait_for_a_worker(future.client, _SECONDS_FOR_A_NEW_WORKER)
            else:
                return future.result()


def _wait_for_a_worker(client: Client, seconds: float) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError as error:
        raise BackendError(f"the Dask scheduler has had no workers for {seconds:g} seconds") from error


def large_arguments() -> AbstractContextManager[Any]:
    """Dask advises scattering large arguments, but it cannot rebuild scattered data when a worker dies."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"})


@dataclass(frozen=True)
class DaskWorkers(Workers):
    """The client's own arrays, of a few numbers a row, are on its CPU: it need not have a GPU."""

    client: Client
    remote_backend: str
    remote_slots: int
    remote_bytes: int

    @property
    def backend_name(self) -> str:
        return self.remote_backend

    @property
    def slots(self) -> int:
        return self.remote_slots

    def available_bytes(self) -> int:
        return self.remote_bytes

    def run(self, jobs: Iterable[Job]) -> Iterator[Any]:
        pending: deque[Future] = deque()
        with cluster_errors():
            for job in jobs:
                pending.append(self._submit(job))
                if len(pending) > _JOBS_IN_FLIGHT_PER_SLOT * self.slots:
                    yield result_of(pending.popleft())
            while pending:
                yield result_of(pending.popleft())

    def _submit(self, job: Job) -> Future:
        arguments, remote = list(job.arguments), {}
        for place, part in enumerate(job.arguments):
            if isinstance(part, Part) and isinstance(part.source, RemoteRows):
                arguments[place], remote[place] = None, part.source.pieces(part.selection)
            elif isinstance(part, Part):
                arguments[place] = np.asarray(to_host(part.read()))
        call = _Call(job.function, _on_host(arguments), self.remote_backend, limit_in_force())
        # Dask learns how long jobs take by the start of their keys.
        key = f"{job.function.__name__.strip('_')}-{uuid4().hex}"
        with large_arguments():
            return self.client.submit(call, remote, key=key)


@dataclass(frozen=True, eq=False)
class _Call:
    function: Callable[..., Any]
    arguments: list[Any]
    backend: str
    limit: int | None

    def __call__(self, pieces_by_place: dict[int, list[Any]]) -> Any:
        backend, arguments = select_backend(self.backend), list(self.arguments)
        for place, pieces in pieces_by_place.items():
            arguments[place] = (
                pieces[0] if len(pieces) == 1 else backend.xp.concatenate(list(map(backend.arrays.asarray, pieces)))
            )
        with limited_to(self.limit):
            return _on_host(self.function(*arguments, backend))


def _on_host(value: Any) -> Any:
    if is_on_device(value):
        return to_host(value)
    if isinstance(value, tuple | list):
        return type(value)(map(_on_host, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _on_host(getattr(value, field.name)) for field in fields(value)})
    return value


def survey(client: Client, backend: str, cpu_seconds: float) -> DaskWorkers:
    """The cluster's workers. They take the GPU only if all of them can, so that all round alike."""
    name = chosen_name(backend)
    with cluster_errors():
        _wait_for_a_worker(client, _SECONDS_FOR_A_FIRST_WORKER)
        replies = client.run(_describe_worker, name, cpu_seconds, limit_in_force(), on_error="return")
    for address, reply in replies.items():
        if isinstance(reply, Exception) and not isinstance(reply, OSError):  # which a dying worker gives
            raise BackendError(f"the Dask worker at {address} cannot work: {reply}") from reply
    reports = [reply for reply in replies.values() if not isinstance(reply, Exception)]
    if not reports:
        raise BackendError("no Dask worker answers")
    versions, threads, rooms = zip(*reports, strict=True)
    if set(versions) != {gpuclust.__version__}:
        raise BackendError(f"this is gpuclust {gpuclust.__version__}, but the workers have {', '.join(set(versions))}")
    name = "cuda" if all("cuda" in room for room in rooms) else "cpu"
    return DaskWorkers(CPU, client, name, sum(threads), min(room[name] for room in rooms))


def _describe_worker(
    backend: str, cpu_seconds: float, limit: int | None, dask_worker: Any
) -> tuple[str, int, dict[str, int]]:
    """(version, jobs at once, the bytes that a job may take on each usable backend)."""
    threads, allowed = dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit
    with limited_to(limit):
        room = {
            engine.name: engine.arrays.available_bytes()
            for engine in (CPU, select_backend(backend, cpu_seconds=cpu_seconds))
        }
    if allowed:
        room["cpu"] = min(room["cpu"], allowed // 2)  # the other half is for the chunks that Dask keeps
    return gpuclust.__version__, threads, {name: size // threads for name, size in room.items()}
