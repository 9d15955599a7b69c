"""What either rule finds."""

from dataclasses import dataclass

import numpy as np

from gpuclust.ants.colony import Colony
from gpuclust.backends import Array
from gpuclust.selection.choice import Choice


@dataclass(frozen=True)
class Result:
    pieces: Array  # (rows,) integers: the landmark that stands for each row, or under the classic rule its heap
    heaps: np.ndarray  # (pieces,) from 0 up, without gaps
    positions: Array  # (rows, 2) float32
    choice: Choice
    granularity: float | None = None
    colony: Colony | None = None
