"""Choosing m. With too large an m, centres fall onto each other even from perfect seeds."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.cpu.threads import one_blas_thread
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.core.blocks import by_blocks
from gpuclust.fuzzy.iteration import State, gaps
from gpuclust.fuzzy.sample import SeedSample, dense, group_means


def safe_fuzzifier(sample: SeedSample) -> float:
    """A quarter of the way to the m at which the grand mean becomes stable (Yu, Cheng and Huang), and at most 2."""
    squared = sample.squared_radii
    scales = np.divide(sample.mass / sample.mass.sum(), squared, out=np.zeros(len(sample)), where=squared > 0)
    backend = sample.backend
    mean = group_means(sample.points, sample.mass, np.zeros(len(sample), int), backend)[0]
    roots = backend.arrays.asarray(np.sqrt(scales))[:, None]

    def gram(here: slice, rows: Array) -> np.ndarray:
        directions = (rows - mean) * roots[here]
        return to_host(directions.T @ directions)

    with one_blas_thread():
        top = float(np.linalg.eigvalsh(np.sum(by_blocks(gram, sample.points, backend), axis=0))[-1])
    return 2.0 if top >= 1 / 2 else min(2.0, _rounded(1 + (1 / (1 - 2 * top) - 1) / 4))


def least_gap(centers: np.ndarray, backend: Backend) -> float:
    """Between two centres. Infinite if there is only one."""
    return float(_nearest_others(centers, backend)[1].min())


def has_collapsed(centers: np.ndarray, seeds: np.ndarray, harmless_gap: float, backend: Backend) -> bool:
    """Whether two centres are nearer than `harmless_gap`, and than half the distance of their seeds."""
    (partners, distances), seeds = _nearest_others(centers, backend), dense(seeds)
    return bool((distances < np.minimum(harmless_gap, gaps(seeds, seeds, partners) / 2)).any())


def _nearest_others(centers: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    k = len(centers)  # between masses of 2, Ward's cost is the squared distance
    partners, squared = backend.groups.ward_partners(backend.arrays.asarray(centers), np.full(k, 2.0), np.arange(k))
    return partners, np.sqrt(squared)


def without_collapse(
    run: Callable[[State], State], start: Model, harmless_gap: float, first: State, backend: Backend
) -> State:
    """Run from `first`; while centres collapse, halve m - 1 and run again from `start`."""
    state = run(first)
    while must_restart(state.model, start, harmless_gap, backend):
        state = run(State(replace(start, m=_lowered(state.model.m))))
    return state


def must_restart(model: Model, start: Model, harmless_gap: float, backend: Backend) -> bool:
    return _lowered(model.m) < model.m and has_collapsed(model.centers, start.centers, harmless_gap, backend)


def _lowered(m: float) -> float:
    return _rounded((1 + m) / 2)


def _rounded(m: float) -> float:
    """Up to the next hundredth above 1."""
    return max(math.ceil(round(100 * m, 9)), 101) / 100
