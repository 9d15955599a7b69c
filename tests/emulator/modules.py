"""Stand-ins for `cupy` and `cupyx.scipy.sparse`. They have no name or keyword that the real ones lack."""

import time
from contextlib import AbstractContextManager
from types import ModuleType

import cupy as real_cupy
import numpy as np
import scipy.sparse
from cupy.random import Generator as RealGenerator

from tests.emulator import device
from tests.emulator.arrays import bound, call, ndarray, ufunc, unwrap, wrap
from tests.emulator.device import POOL
from tests.emulator.kernels import RawModule

_MAKERS = {"arange", "eye", "full", "identity", "indices", "linspace", "logspace", "ones", "tri", "zeros"}
_MAKERS |= {"tril_indices", "triu_indices"}
_TAKE_SEQUENCES = {"broadcast_arrays", "column_stack", "concatenate", "hstack", "meshgrid", "stack", "vstack"}
_TAKE_NO_ARRAY_FIRST = _MAKERS | {"einsum", "isscalar", "result_type", "can_cast", "ndim", "shape"}
_TAKE_HOST_ARRAYS = {"percentile", "quantile"}
_GIVE_HOST_VALUES = {"shape", "ndim", "size", "result_type", "can_cast", "isscalar"}
_WAIT_FOR_A_SIZE = {"argwhere", "bincount", "flatnonzero", "nonzero", "unique"}


def _function(name, real, twin):
    def function(*arguments, **keywords):
        given = bound(real, arguments, keywords)
        arrays = list(given.values())[:1]
        if name in _TAKE_SEQUENCES:
            arrays = arrays[0]
        if name == "searchsorted" and not isinstance(given["v"], int | float):
            arrays.append(given["v"])
        if name not in _TAKE_NO_ARRAY_FIRST and not all(isinstance(array, ndarray) for array in arrays):
            raise TypeError(f"cupy.{name} takes device arrays, not {[type(array) for array in arrays]}")
        if name in _WAIT_FOR_A_SIZE:
            device.count("downloads")
        if name in _GIVE_HOST_VALUES:
            return twin(*unwrap(arguments), **keywords)
        result = call(name, twin, arguments, keywords, name in _TAKE_HOST_ARRAYS)
        return wrap(np.asarray(result)) if isinstance(result, int | float) else result

    return function


class _Mirror(ModuleType):
    """Serves each name of a CuPy module from its NumPy twin."""

    def __init__(self, real, twin, **members):
        super().__init__(real.__name__)
        vars(self).update(members, _real=real, _twin=twin, __spec__=real.__spec__)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, twin = getattr(self._real, name), getattr(self._twin, name, None)
        if real is twin or isinstance(real, float):
            member = real
        elif isinstance(twin, np.ufunc) and twin.signature is None:
            member = ufunc(name)
        elif isinstance(twin, np.ufunc):
            member = lambda *arguments, **keywords: call(name, twin, arguments, keywords)  # noqa: E731
        elif callable(twin) and not isinstance(twin, type):
            member = _function(name, real, twin)
        else:
            raise AttributeError(f"{self.__name__}.{name} is not emulated")
        setattr(self, name, member)
        return member


def _adopted(source):
    """`source` as NumPy sees it; a view where it is device memory."""
    if isinstance(source, ndarray) or not hasattr(source, "__cuda_array_interface__"):
        return unwrap(source, host_allowed=True)
    facts = source.__cuda_array_interface__
    address = facts["data"][0]
    for block in list(POOL.allocations.values()):
        if 0 <= (offset := address - block.address) <= block.nbytes:
            layout = block.buffer(), block.offset + offset, facts.get("strides")
            return np.ndarray(facts["shape"], facts["typestr"], *layout)
    raise ValueError(f"{address:#x} is no device address")


def _converter(name):
    def convert(source, *arguments, **keywords):
        bound(getattr(real_cupy, name), (source, *arguments), keywords)
        keywords.pop("blocking", None)
        result = getattr(np, name)(_adopted(source), *arguments, **keywords)
        return source if isinstance(source, ndarray) and result is source._view else wrap(result, True)

    return convert


def _empty_like(prototype, dtype=None, order="K", shape=None):
    model = np.empty_like(unwrap(prototype), dtype, order, shape=shape)
    return ndarray(model.shape, model.dtype, "F" if model.flags.fnc else "C")


class _Generator:
    def __init__(self, seed=None):
        self._twin = np.random.default_rng(seed)

    def __getattr__(self, name):
        getattr(RealGenerator, name)
        return lambda *arguments, **keywords: call(name, getattr(self._twin, name), arguments, keywords)


class _Stream(AbstractContextManager):
    """Work is done by the time that a call returns, so streams and devices have nothing to wait for."""

    ptr = 0

    def __init__(self, *_, **__):
        pass

    def __exit__(self, *_):
        pass

    def synchronize(self):
        pass

    def record(self, event=None):
        event = event or _Event()
        event.record(self)
        return event

    def wait_event(self, event):
        assert event.seconds, "the event was never recorded"


class _Device(_Stream):
    id = property(lambda _: device.current_id())
    compute_capability = property(lambda _: str(device.current_card().capability))
    mem_info = property(lambda _: _memory_info())


class _Event(_Stream):
    def record(self, stream=None):
        self.seconds = time.perf_counter()


def _memory_info():
    return device.TOTAL_BYTES - POOL.total_bytes(), device.TOTAL_BYTES


def _properties(device_id):
    card = device.CARDS[device_id]
    return {
        "name": f"Emulated sm_{card.capability}".encode(),
        "major": card.capability // 10,
        "minor": card.capability % 10,
        "multiProcessorCount": 2,  # few, so that grid-stride loops loop on small inputs
        "sharedMemPerBlockOptin": card.shared_bytes,
        "totalGlobalMem": device.TOTAL_BYTES,
    }


class csr_matrix:
    def __init__(self, parts, shape):
        if not all(isinstance(part, ndarray) and part.ndim == 1 for part in parts):
            raise ValueError("data, indices and indptr should be 1-D device arrays")
        if parts[0].dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self.data, self.shape, self.dtype, self.nnz = parts[0], shape, parts[0].dtype, parts[0].size
        self.indices, self.indptr = (part.astype(np.int32, copy=False) for part in parts[1:])

    def get(self):
        return scipy.sparse.csr_matrix((self.data.get(), self.indices.get(), self.indptr.get()), self.shape)

    def toarray(self):
        return wrap(self.get().toarray())


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def build():
    """The stand-ins, by their names in `sys.modules`."""
    runtime = _module(
        "cupy.cuda.runtime",
        CUDARuntimeError=real_cupy.cuda.runtime.CUDARuntimeError,
        deviceSynchronize=lambda: None,
        driverGetVersion=lambda: 13000,
        getDevice=device.current_id,
        getDeviceCount=lambda: 1,
        getDeviceProperties=_properties,
        memGetInfo=_memory_info,
        runtimeGetVersion=lambda: 13000,
    )
    memory = _module("cupy.cuda.memory", OutOfMemoryError=device.OutOfMemoryError)
    _Stream.null = _Stream()
    cuda = _module(
        "cupy.cuda",
        Device=_Device,
        Event=_Event,
        Stream=_Stream,
        alloc_pinned_memory=lambda size: bytearray(b"\xff" * size),
        get_current_stream=_Stream,
        get_elapsed_time=lambda start, end: 1000 * (end.seconds - start.seconds),
        is_available=lambda: True,
        memory=memory,
        nvrtc=real_cupy.cuda.nvrtc,
        runtime=runtime,
    )
    cupy = _Mirror(
        real_cupy,
        np,
        __version__=real_cupy.__version__,
        RawModule=RawModule,
        asnumpy=lambda array: array.get() if isinstance(array, ndarray) else np.asarray(array),
        cuda=cuda,
        empty=ndarray,
        empty_like=_empty_like,
        from_dlpack=lambda array: array.__dlpack__(stream=1).exported[...],
        get_array_module=lambda *arrays: cupy if any(isinstance(a, ndarray) for a in arrays) else np,
        get_default_memory_pool=lambda: POOL,
        linalg=_Mirror(real_cupy.linalg, np.linalg),
        ndarray=ndarray,
        random=_module("cupy.random", default_rng=_Generator),
        **{name: _converter(name) for name in ("array", "asarray", "asanyarray")},
    )
    sparse = _module(
        "cupyx.scipy.sparse", csr_matrix=csr_matrix, issparse=lambda matrix: isinstance(matrix, csr_matrix)
    )
    scipy_twin = _module("cupyx.scipy", sparse=sparse)
    modules = cupy, cuda, runtime, memory, _module("cupyx", scipy=scipy_twin), scipy_twin, sparse
    return {module.__name__: module for module in modules}
