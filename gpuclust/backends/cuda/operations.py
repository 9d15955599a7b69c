"""Operations of CuPy's, written as JSON, and run only so that CuPy compiles them.

As a script it takes a device's number, and runs those on its input. So it imports nothing of ours.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np


def perform(operation: str) -> None:
    """Run [name, arguments, keywords] on small arrays of ones, so that CuPy compiles it. A method's name has a dot."""
    name, arguments, keywords = json.loads(operation)
    call: Callable[..., Any] = getattr(cp.ndarray, name[1:]) if name[0] == "." else getattr(cp, name)
    call(*map(_example, arguments), **{key: _example(value) for key, value in keywords.items()})


def _example(described: Any) -> Any:
    """Strings such as "array int32 2 2", "strided float64 2", "scalar float32" and "type bool" stand for values."""
    if isinstance(described, list):
        return tuple(map(_example, described))
    match described.split() if isinstance(described, str) else None:
        case ["array", dtype, *shape]:
            return cp.asarray(np.ones(tuple(map(int, shape)), dtype))
        case ["strided", dtype, *shape]:
            return cp.asarray(np.ones((*map(int, shape), 2), dtype))[..., 0]
        case ["scalar", dtype]:
            return np.dtype(dtype).type(1)
        case ["type", dtype]:
            return np.dtype(dtype)
        case [":"]:
            return slice(None)
    return described


if __name__ == "__main__":
    cp.cuda.Device(int(sys.argv[1])).use()
    for line in sys.stdin.read().splitlines():
        perform(line)
