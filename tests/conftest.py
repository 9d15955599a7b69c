"""One test body runs on the CPU backend and on the CUDA backend: a GPU if there is one, else the emulator."""

import gc
import os
import sys

import pytest

from tests import emulator, missing

DEVICE = emulator.choose_device()
_ON_CUDA = pytest.param("cuda", id=DEVICE or "cuda", marks=pytest.mark.cuda)

# A test reaches the CUDA backend only by naming it.
os.environ["GPUCLUST_BACKEND"] = "cpu"


@pytest.fixture(params=["cpu", _ON_CUDA])
def backend(request):
    """The name of each backend in turn."""
    return request.param


@pytest.fixture(params=[_ON_CUDA])
def cuda(request):
    """The name of the CUDA backend, for tests that have no CPU side."""
    return request.param


@pytest.fixture
def size(request):
    """`size(5000, emulated=300)` is 300 where this test's kernels are emulated, and 5000 elsewhere."""
    is_slow = DEVICE == "emulated" and request.node.get_closest_marker("cuda")
    return lambda full, *, emulated: emulated if is_slow else full


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") or item.get_closest_marker("emulated"):
            item.add_marker("cuda")


def pytest_collection_finish():
    gc.freeze()  # or each collection walks all the libraries that the test files import


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and DEVICE is None:
        (pytest.fail if sys.platform == "linux" else pytest.skip)("needs CuPy, and a GPU or g++")
    for marker, need in (("gpu", "a real GPU"), ("emulated", "the emulator")):
        if item.get_closest_marker(marker) and marker != DEVICE:
            pytest.skip(f"needs {need}")


def pytest_configure(config):
    config.pluginmanager.register(missing)


def pytest_report_header():
    return f"CUDA backend: {DEVICE or 'not tested'}"
