"""Choosing a backend, and the arrays that it accepts."""

import inspect
import pkgutil
import subprocess
import sys
import warnings
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from gpuclust.backends import dispatch, is_on_device, protocol, select_backend, to_host
from gpuclust.backends.memory import limited_to, parse_size
from gpuclust.errors import BackendError, InputError, TooLargeError

GROUPS = [module.name for module in pkgutil.iter_modules(protocol.__path__)]


@pytest.fixture
def machine(monkeypatch):
    """`machine(has_gpu, error)` stands in for a fresh process on a machine whose probe raises `error`."""

    def forget():
        dispatch.cuda_problem.cache_clear()
        dispatch._warn_of_idle_gpu.cache_clear()

    def set_up(has_gpu, error=None):
        probes = []

        def check_device():
            probes.append(error)
            if error:
                raise error

        monkeypatch.setitem(sys.modules, "gpuclust.backends.cuda.probe", SimpleNamespace(check_device=check_device))
        monkeypatch.setattr(dispatch, "_has_gpu", lambda: has_gpu)
        return probes

    monkeypatch.delenv("GPUCLUST_BACKEND")
    forget()
    yield set_up
    forget()


def test_auto_starts_the_gpu_only_for_work_that_gains(machine):
    probes = machine(has_gpu=True)
    assert select_backend("auto", cpu_seconds=0.5).name == "cpu"
    assert not probes
    assert select_backend("auto", cpu_seconds=60).name == "cuda"
    assert select_backend("auto", cpu_seconds=0.5).name == "cuda"  # the start is paid for
    assert select_backend("auto", cpu_seconds=0.001).name == "cpu"
    assert select_backend("auto", cpu_seconds=0.001, on_device=True).name == "cuda"
    assert len(probes) == 1


def test_the_environment_says_what_auto_means(machine, monkeypatch):
    machine(has_gpu=True)
    monkeypatch.setenv("GPUCLUST_BACKEND", "cpu")
    assert (select_backend("auto").name, select_backend("cuda").name) == ("cpu", "cuda")
    monkeypatch.setenv("GPUCLUST_BACKEND", "cuda")
    assert (select_backend("auto", cpu_seconds=0).name, select_backend("cpu").name) == ("cuda", "cpu")
    monkeypatch.setenv("GPUCLUST_BACKEND", "gpu")
    with pytest.raises(InputError, match=r"GPUCLUST_BACKEND must be .* not 'gpu'"):
        select_backend("auto")


@pytest.mark.parametrize("name", ["gpu", "", None, 0, np.arange(2)])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(InputError, match="backend must be"):
        select_backend(name)


def test_without_a_gpu_auto_is_silent_and_cuda_never_falls_back(machine):
    machine(has_gpu=False, error=ModuleNotFoundError("No module named 'cupy'"))
    with warnings.catch_warnings(action="error"):
        assert select_backend("auto").name == "cpu"
    with pytest.raises(BackendError, match="no NVIDIA GPU"):
        select_backend("cuda")


def test_an_unusable_gpu_gives_one_warning_with_the_cure(machine):
    machine(has_gpu=True, error=OSError("libnvrtc.so is missing\nand more"))
    with pytest.warns(UserWarning, match=r"libnvrtc.so is missing\. Install CuPy") as caught:
        assert [select_backend("auto").name for _ in range(3)] == ["cpu"] * 3
    assert len(caught) == 1
    with pytest.raises(BackendError, match="Install CuPy"):
        select_backend("cuda")


def test_the_cpu_backend_never_imports_cupy():
    script = """import sys, gpuclust, numpy
gpuclust.minimum_spanning_tree(numpy.eye(5), backend="cpu")
print("cupy" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("group", GROUPS)
def test_each_backend_has_each_primitive_of_the_protocol(backend, group):
    members = vars(import_module(f"{protocol.__name__}.{group}"))
    (required,) = (value for name, value in members.items() if name.endswith("Primitives"))
    module = getattr(select_backend(backend), group)
    for name, declared in vars(required).items():
        if not name.startswith("_"):
            parameters = list(inspect.signature(declared).parameters)[1:]
            assert list(inspect.signature(getattr(module, name)).parameters)[: len(parameters)] == parameters


@pytest.mark.parametrize("members", [["__cuda_array_interface__"], ["__dlpack__", "__dlpack_device__"]])
def test_foreign_device_arrays_are_adopted_without_a_copy(cuda, members):
    engine = select_backend(cuda)
    owned = engine.xp.arange(12.0).reshape(3, 4)[:, 1:]
    foreign = SimpleNamespace(**{name: getattr(owned, name) for name in members})
    assert is_on_device(foreign)
    adopted = engine.arrays.asarray(foreign)
    assert adopted.data.ptr == owned.data.ptr
    np.testing.assert_array_equal(to_host(adopted), np.arange(12.0).reshape(3, 4)[:, 1:])
    assert not is_on_device(to_host(adopted))


def test_work_over_the_limit_is_refused_with_both_sizes(backend):
    engine = select_backend(backend)
    with limited_to("2MB"), limited_to(None):
        engine.require(2e6, "the tree")
        with pytest.raises(TooLargeError, match=r"the tree needs 3\.5 MB of (GPU )?memory, and 2 MB"):
            engine.require(3.5e6, "the tree")
    assert engine.arrays.available_bytes() > 2e6


def test_the_limit_of_the_memory_pool_is_honoured(cuda):
    engine = select_backend(cuda)
    pool = engine.xp.get_default_memory_pool()
    pool.set_limit(pool.used_bytes() + 2**20)
    try:
        assert engine.arrays.available_bytes() == 2**20
    finally:
        pool.set_limit(0)


def test_sizes_are_read_in_decimal_and_binary_units():
    assert [parse_size(size) for size in (7, "1.5kb", "500MB", "2 GiB")] == [7, 1500, 5 * 10**8, 2**31]
    for size in 0, -1, "plenty", "2 XB":
        with pytest.raises(InputError, match="memory_limit"):
            parse_size(size)
