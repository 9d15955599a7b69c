"""Turning rows under a metric into points whose squared Euclidean distances are safe to compute, and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend
from gpuclust.errors import InputError

# Values are left alone while the largest lies in this range, where its square fits float32 with room to spare.
_SAFE_MAGNITUDES = (2.0**-20, 2.0**50)
_RESCALED_EXPONENT = 40
# Past this ratio, squared distances among the smaller rows would underflow even in float64.
_WIDEST_SPAN = 1e120
_LARGEST_VALUE = 1e300  # leaves room for any distance, and sums of them, to stay finite


@dataclass(frozen=True)
class Space:
    """Cosine is Euclidean on unit rows, reported as 1 - cos. Extreme values are scaled, exactly, by 2**exponent."""

    metric: str
    exponent: int = 0

    def transform(self, rows: Array, backend: Backend) -> Array:
        """The points that searches work on. Under cosine, leave out the `zero_rows` first."""
        if self.metric == "cosine":
            return backend.rows.unit_rows(rows)
        return _times_power_of_two(rows.astype(np.float64), self.exponent) if self.exponent else rows

    def distance(self, squared: Any) -> Any:
        """Squared distances between points, as distances between the user's rows."""
        if self.metric == "cosine":
            return squared / 2
        return _times_power_of_two(np.sqrt(squared), -self.exponent)

    def squared_limit(self, radius: float | None) -> float:
        """The largest squared distance that is reported as at most `radius`."""
        if radius is None:
            return math.inf
        if self.metric == "cosine":
            return 2 * float(radius)
        scaled = _times_power_of_two(float(radius), self.exponent)
        limit = scaled * scaled
        while math.sqrt(limit) > scaled:
            limit = math.nextafter(limit, 0)
        while limit < math.inf and math.sqrt(math.nextafter(limit, math.inf)) <= scaled:
            limit = math.nextafter(limit, math.inf)
        return limit


def _times_power_of_two(values: Any, exponent: int) -> Any:
    # In two steps, since 2**exponent itself may overflow.
    return values * 2.0 ** (exponent // 2) * 2.0 ** (exponent - exponent // 2) if exponent else values


def choose_space(metric: str, backend: Backend, *matrices: Array) -> Space:
    """A space that holds the rows of all `matrices`. Errors name a row of the matrix with the largest value."""
    if metric == "cosine":
        return Space(metric)
    magnitudes = [backend.rows.magnitudes(rows) for rows in matrices]
    return space_for(metric, backend, magnitudes, lambda holder, row: matrices[holder][row])


def space_for(metric: str, backend: Backend, magnitudes: list[Array], read: Callable[[int, int], Array]) -> Space:
    """`choose_space` from each matrix's row magnitudes. read(matrix number, row) is needed only for an error."""
    if metric == "cosine":
        return Space(metric)
    largest, holder = max((float(sizes.max()), number) for number, sizes in enumerate(magnitudes))
    if largest == 0 or _SAFE_MAGNITUDES[0] <= largest <= _SAFE_MAGNITUDES[1]:
        return Space(metric)
    sizes = backend.xp.concatenate(magnitudes)
    dwarfed = int(((sizes > 0) & (sizes < largest / _WIDEST_SPAN)).sum())
    if largest > _LARGEST_VALUE or dwarfed > 1:
        row = int(magnitudes[holder].argmax())
        column = int(abs(read(holder, row)).argmax())
        fault = f"the limit is {_LARGEST_VALUE:g}" if dwarfed <= 1 else f"other rows are {_WIDEST_SPAN:g} times smaller"
        raise InputError(f"X has a value of size {largest:g} at row {row}, column {column}, and {fault}")
    return Space(metric, _RESCALED_EXPONENT - math.frexp(largest)[1])


def zero_rows(rows: Array, metric: str, backend: Backend) -> Array:
    """(n,) bool: the rows that have no direction, and so no place, under the cosine metric."""
    if metric == "cosine":
        return backend.rows.magnitudes(rows) == 0
    return backend.xp.zeros(len(rows), bool)
