"""Doing now what first calls would wait for."""

import pkgutil
from concurrent.futures import as_completed
from importlib import import_module
from typing import TypeVar

import cupy as cp

from gpuclust import progress
from gpuclust.backends import cuda
from gpuclust.backends.cuda import compiling
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.launch import Kernel, current_device

Found = TypeVar("Found")


def declared(kind: type[Found]) -> list[Found]:
    """Every `Kernel`, or every `Gate`, that a module of the CUDA backend holds by itself or in a dictionary."""
    modules = (import_module(found.name) for found in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}."))
    values = (value for module in modules for name, value in vars(module).items() if name.isupper())
    members = (member for value in values for member in (value.values() if isinstance(value, dict) else [value]))
    return list(dict.fromkeys(member for member in members if isinstance(member, kind)))


def warm() -> dict[str, bool]:
    """Compile every kernel that this card can run, and check the new ones again. Returns which of those are in use."""
    usable = (kernel for kernel in declared(Kernel) if kernel.min_capability <= current_device().capability)
    steps: list[compiling.Step] = [instance.build for kernel in usable for instance in kernel.instances.values()]
    steps += dict.fromkeys(step for call in compiling.first_calls() for step in call if isinstance(step, str))
    with progress.task("Compiling for this GPU", len(steps)) as advance:
        for _ in as_completed([compiling.start(step, cp.cuda.runtime.getDevice()) for step in steps]):
            advance(1)
    for gate in (gates := declared(Gate)):
        gate.forget()
    return {gate.name: gate.is_open() for gate in gates}
