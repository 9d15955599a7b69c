"""The fuzzy c-means loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuclust.backends.cpu.center_distances import few_at_a_time
from gpuclust.backends.protocol.fuzzy import Model

# The sums over all rows, wherever they are: see `WeightedPoints.center_sums`. Sums of parts of the rows add up.
CenterSums = Callable[[Model], np.ndarray]

_LEAST_MASS = 1e-18  # of all mass; below it a centre's pull is only the floor that shares are given
_ROUNDED_STEP = 2.0**-15  # of the centres' extent; a longer step is far above the rounding of float32


@dataclass(frozen=True)
class State:
    model: Model
    iterations: int = 0
    converged: bool = False
    step: float = np.inf  # how far the last iteration moved a centre


def iterate(
    center_sums: CenterSums,
    state: State,
    tolerance: float,
    max_iter: int,
    metric: str,
    on_step: Callable[[State], None] = lambda state: None,
    starts_rounded: bool = False,
    is_futile: Callable[[State], bool] = lambda state: False,
) -> State:
    """Go on from `state` until no centre moves further than `tolerance`, or a state `is_futile`.

    If it `starts_rounded`, passes may use float32 for as long as the steps are too long to show it.
    """
    while not state.converged and state.iterations < max_iter and not is_futile(state):
        before, numbers = state.model.centers, np.arange(len(state.model.centers))
        blur = _ROUNDED_STEP * gaps(before, before, 0 * numbers).max() if starts_rounded else 0
        may_round = bool(0 < blur < state.step)
        centers = under_metric(moved_centers(before, center_sums(replace(state.model, may_round=may_round))), metric)
        step = float(gaps(centers, before, numbers).max())
        converged = step <= tolerance and not (may_round and tolerance < blur)
        state = State(replace(state.model, centers=centers), state.iterations + 1, bool(converged), step)
        on_step(state)
    return state


def under_metric(centers: np.ndarray, metric: str) -> np.ndarray:
    """In place. Cosine centres have length 1: a shorter one would lie near, and draw, every row that fits nowhere."""
    if metric == "cosine":
        lengths = np.sqrt(np.vecdot(centers, centers))[:, None]
        centers /= np.where(lengths > 0, lengths, 1)
    return centers


def moved_centers(centers: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The weighted means that `sums` give, in their place. A centre that nothing pulls stays."""
    moved, mass = sums[:, :-1], sums[:, -1]
    is_idle = mass <= _LEAST_MASS * mass.sum()
    moved /= np.where(is_idle, 1, mass)[:, None]
    moved[is_idle] = centers[is_idle]
    return moved


def gaps(centers: np.ndarray, others: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """From each centre to its partner among `others`, without a copy of all the centres."""
    offsets = (centers[some] - others[partners[some]] for some in few_at_a_time(centers))
    return np.sqrt(np.concatenate([np.vecdot(part, part) for part in offsets]))
