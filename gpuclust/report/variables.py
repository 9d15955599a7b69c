"""A table's columns as people know them: one variable for each, however it was encoded for the clustering."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.preprocessing.fields import Field, first_columns
from gpuclust.report.words import amount, degrees

_NO_LEVEL = ("(other)", "(empty)")
_QUARTERS = np.add.outer([-1e-9, 1e-9], [0.25, 0.5, 0.75])  # just below, and just above


@dataclass(frozen=True)
class Variable:
    """A column's values in some of the rows. A category's are positions in `levels`; NaN is missing."""

    name: str
    kind: str  # "number", "date" (days since 1970), "flag" or "category"
    values: np.ndarray
    weights: np.ndarray  # how many rows each value stands for
    levels: tuple[str, ...] = ()
    is_coordinate: bool = False

    def among(self, rows: np.ndarray, weights: np.ndarray) -> "Variable":
        return replace(self, values=self.values[rows], weights=weights)

    @property
    def is_amount(self) -> bool:
        return self.kind in ("number", "date")

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(np.where(np.isfinite(self.values), self.values, np.inf), return_inverse=True)

    @cached_property
    def distinct(self) -> np.ndarray:
        """The known values, ascending."""
        return self._unique[0][np.isfinite(self._unique[0])]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `distinct`; one past its end if the value is missing."""
        return self._unique[1]

    def tally(self, rows: Any = slice(None)) -> np.ndarray:
        """The weight of each distinct value among these rows."""
        return np.bincount(self.codes[rows], self.weights[rows], self.distinct.size + 1)[:-1]

    @cached_property
    def totals(self) -> np.ndarray:
        return self.tally()

    @cached_property
    def distinct_ranks(self) -> np.ndarray:
        """The share of the rows below each distinct value, counting half of those that equal it."""
        shares = self.totals / (self.totals.sum() or 1)
        return np.cumsum(shares) - shares / 2

    @cached_property
    def ranks(self) -> np.ndarray:
        return np.append(self.distinct_ranks, np.nan)[self.codes]

    @cached_property
    def up_to(self) -> np.ndarray:
        """The weight of the rows up to each distinct value."""
        return self.totals.cumsum()

    @cached_property
    def quartiles(self) -> np.ndarray:
        """Halfway between two values where one falls between them, as a median does."""
        return self._reaching(_QUARTERS * self.up_to[-1]) if self.distinct.size else np.full(3, np.nan)

    def quartiles_without(self, part: "Variable") -> np.ndarray:
        """Those of the rows outside `part`, in a time that grows with the part alone."""
        weights = _QUARTERS * (self.up_to[-1] - part.up_to[-1])
        others_up_to = self.up_to[np.searchsorted(self.distinct, part.distinct)] - part.up_to
        return self._reaching(weights + np.append(0, part.up_to)[np.searchsorted(others_up_to, weights)])

    def _reaching(self, weights: np.ndarray) -> np.ndarray:
        return (self.distinct[np.searchsorted(self.up_to, weights)] / 2).sum(axis=0)

    def spell(self, value: float) -> str:
        if not np.isfinite(value):
            return "missing"
        if self.is_coordinate:
            return degrees(value)
        if self.is_amount:
            return amount(value, self.quartiles.tolist(), self.kind == "date")
        return self.levels[int(value)]


def variables_of(
    matrix: Any, fields: Sequence[Field], weights: np.ndarray, unused: Container[str] = ()
) -> Iterator[Variable]:
    """`fields` say which adjacent columns of `matrix` belong together."""
    matrix = matrix.tocsc() if sparse.issparse(matrix) else matrix
    for field, first in first_columns(fields):
        span = slice(first, first + field.width)
        if field.name in unused:
            continue
        block = matrix[:, span].toarray() if sparse.issparse(matrix) else np.asarray(matrix[:, span])
        if field.kind == "category":
            codes = np.where((block == 1).any(axis=1), (block == 1).argmax(axis=1), field.width + np.isnan(block[:, 0]))
            yield Variable(field.name, "category", codes.astype(np.float64), weights, (*field.levels, *_NO_LEVEL))
            continue
        for name, values in zip(field.value_names(), block.T.astype(np.float64, "C"), strict=True):
            if field.kind == "flag" or (field.kind == "number" and _is_flag(values)):
                yield Variable(name, "flag", values, weights, ("no", "yes"))
            else:
                kind = "date" if field.kind == "date" else "number"
                yield Variable(name, kind, values, weights, is_coordinate="itude" in field.role)


def _is_flag(values: np.ndarray) -> bool:
    is_one = values == 1
    return bool(is_one.any() and (is_one | (values == 0) | np.isnan(values)).all())
