"""Launching the kernels in kernels/."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import compiling
from gpuclust.backends.protocol import Array

# Early CUDA 12 compilers take a generic lambda for host code unless told otherwise.
OPTIONS = ("--std=c++17", "--device-as-default-execution-space")
ROW_DTYPES = {"float32": "float", "float64": "double", "float16": "Float16"}
if find_spec("ml_dtypes"):  # NumPy and CuPy have the type from there
    ROW_DTYPES["bfloat16"] = "BFloat16"
# Searches also take rows that are scaled to length 1 as they are read: units.py.
STORAGES = ROW_DTYPES | {"unit": "Unit"}
_C_TYPES = STORAGES | {"int32": "int", "int64": "long long"}
_DEFAULT_SHARED_BYTES = 48 * 1024

FLOAT_TYPES = (("float",), ("double",))
ROW_TYPES = tuple((kind,) for kind in ROW_DTYPES.values())
POINT_TYPES = tuple((kind,) for kind in STORAGES.values())

TemplateArguments = tuple[str | int | bool, ...]


def storage_of(array: Array) -> str:
    return "unit" if hasattr(array, "records") else array.dtype.name


def pointer_type(array: Array) -> str:
    """The C++ name of an array's element type, for use as a template argument."""
    return _C_TYPES[storage_of(array)]


def real_type(rows: Array) -> np.dtype:
    """The type in which such rows are worked with: Real<T> of common/distance.cuh."""
    return np.dtype(np.float64 if rows.itemsize == 8 else np.float32)


@dataclass(frozen=True)
class Device:
    capability: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int  # the most that one block may ask for
    name: str


def current_device() -> Device:
    return _describe(cp.cuda.runtime.getDevice())


@cache
def _describe(device_id: int) -> Device:
    facts = cp.cuda.runtime.getDeviceProperties(device_id)
    capability = 10 * facts["major"] + facts["minor"]
    return Device(capability, facts["multiProcessorCount"], facts["sharedMemPerBlockOptin"], facts["name"].decode())


@cache
def _compiled(instance: "Instance", device_id: int) -> Any:
    return compiling.function(instance.build, device_id)


class Struct:
    """A C++ struct passed by value, its fields given in order: arrays or None (pointers), NumPy scalars, structs."""

    def __init__(self, *fields: Any) -> None:
        self.fields = fields  # keeps the arrays alive
        values = [_as_field(field) for field in fields]
        layout = np.dtype([(f"f{place}", value.dtype) for place, value in enumerate(values)], align=True)
        self.packed = np.array([tuple(values)], layout)


def _as_field(field: Any) -> Any:
    if isinstance(field, Struct):
        return field.packed[0]
    if isinstance(field := _checked(field), np.generic):
        return field
    return np.uint64(0 if field is None else field.data.ptr)


def _checked(argument: Any) -> Any:
    argument = getattr(argument, "records", argument)
    # CuPy checks nothing: it ignores strides and guesses the width of Python numbers.
    dense = isinstance(argument, cp.ndarray) and argument.flags.c_contiguous
    if not (dense or argument is None or isinstance(argument, np.generic)):
        raise TypeError(f"a kernel takes contiguous arrays and NumPy scalars, not this {type(argument).__name__}")
    return argument


@dataclass(frozen=True)
class Instance:
    """A kernel with its template arguments filled in."""

    file: str
    expression: str
    options: tuple[str, ...] = OPTIONS

    @property
    def build(self) -> compiling.Build:
        return self.file, self.expression, self.options

    def launch(self, grid: int | tuple[int, ...], threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
        """Run on the current stream. Arguments are C-contiguous arrays, NumPy scalars, structs, or None for null."""
        grid = tuple(map(int, grid)) if isinstance(grid, tuple) else (int(grid),)
        if 0 in grid:
            return
        values = tuple(value.packed if isinstance(value, Struct) else _checked(value) for value in arguments)
        function = _compiled(self, cp.cuda.runtime.getDevice())
        if shared_bytes >= _DEFAULT_SHARED_BYTES // 2:  # static shared memory counts towards the default too
            function.max_dynamic_shared_size_bytes = shared_bytes
        function(grid, (threads,), values, shared_mem=shared_bytes)

    def each(self, count: int, *arguments: Any, threads: int = 256) -> None:
        """Run with at least `count` threads."""
        self.launch(-(-count // threads), threads, *arguments)


class Kernel:
    """A __global__ function and every instance that launchers may use. Index it with template arguments.

    A kernel that is no template has the one instance `kernel[()]`.
    """

    def __init__(
        self,
        file: str,
        name: str,
        instances: Iterable[TemplateArguments] = ((),),
        min_capability: int = 75,
        options: tuple[str, ...] = (),
    ) -> None:
        self.file, self.min_capability = file, min_capability
        self.instances = {
            arguments: Instance(
                file, f"{name}<{', '.join(map(_spell, arguments))}>" if arguments else name, OPTIONS + options
            )
            for arguments in instances
        }

    def can_run(self) -> bool:
        return current_device().capability >= self.min_capability

    def __getitem__(self, arguments: TemplateArguments | str | int) -> Instance:
        return self.instances[arguments if isinstance(arguments, tuple) else (arguments,)]


def _spell(argument: str | int | bool) -> str:
    return str(argument).lower() if isinstance(argument, bool) else str(argument)
