"""Compiling, side by side.

A first fit needs over a hundred small builds, ours and CuPy's, and would wait for each in turn. `first_calls.json`
lists what typical fits need. When a kernel has never been built, threads and processes start on what comes with it.
The list only saves time: a step that is missing, needless or out of date changes no result.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from bisect import bisect_left
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy as cp

from gpuclust import progress
from gpuclust.backends.cuda import operations
from gpuclust.backends.fits import Fit, latest_fit
from gpuclust.backends.host import usable_cores
from gpuclust.backends.memory import capped

# A kernel is (file, expression, options). An operation of CuPy's is its JSON text: see operations.py.
Build = tuple[str, str, tuple[str, ...]]
Step = Build | str

_PACKAGE = Path(__file__).parents[2]
# Inside the package in a wheel, and beside it in a checkout.
_SOURCES = (_PACKAGE if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent) / "kernels"
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
# With few cores, a wrong guess holds up the builds that are needed.
_SHARE_WORTH_A_GUESS = 1 / 3 if usable_cores() >= 8 else 0.9
_WIDTHS = 8, 32, 64  # the most columns of the tree, of tiles of one step, and of tiles without the int8 filter
# A helper takes about a second to start, and holds a context on the GPU while it runs.
_OPERATIONS_WORTH_A_HELPER, _ROOM_FOR_A_HELPER = 10, 4 << 30
_HELPER_SECONDS = 120
_helpers: list[Future] = []
_started: dict[tuple[Step, int], Future] = {}


@cache
def source_text(file: str) -> str:
    """A source file with our headers pasted in, since CuPy's cache key ignores included files."""
    pasted: set[str] = set()

    def paste(name: str) -> str:
        if name in pasted:
            return ""
        pasted.add(name)
        text = (_SOURCES / name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: paste(match[1]), text)

    return paste(file)


def function(build: Build, device_id: int) -> Any:
    """The kernel, ready to launch on the current device."""
    if _built_note(build).exists():
        return _compile(build, device_id)
    with progress.task("Compiling for this GPU, once"):
        with suppress(RuntimeError):  # no thread can be started, or Python is closing
            start(companions(build), device_id)
        if (running := _started.get((build, device_id))) and not running.cancel():
            wait([running])
        return _compile(build, device_id)


def _built_note(build: Build) -> Path:
    """An empty file beside CuPy's compiled kernels, which exists once this one is among them."""
    compiler = cp.__version__, cp.cuda.nvrtc.getVersion()
    facts = build, source_text(build[0]), cp.cuda.Device().compute_capability, compiler
    folder = Path(os.environ.get("CUPY_CACHE_DIR") or "~/.cupy/kernel_cache").expanduser() / "gpuclust"
    return folder / hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


@cache
def _compile(build: Build, device_id: int) -> Any:
    # One module for each instance: a run compiles only what it launches.
    file, expression, options = build
    kernel = cp.RawModule(code=source_text(file), options=options, name_expressions=[expression]).get_function(
        expression
    )
    with suppress(OSError):  # with nowhere to write, each process compiles for itself
        (note := _built_note(build)).parent.mkdir(parents=True, exist_ok=True)
        note.touch()
    return kernel


@cache
def first_calls() -> dict[Fit, list[Step]]:
    """The steps of each recorded fit, in the order of their first use."""
    stored = json.loads(Path(__file__).with_name("first_calls.json").read_text(encoding="utf-8"))
    steps = [step if isinstance(step, str) else (step[0], step[1], tuple(step[2])) for step in stored["steps"]]
    return {Fit(*fit): [steps[int(number)] for number in numbers.split()] for *fit, numbers in stored["fits"]}


def companions(build: Build) -> list[Step]:
    """What follows `build` in the recorded fit that is most like the latest; without one, what usually follows it."""
    sequels = {fit: steps[steps.index(build) + 1 :] for fit, steps in first_calls().items() if build in steps}
    latest = latest_fit.get()
    if latest and (alike := [fit for fit in sequels if fit.estimator == latest.estimator]):
        return sequels[min(alike, key=partial(_unlikeness, latest))]
    uses = Counter(step for steps in sequels.values() for step in steps)
    return [step for step, count in uses.most_common() if count >= _SHARE_WORTH_A_GUESS * len(sequels)]


def _unlikeness(one: Fit, other: Fit) -> tuple[int, bool, bool]:
    kinds_of_index = [bisect_left(_WIDTHS, fit.columns) for fit in (one, other)]
    return abs(kinds_of_index[0] - kinds_of_index[1]), one.metric != other.metric, one.dtype != other.dtype


def start(steps: list[Step], device_id: int) -> set[Future]:
    """Have others compile those not yet started. An error stays in its future, and recurs in a call that needs it."""
    new = [step for step in steps if (step, device_id) not in _started]
    performed = [step for step in new if isinstance(step, str)]
    # A frozen program's executable is no Python, and would start the program again.
    room = 0 if hasattr(sys, "frozen") else capped(cp.cuda.runtime.memGetInfo()[0])
    vacancies = room // _ROOM_FOR_A_HELPER - sum(not helper.done() for helper in _helpers)
    helpers = min(vacancies, usable_cores() // 2, len(performed) // _OPERATIONS_WORTH_A_HELPER)
    for share in (performed[first::helpers] for first in range(helpers if helpers > 1 else 0)):
        _helpers.append(_threads().submit(_perform_in_helper, share, device_id))
        _started.update({(step, device_id): _helpers[-1] for step in share})
    for step in new:
        if (step, device_id) not in _started:
            _started[step, device_id] = _threads().submit(_take, step, device_id)
    return {_started[step, device_id] for step in steps}


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), "gpuclust-compiler")


def _take(step: Step, device_id: int) -> None:
    with cp.cuda.Device(device_id):
        if isinstance(step, str):
            operations.perform(step)
        else:
            _compile(step, device_id)


def _perform_in_helper(share: list[str], device_id: int) -> None:
    """NVRTC parses one source at a time in a process, and CuPy's headers are most of its work on an operation.

    The helper fills the cache on disk. This process then loads from there, and compiles whatever is missing.
    """
    command = [sys.executable, "-P", operations.__file__, str(device_id)]
    quiet = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            command, input="\n".join(share).encode(), capture_output=True, env=quiet, timeout=_HELPER_SECONDS
        )
    for operation in share:
        with suppress(Exception):  # it recurs in a call that needs the operation
            _take(operation, device_id)
