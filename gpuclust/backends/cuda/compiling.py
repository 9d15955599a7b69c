"""Compiling, side by side.

A first fit needs over a hundred small builds, ours and CuPy's, and would wait for each in turn. `first_calls.json`
lists what typical calls need. When a kernel has never been built, other threads start on what usually comes with it.
The list only saves time: a step that is missing, needless or out of date changes no result.
"""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

from gpuclust import progress
from gpuclust.backends.host import usable_cores

# A kernel is (file, expression, options). An operation of CuPy's is its JSON text: see `perform`.
Build = tuple[str, str, tuple[str, ...]]
Step = Build | str

_PACKAGE = Path(__file__).parents[2]
# Inside the package in a wheel, and beside it in a checkout.
_SOURCES = (_PACKAGE if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent) / "kernels"
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
# With few cores, a wrong guess holds up the builds that are needed.
_SHARE_WORTH_A_GUESS = 1 / 3 if usable_cores() >= 8 else 0.9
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
            for step in companions(build):
                start(step, device_id)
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
def first_calls() -> list[list[Step]]:
    """The steps of each recorded call, in the order of their first use."""
    stored = json.loads(Path(__file__).with_name("first_calls.json").read_text(encoding="utf-8"))
    steps = [step if isinstance(step, str) else (step[0], step[1], tuple(step[2])) for step in stored["steps"]]
    return [[steps[int(number)] for number in numbers.split()] for numbers in stored["calls"].values()]


def companions(build: Build) -> list[Step]:
    """The steps that often follow `build` in the calls that use it."""
    sequels = [steps[steps.index(build) + 1 :] for steps in first_calls() if build in steps]
    uses = Counter(step for steps in sequels for step in steps)
    return [step for step, count in uses.most_common() if count >= _SHARE_WORTH_A_GUESS * len(sequels)]


def start(step: Step, device_id: int) -> Future:
    """Have another thread compile it. An error stays in the result, and recurs in a call that needs the step."""
    if (step, device_id) not in _started:
        _started[step, device_id] = _threads().submit(_take, step, device_id)
    return _started[step, device_id]


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), "gpuclust-compiler")


def _take(step: Step, device_id: int) -> None:
    with cp.cuda.Device(device_id):
        if isinstance(step, str):
            perform(step)
        else:
            _compile(step, device_id)


def perform(operation: str) -> None:
    """Run [name, arguments, keywords] on small arrays of ones, so that CuPy compiles it. A method's name has a dot."""
    name, arguments, keywords = json.loads(operation)
    call: Callable[..., Any] = getattr(cp.ndarray, name[1:]) if name[0] == "." else getattr(cp, name)
    call(*map(_example, arguments), **{key: _example(value) for key, value in keywords.items()})


def _example(described: Any) -> Any:
    """Strings such as "array int32 2 2", "strided float64 2", "scalar float32" and "type bool" stand for values."""
    if isinstance(described, list):
        return tuple(map(_example, described))
    match described.split() if isinstance(described, str) else None:
        case ["array", dtype, *shape]:
            return cp.asarray(np.ones(tuple(map(int, shape)), dtype))
        case ["strided", dtype, *shape]:
            return cp.asarray(np.ones((*map(int, shape), 2), dtype))[..., 0]
        case ["scalar", dtype]:
            return np.dtype(dtype).type(1)
        case ["type", dtype]:
            return np.dtype(dtype)
        case [":"]:
            return slice(None)
    return described
