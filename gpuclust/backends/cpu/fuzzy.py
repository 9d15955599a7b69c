"""Fuzzy c-means passes on blocks laid out as clusters x rows, small enough to stay in the cache."""

import math
from collections.abc import Iterator

import numpy as np

from gpuclust.backends.cpu.center_distances import CenterDistances
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.fuzzy import Assignment, Model
from gpuclust.backends.protocol.streams import RowStream

_BLOCKS_PER_TASK = 3


def center_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
    distances = CenterDistances(model.centers, rows.dtype)
    k, d = model.centers.shape

    def add_up(first: int, points: Array) -> np.ndarray:
        sums = np.zeros((k, d + 1))
        for start, block, squared in distances.blocks(points):
            closeness, nearest = _closeness(squared)
            shares = _shares(closeness, model.m)
            row_factor = shares.sum(axis=0) ** -model.m
            if weights is not None:
                row_factor *= weights[first + start :][: len(nearest)]
            row_factor[nearest > np.float64(model.reach)] = 0
            closeness *= shares
            closeness *= row_factor
            sums[:, :d] += distances.weighted_rows(closeness, block)
            sums[:, d] += closeness @ np.ones_like(nearest)
        if (origin := distances.origin_for(points)) is not None:
            sums[:, :d] += sums[:, d:] * origin
        return sums

    total = np.zeros((k, d + 1))
    for sums in rows.map(add_up, distances.block_rows * _BLOCKS_PER_TASK):
        total += sums
    return total


def assign(
    rows: RowStream, weights: Array | None, model: Model, keep_memberships: bool = False
) -> Iterator[Assignment]:
    distances = CenterDistances(model.centers, rows.dtype)

    def assign_batch(first: int, points: Array) -> Assignment:
        n = points.shape[0]
        labels, nearest, top = np.empty(n, np.int32), np.empty(n, rows.dtype), np.empty(n, rows.dtype)
        memberships = np.empty((n, len(model.centers)), rows.dtype) if keep_memberships else None
        measures = np.zeros((4, 1))
        for start, block, squared in distances.blocks(points):
            here = slice(start, start + block.shape[0])
            labels[here], nearest[here] = distances.nearest(points[here], squared)
            shares = _shares(_closeness(squared)[0], model.m)
            total = shares.sum(axis=0)
            top[here] = 1 / total
            if memberships is not None:
                memberships[here] = (shares / total).T
            per_row = _measures(shares, total, nearest[here], model)
            if weights is not None:
                per_row[:3] *= weights[first:][here]
            measures[:, 0] += per_row.sum(axis=1)
        return Assignment(first, labels, nearest, top, measures, memberships)

    return rows.map(assign_batch, distances.block_rows * _BLOCKS_PER_TASK)


def _measures(shares: np.ndarray, total: np.ndarray, nearest: np.ndarray, model: Model) -> np.ndarray:
    total = total.astype(np.float64)
    is_far = nearest > np.float64(model.reach)
    objective = np.where(is_far, 0, nearest * total ** (1 - model.m))
    if model.m == 1:
        return np.stack([objective, 1 / total, np.log(total), is_far])
    logs = np.log(shares + np.finfo(shares.dtype).tiny)
    squares, entropy = np.einsum("ij,ij->j", shares, shares), np.einsum("ij,ij->j", shares, logs)
    return np.stack([objective, squares / total**2, np.log(total) - entropy / total, is_far])


def _closeness(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(each row's least squared distance over each of its squared distances, that least). Works in place."""
    divisor = nearest = squared.min(axis=0)
    if nearest.min() <= 0:
        on_center = np.flatnonzero(nearest <= 0)
        squared[:, on_center] = np.where(squared[:, on_center] <= 0, 1, np.inf)
        divisor = np.where(nearest <= 0, 1, nearest)
    return np.divide(divisor, squared, out=squared), nearest


def _shares(closeness: np.ndarray, m: float) -> np.ndarray:
    """closeness ** (1 / (m - 1)). The argument itself at m = 1 and 2."""
    if m == 2:
        return closeness
    if m == 1:
        return np.floor(closeness, out=closeness)
    with np.errstate(divide="ignore"):
        shares = np.log(closeness)
    shares *= 1 / (m - 1)
    # Subnormal numbers are very slow, so shares stop at a floor far below rounding.
    if shares.min() < (floor := 0.6 * math.log(np.finfo(shares.dtype).tiny)):
        np.maximum(shares, floor, out=shares)
    return np.exp(shares, out=shares)
