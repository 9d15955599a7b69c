"""Running cases in worker processes, which can be stopped, may crash, and have a peak memory of their own."""

import multiprocessing
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from bench.speed import targets
from bench.speed.measure import WORKS, Job, contenders, measure
from bench.speed.model import OURS, Case, Settings
from gpuclust.backends import select_backend

_SECONDS_BETWEEN_RUNS = 600  # for making input, compiling and checking
_ROOM_PER_VALUE = 16  # bytes to generate one, and to hold a result
Outcome = dict[str, Any]


def _serve(connection: Connection) -> None:
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            connection.send(measure(*connection.recv(), announce=connection.send))


class Workers:
    """Each run of a contender gets a fresh process, and so its own allocator. Only gpuclust on a GPU keeps one."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[Any, Connection]] = {}

    def measure(self, job: Job, folder: Path) -> Outcome:
        key = "kept" if job.peer.on_gpu and job.contender == OURS else "fresh"
        if key not in self._running:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            (process := context.Process(target=_serve, args=(theirs,))).start()
            theirs.close()
            self._running[key] = process, ours
        outcome = self._converse(self._running[key][1], job, folder)
        if outcome["status"] != "timed":
            self._stop(key, patience_seconds=0)
        elif key == "fresh":
            self._stop(key)
        return outcome

    def _converse(self, connection: Connection, job: Job, folder: Path) -> Outcome:
        connection.send((job, folder))
        cap, is_timing = job.cap_seconds, False
        while connection.poll(cap if is_timing else _SECONDS_BETWEEN_RUNS):
            try:
                message = connection.recv()
            except (EOFError, ConnectionError):
                return {"status": "failed: the process died"}
            if isinstance(message, dict):
                return message
            is_timing = message
        if is_timing:
            return {"status": f"stopped at {cap:g} s", "cap_seconds": cap / WORKS[job.case.work].steps}
        return {"status": f"failed: silent for {_SECONDS_BETWEEN_RUNS} s outside a timed run"}

    def _stop(self, key: str, patience_seconds: float = 3) -> None:
        process, connection = self._running.pop(key)
        connection.close()  # an idle worker exits at this
        process.join(patience_seconds)
        if process.is_alive():
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
            process.join()

    def close(self) -> None:
        for key in list(self._running):
            self._stop(key)


def run_cases(
    cases: list[Case], settings: Settings, measure: Callable[[Job, Path], Outcome]
) -> Iterator[dict[str, Any]]:
    """Yield each case's record as it is finished."""
    earlier: dict[str, dict[str, Outcome]] = {}
    last_in_series: dict[tuple[str, str], tuple[int, Outcome]] = {}
    room = select_backend(settings.backend).arrays.available_bytes()
    for case in cases:
        outcomes: dict[str, Outcome] = {}
        for peer in contenders(case, settings.backend):
            series = replace(case, n=0).name, peer.name
            if not (find_spec(peer.needs) or shutil.which(peer.needs)):
                outcomes[peer.name] = {"status": "not installed"}
            elif case.n * case.d * _ROOM_PER_VALUE > room:
                outcomes[peer.name] = {"status": "does not fit"}
            elif (
                not case.targets and series in last_in_series and _is_hopeless(case, *last_in_series[series], settings)
            ):
                outcomes[peer.name] = {"status": "skipped: too slow or too large"}
            else:
                with TemporaryDirectory(prefix="gpuclust-bench-") as folder:
                    outcomes[peer.name] = measure(Job(case, peer.name, settings), Path(folder))
                last_in_series[series] = case.n, outcomes[peer.name]
            if "seconds" not in outcomes[OURS]:
                break
        earlier[case.name] = outcomes
        if not outcomes[OURS]["status"].startswith("skipped"):
            facts = {"name": case.name, "work": case.work, "kind": case.kind, "n": case.n, "d": case.d}
            yield {**facts, "outcomes": outcomes, "targets": targets.judge(case, outcomes, earlier)}


def _is_hopeless(case: Case, n_before: int, before: Outcome, settings: Settings) -> bool:
    """Whether even linear growth from a smaller size would pass the cap."""
    if case.n <= n_before:
        return False
    return "seconds" not in before or before["seconds"] * case.n / n_before > settings.cap_seconds
