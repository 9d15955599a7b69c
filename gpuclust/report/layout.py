"""A 2-D map of the items. It never sees the labels, so clusters that look apart on it are apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.svd import principal_components
from gpuclust.geometry.api import nearest_neighbors
from gpuclust.io.dataset import Dataset
from gpuclust.report.sample import ReportSample, as_euclidean, cluster_sizes, read_sample, take

FRAME = np.array([1000, 700])
_MARGINS = np.array([120, 50])  # room for the names
_MOST_POINTS = 10_000
_FEWEST_OF_A_CLUSTER = 12
_FLAT_ENOUGH = 0.9  # the share of the variance that a plane must hold to stand for the data
_MOST_DIMENSIONS = 48
_LOOSE_TIES, _BLOCK, _MOST_BLOCKS = 3, 600, 16
_NEIGHBORS, _STRANGERS, _ROUNDS = 10, 10, 150


@dataclass(frozen=True)
class Map:
    dots: ReportSample
    points: np.ndarray  # (dots, 2) within FRAME, upwards
    method: str  # "ants", "earth", "columns", "projection" or "neighbors"
    scale: np.ndarray  # on the Earth, a point is (longitude, latitude) in degrees times `scale` plus `offset`
    offset: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.dots.labels


def draw_map(
    dataset: Dataset, sample: ReportSample, labels: np.ndarray, quoted: np.ndarray, metric: str, positions: Any = None
) -> Map:
    """Part of the sample, and the `quoted` rows. `positions` are the places that the method itself gave to all rows."""
    random = np.random.default_rng(0)
    others = sample.rows[_by_priority(sample, random)]
    rows = np.union1d(others[~np.isin(others, quoted)][: _MOST_POINTS - np.unique(quoted).size], quoted)
    if is_placed := positions is not None and sample.labels.max() >= 0:
        rows = rows[labels[rows] >= 0]  # the others were given no place
    count, own = int(labels.max()) + 1, labels[rows]
    dots = read_sample(dataset, rows, own, cluster_sizes(labels, count)[own] / cluster_sizes(own, count)[own])
    stretch = np.ones(2)
    if metric == "haversine":
        points, method = _in_degrees(dots.features), "earth"
        stretch[0] = max(np.cos(np.radians(np.median(points[:, 1]))), 0.2)
    elif is_placed:
        points, method = take(positions, rows).astype(np.float64), "ants"
    else:
        points, method = _flattened(dots.features.astype(np.float64), metric, random)
    if method != "earth":  # far outliers go to the border, or they would squeeze all the others into one spot
        low, high = np.quantile(points, [0.005, 0.995], axis=0)
        margin = 0.15 * (high - low).max() or np.inf
        points = points.clip(low - margin, high + margin)
    scale = stretch / ((np.ptp(points, axis=0) * stretch / (FRAME - 2 * _MARGINS)).max() or 0.01)
    offset = FRAME / 2 - scale * (points.min(axis=0) + points.max(axis=0)) / 2
    return Map(dots, points * scale + offset, method, scale, offset)


def _by_priority(sample: ReportSample, random: np.random.Generator) -> np.ndarray:
    """Places in the sample. The first hold each cluster's fair share of the points, and at least a few."""
    _, cluster, members = np.unique(sample.labels, return_inverse=True, return_counts=True)
    fewest = min(_FEWEST_OF_A_CLUSTER, _MOST_POINTS / members.size)
    rates = np.maximum(sample.weights * _MOST_POINTS / sample.weights.sum(), fewest / members[cluster])
    return np.argsort(random.random(rates.size) / rates)


def _in_degrees(radians: np.ndarray) -> np.ndarray:
    """(longitude, latitude). Longitudes run on past 180 if that keeps the places much closer together."""
    latitude, longitude = np.degrees(radians.astype(np.float64)).T
    longitude = (longitude + 180) % 360 - 180
    return np.column_stack(
        [longitude % 360 if np.ptp(longitude % 360) < 0.7 * np.ptp(longitude) else longitude, latitude]
    )


def _flattened(rows: Any, metric: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
    rows = as_euclidean(rows, metric) if metric == "cosine" else rows / (abs(rows).max() or 1)
    if min(rows.shape) > 4 * _MOST_DIMENSIONS:
        # The padding stands in for the components that rows on a line lack.
        rows = np.pad(principal_components(rows, _MOST_DIMENSIONS).astype(np.float64), ((0, 0), (0, 3)))
    rows = rows.toarray() if sparse.issparse(rows) else rows
    if rows.shape[1] == 1:
        return np.column_stack([rows, random.random(len(rows)) * np.ptp(rows) * 0.3]), "columns"
    if rows.shape[1] == 2:
        return rows, "columns"
    merged = merge_duplicates(np.ascontiguousarray(rows), CPU)
    distinct, which, copies = merged.points, merged.of_row, merged.copies
    some = distinct[:: len(distinct) // 1000 + 1]
    offsets = distinct - some.clip(*np.quantile(some, [0.02, 0.98], axis=0)).mean(axis=0)
    axes = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, ::-1][:, :_MOST_DIMENSIONS]
    # Judged on directions alone, since one far row would otherwise hold all of the variance.
    if (
        len(distinct) <= 3 * _NEIGHBORS
        or np.square(as_euclidean(axes, "cosine")[:, :2]).sum(axis=1).mean() >= _FLAT_ENOUGH
    ):
        return axes[which, :2], "projection"
    places = _neighbor_layout(axes, random)
    # Equal rows would hide behind one dot, so they fill a disc whose area shows how many they are.
    radius = 0.7 * places.std() * np.sqrt((copies[which] - 1) / len(rows) * random.random(len(rows)))
    places = places[which] + 0.5 * radius * np.exp(2j * np.pi * random.random(len(rows)))
    places = places - places.mean()
    places *= np.exp(-0.5j * np.angle(np.square(places).sum()))  # the long axis lies flat, as screens do
    return np.column_stack([places.real, places.imag]), "neighbors"


def _neighbor_layout(axes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Places as complex numbers: near neighbours pull together and random pairs push apart, as in UMAP."""
    n, order = len(axes), random.permutation(len(axes))
    axes = axes[order]  # so that rows any fixed number apart are a random pair
    axes = axes.astype(np.float32)
    # Rows of few values form many small islands. Looser ties, to the nearest in a random block, keep like ones close.
    blocks = np.array_split(np.arange(n), min(n // _BLOCK + 1, _MOST_BLOCKS))
    loose = np.concatenate([block[_nearest(axes[block], _LOOSE_TIES)] for block in blocks])
    neighbors = np.hstack([_nearest(axes, _NEIGHBORS - _LOOSE_TIES), loose])
    ends = np.column_stack([neighbors.ravel(), np.arange(n).repeat(_NEIGHBORS)]).ravel()
    signs = np.tile(np.array([1, -1], np.float32), neighbors.size)
    edges = sparse.csr_array((signs, ends, np.arange(0, ends.size + 1, 2)), (neighbors.size, n))
    spread = sparse.csr_array(edges.T / np.bincount(ends).astype(np.float32)[:, None], dtype=np.float32)
    start = axes[:, 0] + 1j * axes[:, 1]
    start = 6 * np.tanh(abs(start) / (2 * np.median(abs(start)) or 1)) * np.exp(1j * np.angle(start))
    places = (np.stack([start.real, start.imag]) + random.normal(0, 0.05, (2, n))).astype(np.float32)
    speed = np.zeros_like(places)
    for heat in np.linspace(1, 0.02, _ROUNDS).tolist():
        x, y = edges @ places[0], edges @ places[1]
        pull = -1 / (1 + x * x + y * y)
        force = np.stack([spread @ (x * pull), spread @ (y * pull)])
        twice = np.tile(places, 2)
        for shift in random.integers(1, n, _STRANGERS).tolist():
            away = places - twice[:, shift : shift + n]
            squared = away[0] ** 2 + away[1] ** 2
            force += away * (0.5 / ((0.1 + squared) * (1 + squared)))
        speed = 0.8 * speed + heat * force
        places += speed
    return (places[0] + 1j * places[1])[np.argsort(order)]


def _nearest(rows: np.ndarray, count: int) -> np.ndarray:
    return nearest_neighbors(rows, count, backend="cpu")[1]
