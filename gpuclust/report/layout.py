"""A 2-D map of the items. It never sees the labels, so clusters that look apart on it are apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from gpuclust.geometry.api import nearest_neighbors
from gpuclust.report.sample import Sample, take

_MOST_POINTS = 6000
_FEWEST_OF_A_CLUSTER = 12
_FLAT_ENOUGH = 0.9  # the share of the variance that a plane must hold to stand for the data
_MOST_DIMENSIONS = 48
_NEIGHBORS, _STRANGERS, _ROUNDS = 10, 10, 150


@dataclass(frozen=True)
class Map:
    points: np.ndarray  # (m, 2), scaled so that the longer side runs from 0 to 1
    labels: np.ndarray
    method: str  # "ants", "columns", "projection" or "neighbors"

    def anchor(self, cluster: int) -> np.ndarray | None:
        """A point in the thick of the cluster, for its name. A ring's centre would lie outside it."""
        points = self.points[self.labels == cluster][:300]
        if not len(points):
            return None
        gaps = np.linalg.norm(points[:, None] - points, axis=2)
        return points[np.sqrt(gaps).sum(axis=1).argmin()]


def draw_map(sample: Sample, features: Any, metric: str, positions: Any = None) -> Map:
    """`features` are the sample's. `positions` are the places that the method itself gave to all rows."""
    random = np.random.default_rng(0)
    shown = _thinned(sample, random)
    if positions is not None and sample.labels.max() >= 0:
        shown = shown[sample.labels[shown] >= 0]  # the others were given no place
        points, method = take(positions, sample.rows)[shown].astype(np.float64), "ants"
    else:
        points, method = _flattened(features[shown].astype(np.float64), metric, random)
    # Far outliers go to the border, or they would squeeze all the others into one spot.
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    margin = 0.5 * (high - low).max() or np.inf
    points = points.clip(low - margin, high + margin)
    points -= points.min(axis=0)
    return Map(points / (points.max() or 1), sample.labels[shown], method)


def _thinned(sample: Sample, random: np.random.Generator) -> np.ndarray:
    """Sampled rows in random order: each cluster's fair share of the points, and at least a few."""
    _, cluster, members = np.unique(sample.labels, return_inverse=True, return_counts=True)
    fewest = min(_FEWEST_OF_A_CLUSTER, _MOST_POINTS / members.size)
    rates = np.maximum(sample.weights * _MOST_POINTS / sample.weights.sum(), fewest / members[cluster])
    keys = random.random(rates.size) / rates
    return random.permutation(np.argsort(keys)[:_MOST_POINTS])


def _flattened(rows: Any, metric: str, random: np.random.Generator) -> tuple[np.ndarray, str]:
    rows = normalize(rows) if metric == "cosine" else rows / (abs(rows).max() or 1)
    if min(rows.shape) > 4 * _MOST_DIMENSIONS:
        centred = rows if sparse.issparse(rows) else rows - rows.mean(axis=0)
        left, lengths, _ = randomized_svd(centred, _MOST_DIMENSIONS, n_iter=2, random_state=0)
        rows = left * lengths
    rows = rows.toarray() if sparse.issparse(rows) else rows
    if rows.shape[1] == 1:
        return np.column_stack([rows, random.random(len(rows)) * np.ptp(rows) * 0.3]), "columns"
    if rows.shape[1] == 2:
        return rows, "columns"
    distinct, which, copies = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    middle = distinct.clip(*np.quantile(distinct, [0.02, 0.98], axis=0)).mean(axis=0)
    left, lengths, _ = np.linalg.svd(distinct - middle, full_matrices=False)
    axes = np.pad(left * lengths, ((0, 0), (0, 2)))[:, :_MOST_DIMENSIONS]
    # Judged on directions alone, since one far row would otherwise hold all of the variance.
    if len(distinct) <= 3 * _NEIGHBORS or np.square(normalize(axes)[:, :2]).sum(axis=1).mean() >= _FLAT_ENOUGH:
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
    n = len(axes)
    neighbors = nearest_neighbors(axes.astype(np.float32), _NEIGHBORS, backend="cpu")[1].T
    ends = neighbors.ravel()
    degrees = (_NEIGHBORS + np.bincount(ends, minlength=n)).astype(np.float32)
    start = axes[:, 0] + 1j * axes[:, 1]
    start = 6 * np.tanh(abs(start) / (2 * np.median(abs(start)) or 1)) * np.exp(1j * np.angle(start))
    places = (start + random.normal(0, 0.05, n) + 1j * random.normal(0, 0.05, n)).astype(np.complex64)
    speed = np.zeros_like(places)
    for heat in np.linspace(1, 0.02, _ROUNDS).tolist():
        to_neighbor = places[neighbors] - places
        pulls = to_neighbor * (1 / (1 + to_neighbor.real**2 + to_neighbor.imag**2))
        pulled = np.bincount(ends, pulls.real.ravel(), n) + 1j * np.bincount(ends, pulls.imag.ravel(), n)
        from_stranger = places - places[random.integers(n, size=(_STRANGERS, n))]
        squared = from_stranger.real**2 + from_stranger.imag**2
        pushes = from_stranger * (1 / ((0.1 + squared) * (1 + squared)))
        force = (pulls.sum(axis=0) - pulled.astype(np.complex64)) / degrees + 0.5 * pushes.sum(axis=0)
        speed = 0.8 * speed + heat * force
        places += speed
    return places
