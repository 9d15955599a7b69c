"""Compiling the kernels with NVRTC, which needs no GPU. Run as a module, it lists what each one uses."""

import hashlib
import os
import re
from dataclasses import dataclass

from cupy.cuda import nvrtc

from gpuclust.backends.cuda import warming
from gpuclust.backends.cuda.compiling import source_text
from tests.emulator import CACHE

_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@dataclass(frozen=True)
class Resources:
    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int


def all_kernels():
    return sorted(warming.all_kernels(), key=lambda kernel: first_instance(kernel).build)


def first_instance(kernel):
    return next(iter(kernel.instances.values()))


def function_name(instance):
    return instance.expression.partition("<")[0]


def compile_instance(instance, capability, optimize=True):
    """Make a cubin from the source and options that the launcher uses, and read the assembler's report."""
    options = [*instance.options, *_ADDED_BY_CUPY, f"-arch=sm_{capability}", "--ptxas-options=-v"]
    if nvrtc.getVersion() >= (12, 9):
        options.append("--no-cache")  # a build from the driver's cache has no report
        options += [] if optimize else ["--Ofast-compile=max"]
    # A file's kernels that are no templates are all in every build of it.
    log = _build_log(source_text(instance.file), options, [instance.expression] if "<" in instance.expression else [])
    name = function_name(instance)
    (report,) = (part for part in log.split("Compiling entry function") if part.startswith(f" '_Z{len(name)}{name}"))
    units = "registers", "bytes spill stores", "bytes stack frame", "bytes smem"
    return Resources(*(sum(map(int, re.findall(rf"(\d+) {unit}", report))) for unit in units))


def _build_log(source, options, templates):
    """The log of a build that succeeded, now or in an earlier run."""
    digest = hashlib.sha256(repr((source, options, templates, nvrtc.getVersion())).encode()).hexdigest()[:16]
    if not (saved := CACHE / f"nvrtc-{digest}.log").exists():
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            for expression in templates:
                nvrtc.addNameExpression(program, expression)
            nvrtc.compileProgram(program, options)
            assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
            CACHE.mkdir(parents=True, exist_ok=True)
            (partial := saved.with_suffix(f".{os.getpid()}")).write_text(nvrtc.getProgramLog(program))
            partial.replace(saved)
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)
    return saved.read_text()


if __name__ == "__main__":
    print(f"{'sm_90':64} registers  spilled    stack   shared")
    for kernel in all_kernels():
        for instance in kernel.instances.values():
            used = vars(compile_instance(instance, 90)).values()
            print(f"{instance.expression:65}" + "".join(f"{amount:9}" for amount in used))
