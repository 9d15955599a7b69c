"""The fuzzy c-means loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuclust.backends.protocol.fuzzy import Model

# The sums over all rows, wherever they are: see `Rows.center_sums`. Sums of parts of the rows add up.
CenterSums = Callable[[Model], np.ndarray]

_LEAST_MASS = 1e-18  # of all mass; below it a centre's pull is only the floor that shares are given


@dataclass(frozen=True)
class State:
    model: Model
    iterations: int = 0
    converged: bool = False


def iterate(
    center_sums: CenterSums,
    state: State,
    tolerance: float,
    max_iter: int,
    metric: str,
    on_step: Callable[[State], None] = lambda state: None,
) -> State:
    """Go on from `state` until no centre moves further than `tolerance`."""
    while not state.converged and state.iterations < max_iter:
        centers = under_metric(moved_centers(state.model.centers, center_sums(state.model)), metric)
        step = np.linalg.norm(centers - state.model.centers, axis=1).max()
        state = State(replace(state.model, centers=centers), state.iterations + 1, bool(step <= tolerance))
        on_step(state)
    return state


def under_metric(centers: np.ndarray, metric: str) -> np.ndarray:
    """Cosine centres have length 1. A shorter one would lie near, and draw, every row that fits nowhere well."""
    if metric != "cosine":
        return centers
    lengths = np.linalg.norm(centers, axis=1, keepdims=True)
    return centers / np.where(lengths > 0, lengths, 1)


def moved_centers(centers: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The weighted means that `sums` give. A centre that nothing pulls stays."""
    mass = sums[:, -1:]
    return np.divide(sums[:, :-1], mass, out=centers.copy(), where=mass > _LEAST_MASS * mass.sum())
