"""Compiling the kernels with NVRTC, which needs no GPU. Run as a module, it lists what each one uses."""

import pkgutil
import re
from dataclasses import dataclass
from importlib import import_module

from cupy.cuda import nvrtc

from gpuclust.backends import cuda
from gpuclust.backends.cuda.launch import OPTIONS, Kernel, source_text

_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@dataclass(frozen=True)
class Resources:
    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int


def all_kernels():
    """Every module-level `Kernel` of the CUDA backend."""
    modules = (import_module(found.name) for found in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}."))
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    return sorted(kernels, key=lambda kernel: (first_instance(kernel).file, first_instance(kernel).expression))


def first_instance(kernel):
    return next(iter(kernel.instances.values()))


def function_name(instance):
    return instance.expression.partition("<")[0]


def compile_instance(instance, capability):
    """Make a cubin from the source and options that the launcher uses, and read the assembler's report."""
    options = [*OPTIONS, *_ADDED_BY_CUPY, f"-arch=sm_{capability}", "--ptxas-options=-v"]
    if nvrtc.getVersion() >= (12, 9):
        options.append("--no-cache")  # a cached build has no report
    program = nvrtc.createProgram(source_text(instance.file), instance.file, [], [])
    try:
        nvrtc.addNameExpression(program, instance.expression)
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
        log, name = nvrtc.getProgramLog(program), nvrtc.getLoweredName(program, instance.expression)
    finally:
        nvrtc.destroyProgram(program)
    report = log.split(f"Compiling entry function '{name}'")[1].split("Compiling entry function")[0]
    units = "registers", "bytes spill stores", "bytes stack frame", "bytes smem"
    return Resources(*(sum(map(int, re.findall(rf"(\d+) {unit}", report))) for unit in units))


if __name__ == "__main__":
    print(f"{'sm_90':64} registers  spilled    stack   shared")
    for kernel in all_kernels():
        for instance in kernel.instances.values():
            used = vars(compile_instance(instance, 90)).values()
            print(f"{instance.expression:65}" + "".join(f"{amount:9}" for amount in used))
