"""Device arrays. NumPy does the work, after a check that CuPy would accept the call."""

import inspect
import operator
import re
import sys
from functools import cache
from types import SimpleNamespace

import cupy as real_cupy
import numpy as np

from tests.emulator import device
from tests.emulator.device import POOL

_SORTS = {"sort", "argsort"}
_KEEP_LAYOUT = {"array", "asarray", "asanyarray", "asfortranarray", "astype", "copy"}
_UFUNC_KEYWORDS = {"out", "dtype", "casting"}
_UFUNC_METHODS = {
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
    "reduce": {"add", "multiply"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
}
_shuffler = np.random.default_rng(0)


def unwrap(value, host_allowed=False):
    """`value` with NumPy views in place of its device arrays."""
    if isinstance(value, ndarray):
        return value._view
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError(f"Unsupported type {type(value)}: a host array was mixed with device arrays")
    if type(value) in (list, tuple):
        return type(value)(unwrap(item, host_allowed) for item in value)
    return value


def wrap(result, keep_layout=False):
    """A NumPy result on the device. Scalars become 0-d arrays, as in CuPy."""
    if isinstance(result, list | tuple):
        parts = [wrap(part, keep_layout) for part in result]
        return getattr(result, "_make", type(result))(parts)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    if isinstance(result, np.ndarray) and POOL.owner(result):
        view = result
    else:
        order = "F" if keep_layout and result.flags.fnc else "C"
        view = ndarray(result.shape, result.dtype, order=order)._view
        view[...] = result
    array = object.__new__(ndarray)
    array._view = view
    return array


def call(name, function, arguments, keywords, host_allowed=False):
    """Run a NumPy function on device arrays. Like a GPU, it warns of no overflow or invalid value."""
    if name in _SORTS:
        if keywords.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        keywords = {**keywords, "kind": "stable"}
    views = unwrap(arguments, host_allowed)
    with np.errstate(all="ignore"):
        result = function(*views, **{key: unwrap(value, host_allowed) for key, value in keywords.items()})
    for given in (keywords.get("out"), *arguments):
        if isinstance(given, ndarray) and result is given._view:
            return given
    return wrap(result, name in _KEEP_LAYOUT or name.endswith("_like") or "order" in keywords)


@cache
def signature_of(function):
    """The signature of a CuPy function. Compiled ones state it in their docstring."""
    try:
        return inspect.signature(function)
    except ValueError:
        stated = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1]
        without_c_types = re.sub(r"(^|, )\w+ (?=\w)", r"\1", stated)
        return inspect.signature(eval(f"lambda {without_c_types}: None", {"float": float}))


def bound(function, arguments, keywords):
    """The arguments by name, if CuPy's function takes them."""
    names = _names_of(function, len(arguments), *keywords)
    return dict(zip(names, arguments, strict=False)) | keywords


@cache
def _names_of(function, count, *keywords):
    signature_of(function).bind(*range(count), **dict.fromkeys(keywords))
    return tuple(signature_of(function).parameters)


class ufunc:
    def __init__(self, name):
        self.__name__, self._function = name, getattr(np, name)

    def __call__(self, *arguments, **keywords):
        if unknown := keywords.keys() - _UFUNC_KEYWORDS:
            raise TypeError(f"Wrong arguments {unknown} for cupy.{self.__name__}")
        for argument in arguments:
            if not (argument is None or isinstance(argument, ndarray | np.ndarray) or np.isscalar(argument)):
                raise TypeError(f"Unsupported type {type(argument)}")
        return call(self.__name__, self._function, arguments, keywords)

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        if method != "outer" and self.__name__ not in _UFUNC_METHODS.get(method, ()):
            raise NotImplementedError(f"`cupy_{self.__name__}.{method}` is not supported yet")
        return lambda *arguments, **keywords: call(method, getattr(self._function, method), arguments, keywords)


def _index(key):
    """A NumPy index that always gives an array. CuPy takes host arrays as indices too."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            part = slice(*(end if end is None else int(end) for end in (part.start, part.stop, part.step)))
        parts.append(unwrap(part, host_allowed=True))
    return (*parts, ...) if all(type(part) is int for part in parts) else tuple(parts)


class ndarray:
    __slots__ = ("__weakref__", "_view")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype=float, order="C"):
        dtype = np.dtype(dtype)
        if dtype.kind not in "biufcV" or dtype == np.longdouble:
            raise ValueError(f"Unsupported dtype {dtype}")
        lengths = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
        self._view = POOL.allocate(lengths, dtype, order)

    def get(self, stream=None, order="C", out=None, blocking=True):
        device.count("downloads")
        device.count("bytes downloaded", self.nbytes)
        device.count_largest("largest download", self.size)
        if out is None:
            return self._view.copy(order)
        np.copyto(out, self._view, casting="no")
        return out

    def set(self, arr, stream=None):
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        np.copyto(self._view, arr, casting="no")

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    @property
    def flags(self):
        flags = self._view.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._view.__array_interface__["data"][0])

    @property
    def device(self):
        return sys.modules["cupy"].cuda.Device()

    @property
    def __cuda_array_interface__(self):
        return {**self._view.__array_interface__, "version": 3, "stream": 1}

    def __dlpack__(self, **_):
        return SimpleNamespace(exported=self)  # no capsule, so that NumPy cannot open it

    def __dlpack_device__(self):
        return 2, device.current_id()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, function, method, *arguments, **keywords):
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        # NumPy turns the scalar in `np.float32(1) < array` into a 0-d array.
        arguments = [item[()] if isinstance(item, np.ndarray) and not item.ndim else item for item in arguments]
        return getattr(getattr(sys.modules["cupy"], function.__name__), method)(*arguments, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        module = sys.modules["cupy"]
        for name in function.__module__.split(".")[1:]:
            module = getattr(module, name)
        twin = getattr(module, function.__name__, None)
        return twin(*arguments, **keywords) if twin and set(types) == {ndarray} else NotImplemented

    def __getitem__(self, key):
        index = _index(key)
        if any(isinstance(part, np.ndarray) and part.dtype == bool for part in index):
            device.count("downloads")  # the size of the result
        return wrap(self._view[index])

    def __setitem__(self, key, value):
        index, value = _index(key), unwrap(value)
        if isinstance(value, list | tuple):
            raise TypeError("a list cannot be assigned to a device array")
        if all(isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype != bool for part in index):
            # Among repeated indices any one may win on a GPU.
            index = np.broadcast_arrays(*index)
            order = _shuffler.permutation(len(index[0]))
            if np.ndim(value) == self.ndim - len(index) + 1 and len(value) == len(order):
                index, value = [part[order] for part in index], value[order]
        with np.errstate(all="ignore"):
            self._view[tuple(index)] = value

    def __len__(self):
        return len(self._view)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __reduce__(self):
        return wrap, (self.get(), True)

    def __repr__(self):
        return repr(self._view)

    def __format__(self, specification):
        return format(self.get(), specification)


def _method(name):
    def method(self, *arguments, **keywords):
        bound(getattr(real_cupy.ndarray, name), (self, *arguments), keywords)
        if name == "astype" and keywords.keys() & {"casting", "subok"}:
            raise TypeError("casting and subok are not supported yet")
        return call(name, getattr(np.ndarray, name), (self, *arguments), keywords)

    return method


def _operator(name):
    def method(self, *others):
        if not all(isinstance(other, ndarray | np.ndarray) or np.isscalar(other) for other in others):
            if isinstance(others[0], list | tuple):
                raise TypeError(f"Unsupported type {type(others[0])}")
            return NotImplemented
        return call(name, getattr(np.ndarray, name), (self, *others), {})

    return method


def _add_members():
    for name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"):
        setattr(ndarray, name, property(operator.attrgetter(f"_view.{name}")))
    for name in ("T", "mT", "real", "imag"):
        setattr(ndarray, name, property(lambda self, name=name: wrap(getattr(self._view, name))))
    for kind in (bool, int, float):
        setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self.get()))
    binary = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
    others = "lt le eq ne gt ge neg pos abs invert matmul divmod".split()  # noqa: SIM905
    for name in (*others, *(side + name for name in binary for side in ("", "r", "i"))):
        setattr(ndarray, f"__{name}__", _operator(f"__{name}__"))
    for name in set(dir(real_cupy.ndarray)) - set(dir(ndarray)):
        if not name.startswith("_") and callable(getattr(np.ndarray, name, None)):
            setattr(ndarray, name, _method(name))


_add_members()
