"""Choosing m. With too large an m, centres fall onto each other even from perfect seeds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuclust.backends.cpu.center_distances import nearest_others
from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.fuzzy.iteration import State, gaps
from gpuclust.fuzzy.sample import SeedSample

_LEAST_M = 1.02


def safe_fuzzifier(sample: SeedSample) -> float:
    """A quarter of the way to the m at which the grand mean becomes stable (Yu, Cheng and Huang), and at most 2."""
    squared = sample.squared_radii
    scales = np.divide(sample.mass / sample.mass.sum(), squared, out=np.zeros(len(sample)), where=squared > 0)
    offsets = sample.points - np.average(sample.points, axis=0, weights=sample.mass)
    with one_blas_thread():
        top = float(np.linalg.eigvalsh((offsets.T * scales) @ offsets)[-1])
    return 2.0 if top >= 1 / 2 else min(2.0, _rounded(1 + (1 / (1 - 2 * top) - 1) / 4))


def least_gap(centers: np.ndarray) -> float:
    """Between two centres. Infinite if there is only one."""
    return float(gaps(centers, centers, nearest_others(centers)[0]).min()) if len(centers) > 1 else np.inf


def has_collapsed(centers: np.ndarray, seeds: np.ndarray, harmless_gap: float) -> bool:
    """Whether two centres are nearer than `harmless_gap`, and than half the distance of their seeds."""
    partners = nearest_others(centers)[0]
    return bool((gaps(centers, centers, partners) < np.minimum(harmless_gap, gaps(seeds, seeds, partners) / 2)).any())


def without_collapse(run: Callable[[State], State], start: Model, harmless_gap: float, first: State) -> State:
    """Run from `first`; while centres collapse, halve m - 1 and run again from `start`."""
    state = run(first)
    while state.model.m > _LEAST_M and has_collapsed(state.model.centers, start.centers, harmless_gap):
        state = run(State(replace(start, m=_rounded((1 + state.model.m) / 2))))
    return state


def _rounded(m: float) -> float:
    return max(round(m, 3), _LEAST_M)
