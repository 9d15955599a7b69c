"""The passes of fuzzy c-means.

With t = (least squared distance of a row) / (its squared distance to a centre) and p = t ** (1 / (m - 1)), the
membership is u = p / sum(p), and u ** m = p * t / sum(p) ** m. At m = 1 a row is shared by its nearest centres only.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.streams import RowStream


@dataclass(frozen=True)
class Model:
    centers: np.ndarray  # (k, d) float64, on the host
    m: float
    reach: float = np.inf  # a row at a greater squared distance from every centre pulls none
    may_round: bool = False  # whether `center_sums` may treat float64 rows as float32


@dataclass(frozen=True)
class Assignment:
    """What one batch of rows makes of the centres."""

    first_row: int
    labels: Array  # (rows,) int32: the nearest centre, the lowest of equals
    squared: Array  # (rows,) the squared distance to it
    membership: Array  # (rows,) the membership in it
    # (4, blocks) float64 weighted sums over fixed blocks of rows: the objective, u ** 2, -u ln u, and (unweighted)
    # the count of rows out of reach, which the objective leaves out.
    measures: Array
    memberships: Array | None  # (rows, k), if asked for


class FuzzyPrimitives(Protocol):
    """`weights` is None or (n,) on the backend, of the rows' type. Results do not depend on the memory limit."""

    def center_sums(self, rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
        """(k, d + 1) float64 on the host: the sum of w * u ** m * row, then of w * u ** m."""

    def assign(
        self, rows: RowStream, weights: Array | None, model: Model, keep_memberships: bool = False
    ) -> Iterator[Assignment]:
        """The assignment of each batch in turn."""
