"""A model's values as JSON and a list of arrays, and back. docs/dev/formats.md gives the format."""

import math
import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from gpuclust.backends import is_on_device, to_host
from gpuclust.core.validation import is_row_source
from gpuclust.errors import InputError
from gpuclust.persistence.kinds import KINDS, kind_of
from gpuclust.persistence.migrations import from_version_1

FORMAT_VERSION = 2
# These describe one machine or one job. A loaded model has their defaults.
_LOCAL_PARAMETERS = {"checkpoint", "memory_limit", "memory", "transform_input"}


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """`value` in JSON's types. `store` keeps an array or row source and returns its name."""
    stored: dict[int, tuple[Any, Any]] = {}  # holds each array too, so that its id stays its own

    def node(value: Any) -> Any:
        if isinstance(value, np.ndarray) or is_on_device(value) or is_row_source(value):
            if id(value) not in stored:
                stored[id(value)] = value, array_node(value if is_row_source(value) else to_host(value))
            return stored[id(value)][1]
        if isinstance(value, np.number | np.bool):
            return {"scalar": node(value.item()), "dtype": value.dtype.name}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, list):
            return list(map(node, value))
        if isinstance(value, tuple):
            return {"tuple": list(map(node, value))}
        if isinstance(value, set | frozenset):
            return {"set": list(map(node, sorted(value)))}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": nodes(value)}
        kind, (parameters, state) = kind_of(value), _parts(value)
        return {"object": kind, "parameters": nodes(parameters), "state": nodes(state)}

    def nodes(values: dict[str, Any]) -> dict[str, Any]:
        return {name: node(value) for name, value in values.items()}

    def array_node(array: Any) -> Any:
        if array.dtype != object:
            return {"array": store(array), "dtype": array.dtype.str, "shape": list(array.shape)}
        if array.ndim != 1 or not all(isinstance(text, str) for text in array):
            raise InputError("a model file cannot hold an array of Python objects")
        return {"strings": array.tolist()}

    return node(value)


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that build `value`, and the attributes that fitting added."""
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}, {}
    parameters = value.get_params(deep=False)
    state = {name: held for name, held in vars(value).items() if name not in parameters and _is_state(value, name)}
    if parameters.get("backend") == "cuda":
        parameters["backend"] = "auto"  # or the model would refuse to predict on a laptop
    if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
        parameters["random_state"] = None  # only fitting draws from it
    if not isinstance(parameters.get("init", ""), str):
        parameters["init"] = value.cluster_centers_  # first centres are often rows of the input
    return _portable(parameters), state


def _portable(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name not in _LOCAL_PARAMETERS}


def _is_state(instance: Any, name: str) -> bool:
    """A stored attribute may not stand in for a method or a property."""
    return not hasattr(type(instance), name) and name not in _LOCAL_PARAMETERS


def decode(node: Any, fetch: Callable[[str], np.ndarray], version: int = FORMAT_VERSION) -> Any:
    """The inverse of `encode`. Raises ValueError, TypeError or KeyError if `node` makes no sense."""
    match node:
        case None | str() | int() | float():
            return node
        case list():
            return [decode(item, fetch, version) for item in node]
        case {"tuple": list(items)}:
            return tuple(decode(items, fetch, version))
        case {"set": list(items)}:
            return frozenset(decode(items, fetch, version))
        case {"dict": dict(entries)}:
            return {name: decode(item, fetch, version) for name, item in entries.items()}
        case {"float": str(text)}:
            return float(text)
        case {"scalar": number, "dtype": str(name)} if np.dtype(name).kind in "biuf":
            return np.dtype(name).type(decode(number, fetch))
        case {"strings": list(texts)}:
            return np.array(list(map(str, texts)), dtype=object)
        case {"array": str(name), "dtype": str(dtype), "shape": list(shape)}:
            array = fetch(name)
            if (array.dtype.str, list(array.shape)) != (dtype, shape):
                raise ValueError(f"{name} is {array.dtype.str} {list(array.shape)}, not {dtype} {shape}")
            return array
        case {"object": str(name), "parameters": dict(parameters), "state": dict(state)}:
            parameters, state = (decode({"dict": part}, fetch, version) for part in (_portable(parameters), state))
            return _rebuild(from_version_1(name, parameters, state) if version == 1 else name, parameters, state)
    raise ValueError(f"{node!r:.60} is no value")


def _rebuild(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    if name not in KINDS:
        raise ValueError(f"{name!r:.60} is not a kind of object that gpuclust stores")
    instance = KINDS[name].type()(**parameters)
    for attribute, value in state.items():
        if attribute in parameters or not _is_state(instance, attribute):
            raise ValueError(f"{name} has no attribute {attribute!r:.60}")
        setattr(instance, attribute, value)
    KINDS[name].check(instance)
    return instance
