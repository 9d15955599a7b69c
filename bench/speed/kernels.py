"""The card's measured ceilings, and each kernel's share of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any
from unittest.mock import patch

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Instance, Struct, current_device
from gpuclust.backends.cuda.tile_index import TileIndex

COPY_BYTES, MATRIX_SIDE = 1 << 30, 8192
_ARITHMETIC = ("filter_codes", "least_of_groups", "multiply_distances", "multiply_sums")  # not bound by bandwidth


def _between_events(work: Callable[[], Any]) -> tuple[Any, Any]:
    start, end = cp.cuda.Event(), cp.cuda.Event()
    start.record()
    work()
    end.record()
    return start, end


def _seconds(start: Any, end: Any) -> float:
    end.synchronize()
    return cp.cuda.get_elapsed_time(start, end) / 1000


def _best_seconds(work: Callable[[], Any]) -> float:
    return min(_seconds(*_between_events(work)) for _ in range(5))


@cache
def ceilings() -> dict[str, float]:
    """Bytes a second of a copy, counting reads and writes; and FLOP a second of cuBLAS products."""
    source, target = cp.zeros(COPY_BYTES, np.uint8), cp.empty(COPY_BYTES, np.uint8)
    found = {"bandwidth": 2 * COPY_BYTES / _best_seconds(lambda: cp.copyto(target, source))}
    for dtype in "float16", "float32":
        square = cp.random.default_rng(0).standard_normal((MATRIX_SIDE,) * 2, dtype=np.float32).astype(dtype)
        found[dtype] = 2 * MATRIX_SIDE**3 / _best_seconds(lambda square=square: square.dot(square))
    return found


def _arrays_in(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        if isinstance(argument, Struct):
            yield from _arrays_in(argument.fields)
        elif isinstance(argument, cp.ndarray):
            yield argument


def profile(run: Callable[[], Any], steps: int) -> list[dict[str, Any]]:
    """Run once more with each launch between events. Kernels come slowest first.

    The bandwidth share counts each array that a launch is handed as moved once, so it is left out for a kernel
    that must be reading only part of them. Tile sweeps count their pairs, and get a share of arithmetic.
    """
    launches, counters = defaultdict(list), []
    launch, build = Instance.launch, TileIndex.__init__

    def timed_launch(instance: Instance, *arguments: Any, **options: Any) -> None:
        handed = sum({array.data.ptr: array.nbytes for array in _arrays_in(arguments)}.values())
        events = _between_events(lambda: launch(instance, *arguments, **options))
        launches[instance.expression.partition("<")[0]].append((events, handed))

    def watched_build(index: TileIndex, *arguments: Any) -> None:
        build(index, *arguments)
        counters.append((index.work, index.points.shape[1]))

    with patch.object(Instance, "launch", timed_launch), patch.object(TileIndex, "__init__", watched_build):
        run()
    kernels = []
    for name, records in launches.items():
        seconds = max(sum(_seconds(*events) for events, _ in records), 1e-9)
        kernel = {"name": name, "launches": len(records) // steps, "seconds": seconds / steps}
        share = sum(handed for _, handed in records) / seconds / ceilings()["bandwidth"]
        if name == "sweep" and counters:
            kernel["pairs"], kernel["rechecks"] = sum(work for work, _ in counters).tolist()
            ceiling = "float16" if current_device().capability >= 80 else "float32"
            operations = sum(2 * d * int(work[0]) for work, d in counters)
            kernel |= {"ceiling": ceiling, "share": operations / seconds / ceilings()[ceiling]}
        elif name not in _ARITHMETIC and share <= 1:
            kernel |= {"ceiling": "bandwidth", "share": share}
        kernels.append(kernel)
    return sorted(kernels, key=lambda kernel: -kernel["seconds"])
