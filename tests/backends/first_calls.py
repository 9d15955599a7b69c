"""Records under the emulator what first calls compile. Run as a module, it rewrites the backend's first_calls.json."""

import json
import traceback
import warnings
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gpuclust
from bench.datasets import blobs
from tests import emulator

_VIEWS = {"reshape", "ravel", "view", "transpose", "broadcast_to", "squeeze", "zeros", "zeros_like"}
_ESTIMATORS = ("MSTClustering", "HDBSCAN", "FuzzyCMeans", "AntClustering")
_SHAPES = ((3, "float32"), (32, "float32"), (48, "float32"), (48, "float64"), (100, "float32"))
_FITS = [
    (name, *shape, "cosine" if name == "AntClustering" else "euclidean") for shape in _SHAPES for name in _ESTIMATORS
]
_FITS += [("DBSCAN", d, "float32", "euclidean") for d in (3, 32, 48, 100)]
_FITS += [
    (name, 100, dtype, "cosine") for dtype in ("float32", "float16") for name in ("MSTClustering", "HDBSCAN", "DBSCAN")
]


class Recording:
    def __init__(self):
        self.steps = {}  # an ordered set
        self.slow_reductions = defaultdict(set)  # by where they are asked for

    def add(self, name, arguments, keywords):
        arrays = [argument for argument in arguments if hasattr(argument, "_view")]
        if _is_compiled_with_cub(name.lstrip("."), arrays, arguments, keywords):
            place = next(frame for frame in reversed(traceback.extract_stack()) if "/gpuclust/" in frame.filename)
            self.slow_reductions[f"{place.filename.rpartition('/gpuclust/')[2]}:{place.lineno}"].add(name)
        # CuPy builds a reduction anew for each length up to 2,048.
        length = 4096 if len(arguments) == len(arrays) == 1 and arrays[0].ndim == 1 else 2
        keywords = {key: _described(value, length) for key, value in keywords.items()}
        self.steps[json.dumps([name, _described(arguments, length), keywords])] = None


def _is_compiled_with_cub(name, arrays, arguments, keywords):
    """CuPy compiles a reduction along a contiguous axis with CUB's headers, unless its wheel holds it ready."""
    if not arrays:
        return False
    axis, dtype = keywords.get("axis", arguments[1] if len(arguments) > 1 else None), arrays[0].dtype
    flags = arrays[0].flags
    inner_axes = (None, -1, arrays[0].ndim - 1) if flags.c_contiguous else (None, 0) if flags.f_contiguous else ()
    if not (axis is None or isinstance(axis, int)) or axis not in inner_axes:
        return False
    is_summed = dtype.kind == "f" or dtype.itemsize == 8
    is_ready = {"any": False, "all": False, "count_nonzero": False, "sum": is_summed, "mean": dtype.kind == "f"}
    is_ready |= dict.fromkeys(("min", "max"), dtype.kind != "b")
    is_ready |= dict.fromkeys(("argmin", "argmax"), dtype.kind != "b" and axis is None)
    return not is_ready.get(name, True)


def _described(value, length):
    if isinstance(value, tuple | list):
        return [_described(part, length) for part in value]
    if hasattr(value, "_view") or isinstance(value, np.ndarray):
        layout = "array" if value.flags.c_contiguous else "strided"
        shape = (1 if size == 1 and value.ndim > 1 else length for size in value.shape)
        return " ".join([layout, value.dtype.name, *map(str, shape)])
    if isinstance(value, np.generic):
        return f"scalar {value.dtype.name}"
    if isinstance(value, type | np.dtype):
        return f"type {np.dtype(value).name}"
    if isinstance(value, slice) or value is Ellipsis:
        return ":"
    return min(max(value, -1), 2) if type(value) is int else 1.0 if type(value) is float else value


@contextmanager
def recording():
    from gpuclust.backends.cuda.launch import Instance
    from tests.emulator import arrays, modules

    record, call, launch = Recording(), arrays.call, Instance.launch
    get, put = arrays.ndarray.__getitem__, arrays.ndarray.__setitem__

    def spy_call(name, function, arguments, keywords, *rest):
        if name not in _VIEWS:
            record.add("." * (function is getattr(np.ndarray, name, None)) + name, arguments, keywords)
        return call(name, function, arguments, keywords, *rest)

    def gathers(key):
        return any(hasattr(part, "flags") and part.ndim for part in (key if isinstance(key, tuple) else (key,)))

    def spy_get(array, key):
        if gathers(key):
            record.add(".__getitem__", (array, key), {})
        return get(array, key)

    def spy_put(array, key, value):
        record.add(".__setitem__", (array, key, value) if gathers(key) else (get(array, key), (), value), {})
        put(array, key, value)

    def spy_launch(instance, *arguments, **keywords):
        record.steps[instance.build] = None
        launch(instance, *arguments, **keywords)

    spies = [(arrays, "call", spy_call), (modules, "call", spy_call), (Instance, "launch", spy_launch)]
    spies += [(arrays.ndarray, "__getitem__", spy_get), (arrays.ndarray, "__setitem__", spy_put)]
    with ExitStack() as stack:
        for spy in spies:
            stack.enter_context(patch.object(*spy))
        yield record


def record_fit(name, d, dtype, metric):
    """Sizes are turned down, so that a small input takes the paths of a large one."""
    from gpuclust.backends.cuda import direct_index, search, tile_index, wide_index

    searches_all_rows = [
        patch.object(search, "tile_rows", lambda n, d: 60),
        patch.object(direct_index, "_MOST_WORK", 0),
        patch.multiple(tile_index, _PAIRS_WORTH_A_NEW_LAYOUT=0, _FEWEST_TILES_FOR_SYMMETRY=2),
        patch.multiple(wide_index, _LEAST_WORK=0, _FEWEST_ROWS_A_TILE=0),
    ]
    patches = {
        "FuzzyCMeans": [patch("gpuclust.fuzzy.seeding.SAMPLE_SIZE", 80)],
        "AntClustering": [patch("gpuclust.ants.memory_rule.LANDMARKS", 150)],
    }.get(name, searches_all_rows)
    rows, estimator = blobs(200, d, 4)[0].astype(dtype), getattr(gpuclust, name)(backend="cuda", metric=metric)
    with ExitStack() as stack, patch("gpuclust.graph.group_graph._FEW_LINKS", 0), recording() as record:
        for each in patches:
            stack.enter_context(each)
        if name == "DBSCAN":
            estimator.set_params(eps=0.1 if metric == "cosine" else 3 * d**0.5).fit(rows)  # so many pairs take a tree
            estimator.eps = 0.03 if metric == "cosine" else 1.25 * d**0.5
        estimator.fit(rows)
        if "n_clusters" in estimator.get_params():
            estimator.set_params(n_clusters=7).fit(rows)
    return record


def _can_replay(step):
    from gpuclust.backends.cuda.operations import perform

    try:
        return not isinstance(step, str) or perform(step) is None
    except Exception:
        return False


def main():
    emulator.install()
    from gpuclust.backends.cuda import compiling

    warnings.simplefilter("ignore")
    calls, slow = {}, {}
    for fit in _FITS:
        record = record_fit(*fit)
        calls[fit] = steps = list(filter(_can_replay, record.steps))
        ours, slow = sum(not isinstance(step, str) for step in steps), slow | record.slow_reductions
        print(f"{fit}: {ours} kernels, {len(steps) - ours} of {len(record.steps) - ours} operations")
    for place, names in sorted(slow.items()):
        print(f"compiled with CUB, for seconds: {place} {' '.join(names)}")
    numbers = {step: number for number, step in enumerate(dict.fromkeys(sum(calls.values(), [])))}  # noqa: RUF017
    listed = ",\n".join(map(json.dumps, numbers))
    fits = ",\n".join(
        json.dumps([*fit, " ".join(str(numbers[step]) for step in steps)]) for fit, steps in calls.items()
    )
    text = f'{{"steps": [\n{listed}\n],\n"fits": [\n{fits}\n]}}\n'
    Path(compiling.__file__).with_name("first_calls.json").write_text(text)


if __name__ == "__main__":
    main()
