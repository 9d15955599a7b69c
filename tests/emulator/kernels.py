"""`cupy.RawModule`: kernels compiled by g++, and launches checked against their signatures and the card."""

import ctypes
import fcntl
import hashlib
import itertools
import math
import os
import platform
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from tests.emulator import CACHE, device
from tests.emulator.arrays import ndarray
from tests.emulator.device import POOL, KernelError

_HERE = Path(__file__).parent
_FLAGS = "-std=c++17 -shared -fPIC -pipe -march=native -ffp-contract=off -fno-math-errno -fno-strict-aliasing"
_RUNTIME_FLAGS = "-O3 -fcf-protection=none -U_FORTIFY_SOURCE -fno-semantic-interposition"
_KERNEL_FLAGS = (
    "-O1 -fwrapv -fvisibility=hidden -fno-exceptions -fno-rtti -fno-gnu-unique -Werror=return-type"
    " -fsanitize=alignment,bounds,shift-exponent -fno-sanitize-recover=all -nostdlib -nostdinc"
)
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__(\((?:[^()]|\([^()]*\))*\))([^{;]*)\{")
_DEFAULT_SHARED_BYTES = 48 << 10
_MAX_GRID, _MAX_BLOCK, _MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_seeds = itertools.count(int(os.environ.get("GPUCLUST_TEST_SEED", "0")) << 20)


class _Parameter(ctypes.Structure):
    _fields_ = (("passing", ctypes.c_char), ("kind", ctypes.c_char), ("size", ctypes.c_short))

    def takes(self, dtype):
        if self.kind == b"V":
            return self.passing == b"p" or (dtype.kind == "V" and dtype.itemsize == self.size)
        if self.passing == b"p" and self.kind == b"i" and dtype == np.float16:
            return True  # without cuda_fp16.h, halves travel as integers
        kinds = {b"f": "f", b"i": "iub", b"b": "b"}[self.kind]
        return dtype.kind in kinds and dtype.itemsize == self.size

    def __str__(self):
        kind = {b"f": "float", b"i": "integer", b"b": "bool", b"V": "struct"}[self.kind]
        return f"{'pointer to ' * (self.passing == b'p')}{self.size}-byte {kind}"


class _Entry(ctypes.Structure):
    _fields_ = (
        ("run", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("parameter_count", ctypes.c_int),
        ("shared_begin", ctypes.c_size_t),
        ("shared_end", ctypes.c_size_t),
    )


@cache
def _toolchain():
    """What a build depends on besides its source and flags."""
    headers = [path.read_text() for path in sorted(_HERE.glob("*.h"))]
    return platform.node() + "".join(headers)  # -march=native ties a build to its machine


def _build(name, source, flags, suffix=".so"):
    """The path of the compiler's output, built once for all processes. Its source lies beside it."""
    digest = hashlib.sha256((_toolchain() + _FLAGS + flags + source).encode()).hexdigest()[:16]
    library = CACHE / f"{name}-{digest}{suffix}"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".cpp").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not library.exists():
                Path(file.name).write_text(source)
                partial = library.with_suffix(".part")
                command = ["g++", *_FLAGS.split(), *flags.split(), f"-I{_HERE}", file.name, "-o", partial]
                if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                    raise KernelError(f"{name} does not compile:\n{done.stderr[:4000]}")
                partial.replace(library)
    return library


@cache
def _precompiled_header():
    """The folder in which g++ finds entry.h already parsed."""
    return _build("header", '#include "entry.h"', f"{_KERNEL_FLAGS} -c -x c++-header", "/entry.h.gch").parent


@cache
def _runtime():
    # A PyDLL keeps the interpreter lock, so launches from several threads take turns.
    path = _build("runtime", (_HERE / "runtime.cpp").read_text(), _RUNTIME_FLAGS)
    runtime = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL)
    runtime.emulator_launch.restype = ctypes.c_char_p
    return runtime


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self._code = code

    def get_function(self, name):
        return RawKernel(self._code, name)


class RawKernel:
    def __init__(self, code, expression):
        self.name = expression
        self._card = device.current_card()  # which only the runtime knows: one build serves all cards
        self._dynamic_limit = None
        # The bound may name template parameters, so its check moves into the kernel's body.
        source = _LAUNCH_BOUNDS.sub(r"\2{ emulator::launch_bounds\1;", code)
        flags = f"{_KERNEL_FLAGS} -I{_precompiled_header()} -include entry.h -Winvalid-pch"
        _runtime()
        self._path = _build(re.match(r"\w+", expression)[0], f"{source}\nEXPORT_KERNEL({expression})\n", flags)
        self._entry = _Entry.in_dll(ctypes.CDLL(self._path), "kernel_entry")
        self._parameters = self._entry.parameters[: self._entry.parameter_count]
        # The linker's padding is no part of the shared arrays.
        self.shared_size_bytes = (self._entry.shared_end - self._entry.shared_begin) // 64 * 64
        if self.shared_size_bytes > _DEFAULT_SHARED_BYTES:
            self._fail(f"{self.shared_size_bytes} bytes of static shared memory are over the limit")

    @property
    def max_dynamic_shared_size_bytes(self):
        default = _DEFAULT_SHARED_BYTES - self.shared_size_bytes
        return default if self._dynamic_limit is None else self._dynamic_limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size + self.shared_size_bytes > self._card.shared_bytes:
            self._fail(f"sm_{self._card.capability} has no room for {size} bytes of dynamic shared memory")
        self._dynamic_limit = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        shape = self._checked_shape(grid, block, shared_mem)
        # CuPy passes a host array of one element by value.
        args = [arg.flat[0] if isinstance(arg, np.ndarray) and arg.size == 1 else arg for arg in args]
        if len(args) != len(self._parameters):
            self._fail(f"it takes {len(self._parameters)} arguments, not {len(args)}")
        values = [ctypes.create_string_buffer(self._bytes(*pair), 4096) for pair in enumerate(args)]
        problem = _runtime().emulator_launch(
            ctypes.byref(self._entry),
            (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)),
            (ctypes.c_uint * 6)(*shape),
            ctypes.c_size_t(shared_mem),
            self._card.capability,
            ctypes.c_uint(next(_seeds)),
        )
        if problem:
            self._fail(problem.decode())
        self._check_guards(args)
        device.count("launches")
        device.count(self.name.partition("<")[0])

    def _checked_shape(self, grid, block, shared_bytes):
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        fits = all(1 <= size <= most for size, most in zip(grid + block, _MAX_GRID + _MAX_BLOCK, strict=True))
        if not fits or math.prod(block) > _MAX_THREADS:
            self._fail(f"grid {grid} of blocks {block} is outside the launch limits")
        if not 0 <= shared_bytes <= self.max_dynamic_shared_size_bytes:
            self._fail(f"{shared_bytes} bytes of shared memory are over max_dynamic_shared_size_bytes")
        return grid + block

    def _bytes(self, position, argument):
        parameter = self._parameters[position]
        if parameter.passing == b"p":
            if argument is None:
                return bytes(8)
            if isinstance(argument, ndarray) and argument.flags.c_contiguous and parameter.takes(argument.dtype):
                return np.uint64(argument.data.ptr if argument.size else 0).tobytes()
        elif np.isscalar(argument) and parameter.takes(np.asarray(argument).dtype):
            return np.asarray(argument).tobytes()
        given = type(argument).__name__
        if hasattr(argument, "dtype"):
            given += f" of {argument.dtype.itemsize}-byte {argument.dtype.name}"
        return self._fail(f"argument {position} must be a {parameter}, not {given}")

    def _check_guards(self, arguments):
        for position, argument in enumerate(arguments):
            if isinstance(argument, ndarray) and POOL.owner(argument._view).was_overrun():
                self._fail(f"it wrote out of bounds of argument {position}")
        holds_pointers = any(isinstance(argument, np.void) for argument in arguments)
        for block in list(POOL.allocations.values()) if holds_pointers else ():
            if (_alive := block.buffer()) is not None and block.was_overrun():
                self._fail(f"it wrote out of bounds of an array of {block.nbytes} bytes")

    def _fail(self, problem):
        raise KernelError(f"{self.name}: {problem}\nLines are those of {self._path.with_suffix('.cpp')}")
