"""What either rule finds."""

from dataclasses import dataclass, field

import numpy as np

from gpuclust.backends import Array


@dataclass(frozen=True)
class Result:
    heaps: Array  # (objects,) integers from 0 to count - 1
    count: int
    positions: Array  # (objects, 2) float32
    reason: str
    granularity: float | None = None
    candidate_counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    count_scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
