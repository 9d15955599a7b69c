"""A strict stand-in for CuPy that runs the real CUDA backend, kernels included, on the CPU.

It shows logic, never speed. It needs g++, and the real CuPy (which imports without a driver) to check calls
against. Unlike a GPU, it keeps float32 denormals and never fuses a multiply with an add unasked.
"""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

from tests.emulator.device import KernelError, capability, tally

__all__ = ["CACHE", "KernelError", "capability", "choose_device", "install", "is_installed", "tally"]

CACHE = Path(__file__).parents[2] / ".emulator_cache"


def install():
    """Put the emulator in CuPy's place. Call it before anything imports the CUDA backend."""
    if not is_installed():
        from tests.emulator import modules

        sys.modules.update(modules.build())
        os.environ["CUPY_CACHE_DIR"] = str(CACHE)  # for the notes of which kernels are built
        from gpuclust.backends.cuda import compiling, launch

        # Compiling ahead, in other threads, would disturb the counts of `tally`.
        launch.compiling = SimpleNamespace(function=compiling._compile)


def is_installed():
    return type(sys.modules.get("cupy")).__module__.startswith(__name__)


@cache
def choose_device():
    """What the CUDA backend runs on in this process: "gpu", "emulated" (now installed), or None."""
    if find_spec("cupy") is None:
        return None
    if os.environ.get("GPUCLUST_TEST_EMULATE") != "1" and not is_installed() and _has_gpu():
        return "gpu"
    if shutil.which("g++") is None:
        return None
    install()
    return "emulated"


def _has_gpu():
    import cupy

    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False
