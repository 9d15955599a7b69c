"""Compiling side by side. Real builds are replaced by a log of who was asked for what."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from gpuclust import FuzzyCMeans, progress
from gpuclust.backends.fits import Fit, latest_fit

FIRST, SECOND, RARE = (("common/rows.cu", name, ()) for name in ("first", "second", "rare"))
RARE_FIT = Fit("FuzzyCMeans", 100, "float32", "euclidean")
RECORDED = {RARE_FIT._replace(columns=d): [FIRST, SECOND] for d in (3, 32, 48)} | {RARE_FIT: [FIRST, RARE]}


@pytest.fixture
def compiler(cuda, monkeypatch, tmp_path):
    from gpuclust.backends.cuda import compiling

    def module(code, options, name_expressions):
        compiling.log[name_expressions[0]] = threading.current_thread()
        if name_expressions == ["broken"]:
            raise RuntimeError("does not compile")
        return SimpleNamespace(get_function=str.upper)

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "log", {}, raising=False)
    monkeypatch.setattr(compiling, "_started", {})
    monkeypatch.setattr(compiling, "_helpers", [])
    monkeypatch.setattr(compiling, "_SHARE_WORTH_A_GUESS", 1 / 3)
    monkeypatch.setattr(compiling.cp, "RawModule", module)
    monkeypatch.setattr(compiling, "usable_cores", lambda: 2)
    compiling._compile.cache_clear()
    latest_fit.set(None)
    yield compiling
    compiling._compile.cache_clear()


def build(compiler, kernel):
    """The tasks that were shown while the kernel, and all that it set going, were built."""
    labels = []

    @contextmanager
    def listener(label, total):
        labels.append(label)
        yield None

    with progress.reporting_to(listener):
        assert compiler.function(kernel, 0) == kernel[1].upper()
    compiler.wait(compiler._started.values())
    return labels


def test_a_first_build_starts_what_usually_follows_and_a_later_one_does_not(compiler, monkeypatch):
    monkeypatch.setattr(compiler, "first_calls", lambda: RECORDED)
    assert build(compiler, FIRST) == ["Compiling for this GPU, once"]
    assert compiler.log.keys() == {"first", "second"}
    assert compiler.log["second"] is not compiler.log["first"] is threading.current_thread()
    compiler._compile.cache_clear(), compiler._started.clear(), compiler.log.clear()  # a new process
    assert build(compiler, FIRST) == []
    assert compiler.log.keys() == {"first"}


def test_a_fit_starts_the_steps_of_the_recorded_one_most_like_it(compiler, monkeypatch):
    monkeypatch.setattr(compiler, "first_calls", lambda: RECORDED)
    FuzzyCMeans(1, backend="cpu").fit(np.random.default_rng(0).random((20, 384)))
    build(compiler, FIRST)
    assert compiler.log.keys() == {"first", "rare"}


@pytest.mark.parametrize(("free_bytes", "helpers"), [(17 << 30, 4), (9 << 30, 2), (6 << 30, 0)])
def test_helpers_share_the_operations_where_the_card_has_room(compiler, monkeypatch, free_bytes, helpers):
    asked, performed, steps = [], [], [f"operation {number}" for number in range(100)]
    may_end = threading.Event()

    def broken_helper(command, **given):
        asked.append(given["input"].decode())
        may_end.wait(10)
        raise OSError("cannot start")

    monkeypatch.setattr(compiler, "usable_cores", lambda: 8)
    monkeypatch.setattr(compiler.cp.cuda.runtime, "memGetInfo", lambda: (free_bytes, free_bytes))
    monkeypatch.setattr(compiler.subprocess, "run", broken_helper)
    monkeypatch.setattr(compiler.operations, "perform", performed.append)
    futures = compiler.start(steps[:50], 0) | compiler.start(steps, 0)  # the second call finds no vacancy
    may_end.set()
    compiler.wait(futures)
    assert len(asked) == helpers
    assert sorted("\n".join(asked).splitlines()) == sorted(steps[:50] if helpers else [])
    assert sorted(performed) == sorted(steps)


@pytest.mark.gpu
def test_a_helper_fills_the_cache(tmp_path):
    from gpuclust.backends.cuda import operations

    command, step = [sys.executable, "-P", operations.__file__, "0"], b'["sqrt", ["array float64 2"], {}]'
    subprocess.run(command, input=step, env=os.environ | {"CUPY_CACHE_DIR": str(tmp_path)}, check=True)
    assert any(b"cupy_sqrt" in file.read_bytes() for file in tmp_path.glob("*.cubin"))


def test_a_step_that_fails_harms_only_a_call_that_needs_it(compiler, monkeypatch):
    broken = ("common/rows.cu", "broken", ())
    monkeypatch.setattr(compiler, "first_calls", lambda: {RARE_FIT: [FIRST, broken, '["no_such_function", [], {}]']})
    build(compiler, FIRST)
    with pytest.raises(RuntimeError, match="does not compile"):
        compiler.function(broken, 0)


def test_warming_builds_every_kernel(compiler):
    from gpuclust.backends.cuda.warming import all_kernels, warm

    warm()
    everywhere = (kernel for kernel in all_kernels() if kernel.min_capability == 75)
    assert {
        instance.expression for kernel in everywhere for instance in kernel.instances.values()
    } <= compiler.log.keys()


def test_the_recorded_steps_can_still_be_taken(cuda):
    """If not, record them again: python -m tests.backends.first_calls"""
    from gpuclust.backends.cuda import compiling
    from gpuclust.backends.cuda.operations import perform
    from gpuclust.backends.cuda.warming import all_kernels

    steps = {step for call in compiling.first_calls().values() for step in call}
    operations = {step for step in steps if isinstance(step, str)}
    assert len(operations) > 50
    assert steps - operations <= {each.build for kernel in all_kernels() for each in kernel.instances.values()}
    for operation in operations:
        perform(operation)
