"""Inputs that fill a card, and an index's answers on them, for comparing one kernel with another."""

from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import current_device
from gpuclust.backends.cuda.units import UnitRows
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Tiling

Build = Callable[[Array], Any]


def trial_values(d: int, n: int = 0) -> np.ndarray:
    """Enough rows to keep every multiprocessor busy: a cloud of up to 12 dimensions, in values that any type holds."""
    random = np.random.default_rng(0)
    cloud = random.standard_normal((n or 150 * current_device().multiprocessors, 12)) @ random.standard_normal((12, d))
    return np.round(128 * cloud / np.linalg.norm(cloud, axis=1, keepdims=True)) / 128


def trial_rows(storage: str, d: int = 136, n: int = 0) -> Any:
    """`storage` is a name that `launch.storage_of` gives."""
    rows = cp.asarray(trial_values(d, n).astype(np.float32 if storage == "unit" else storage))
    return UnitRows.of(rows) if storage == "unit" else rows


def even_tiling(n: int, tiles: int = 1) -> Tiling:
    """The rows as they stand."""
    return Tiling(cp.arange(n, dtype=np.int32), cp.asarray((np.arange(tiles + 1) * n // tiles).astype(np.int32)))


def tiled(kind: Callable[[Array, Tiling], Any]) -> Build:
    """On a real card, with enough tiles for the sweep that serves both sides."""
    return lambda rows: kind(rows, even_tiling(len(rows), min(2 + len(rows) // 400, 11)))


def trial_limit(rows: Any) -> float:
    """A squared distance within which a row has about ten others."""
    values = rows.get().astype(np.float64)
    return float(np.median([np.sort(np.square(values - row).sum(axis=1))[10] for row in values[:5]]))


def pairs_found(index: Any, limit: float, counts: Array) -> list[np.ndarray]:
    row_starts = np.concatenate([[0], counts.get().cumsum()])
    return [row_starts, *(array.get() for array in index.fill_within(limit, cp.asarray(row_starts)))]


def trial_answers(index: Any, build: Build) -> list[np.ndarray]:
    """The answer to each kind of search."""
    n, limit = len(index.points), trial_limit(index.points)
    own, asked = index.nearest(3), index.nearest(1, build(index.points[:40]))
    found = [*(array.get() for array in (own.squared, own.indices, asked.indices))]
    found += pairs_found(index, limit, index.count_within(limit))
    for components, asking in ((3, n // 5), (4, n)):
        numbers = np.arange(n, dtype=np.int32)
        membership = Components(cp.asarray(numbers % components), None)
        weights = index.nearest_foreign(cp.asarray(numbers[:asking]), membership, cp.full(components, np.inf))[0].get()
        found.append(np.array([weights[label::components].min() for label in range(components)]))
    return found


def assert_agree(one, other):
    for found, expected in zip(one, other, strict=True):
        np.testing.assert_array_equal(found, expected)
