"""Counting in masks, on either backend."""

import numpy as np

from gpuclust.backends.protocol import Array


def count_true(mask: Array) -> int:
    """Use it for `any`, `all`, `count_nonzero` and `sum` of a whole mask, for each of which CuPy compiles for seconds.

    CuPy comes with sums of int64 and floats compiled, and with the minima and maxima of all numbers.
    """
    return int(np.count_nonzero(mask) if isinstance(mask, np.ndarray) else mask.astype(np.int64).sum())
