"""Doing now what first calls would wait for."""

import pkgutil
from concurrent.futures import as_completed
from importlib import import_module

import cupy as cp

from gpuclust import progress
from gpuclust.backends import cuda
from gpuclust.backends.cuda import compiling
from gpuclust.backends.cuda.launch import Kernel


def all_kernels() -> list[Kernel]:
    """Those that the modules of the CUDA backend hold."""
    modules = (import_module(found.name) for found in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}."))
    values = (value for module in modules for value in vars(module).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Kernel)))


def warm() -> None:
    """Compile every kernel that this card can run."""
    usable = filter(Kernel.can_run, all_kernels())
    steps: list[compiling.Step] = [instance.build for kernel in usable for instance in kernel.instances.values()]
    steps += dict.fromkeys(step for fit in compiling.first_calls().values() for step in fit if isinstance(step, str))
    builds = compiling.start(steps, cp.cuda.runtime.getDevice())
    with progress.task("Compiling for this GPU", len(builds)) as advance:
        for _ in as_completed(builds):
            advance(1)
