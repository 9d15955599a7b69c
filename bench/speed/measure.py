"""One contender on one case: warm-up, timed runs, peak memory and the check."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.speed import commands, estimators, first_fit, geometry, memory
from bench.speed.model import OURS, Case, Peer, Settings, Task, Unavailable
from bench.speed.targets import Within
from gpuclust.backends import is_on_device, select_backend, to_host

WORKS = geometry.WORKS | estimators.WORKS | commands.WORKS | first_fit.WORKS
_MOST_RUNS = 9
# Enough rows for a peer to take its large-input path, so that it compiles before the timing.
_WARM_UP_ROWS = {"host": 5_000, "device": 100_000}


@dataclass(frozen=True)
class Job:
    case: Case
    contender: str
    settings: Settings

    @property
    def cap_seconds(self) -> float:
        """A case with a long target gets the time to miss it."""
        return max([self.settings.cap_seconds, *(8 * t.seconds for t in self.case.targets if isinstance(t, Within))])

    @property
    def peer(self) -> Peer:
        return next(peer for peer in contenders(self.case, self.settings.backend) if peer.name == self.contender)


def contenders(case: Case, backend: str) -> list[Peer]:
    """gpuclust, then its peers. On a GPU, its own CPU and "auto" backends on host input are peers too."""
    work, has_gpu = WORKS[case.work], backend == "cuda"
    uses_gpu = has_gpu and bool(case.d) and not work.is_command

    def ours(name: str, backend: str, on_gpu: bool = False) -> Peer:
        return Peer(name, "gpuclust", partial(work.prepare, backend=backend), on_gpu)

    peers = [ours(f"{OURS} {other}", other) for other in ("auto", "cpu") if uses_gpu]
    peers += [peer for peer in work.peers if has_gpu or not peer.on_gpu]
    return [ours(OURS, backend, uses_gpu), *(peer for peer in peers if case.peers is None or peer.name in case.peers)]


def measure(job: Job, folder: Path, announce: Callable[[bool], None] = lambda is_timing: None) -> dict[str, Any]:
    """The outcome as it goes into the JSON. `announce` is told when each timed run starts and ends."""
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = _measure(job, folder, announce)
    except Unavailable as reason:
        return {"status": str(reason)}
    except MemoryError:
        return {"status": "does not fit"}
    except Exception as error:  # one broken peer must not end the run
        return {"status": f"failed: {type(error).__name__}: {str(error).strip()[:300]}"}
    memory.reset(job.peer.on_gpu)  # leaves the card to the next contender
    return outcome


def _measure(job: Job, folder: Path, announce: Callable[[bool], None]) -> dict[str, Any]:
    work, peer = WORKS[job.case.work], job.peer
    has_gpu = job.settings.backend == "cuda" and not work.is_command
    wait = select_backend("cuda").xp.cuda.runtime.deviceSynchronize if has_gpu else lambda: None
    # gpuclust picks its kernels by size, so it warms up on the real input.
    warms_at_full_size = peer.on_gpu and peer.name == OURS
    if work.warms_up and not warms_at_full_size:
        rows = min(job.case.n, _WARM_UP_ROWS["device" if peer.on_gpu else "host"])
        peer.prepare(_task(job, replace(job.case, n=rows), folder / "warm-up"))()
    task = _task(job, job.case, folder / "input")
    run = peer.prepare(task)
    memory.reset(peer.on_gpu)
    held_before = memory.peak(peer.on_gpu)
    if warms_at_full_size:
        run()
    times: list[float] = []
    while len(times) % 2 == 0 or (sum(times) < job.settings.repeat_seconds and len(times) < _MOST_RUNS):
        result = None  # frees the last one
        wait()
        announce(True)
        start = time.perf_counter()
        result = run()
        wait()
        times.append((work.is_command and result.seconds) or time.perf_counter() - start)
        announce(False)
    peak = result.peak_bytes if work.is_command else memory.peak(peer.on_gpu)
    check = (peer.check or work.check)(task, result)
    outcome = {
        "status": "timed",
        "seconds": median(times) / work.steps,
        "runs": [seconds / work.steps for seconds in times],
        "peak_bytes": None if peer.needs == "cuml" else peak,
        "added_bytes": None if work.is_command or peer.needs == "cuml" or not peak else peak - held_before,
        "passed": bool(check.passed),
        "check": check.finding,
    }
    if warms_at_full_size:
        from bench.speed.kernels import profile

        del result
        outcome["kernels"] = profile(run, work.steps)
    return outcome


def _task(job: Job, case: Case, folder: Path) -> Task:
    folder.mkdir()
    task = WORKS[case.work].make(case, job.settings, folder)
    starts_on_host = case.from_host or not job.peer.on_gpu
    return replace(task, input=to_host(task.input)) if starts_on_host and is_on_device(task.input) else task
