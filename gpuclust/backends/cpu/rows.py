"""Passes over the rows that prepare a search."""

import numpy as np

from gpuclust.backends.protocol import Array


def all_finite(points: Array) -> bool:
    return bool(np.isfinite(points.min()) and np.isfinite(points.max()))


def magnitudes(points: Array) -> Array:
    return np.maximum(points.max(axis=1), -points.min(axis=1)).astype(np.float64)


def unit_rows(points: Array) -> Array:
    largest = magnitudes(points)
    units = points / np.where(largest > 0, largest, 1)[:, None]
    units /= np.maximum(np.sqrt(np.einsum("ij,ij->i", units, units)), 1)[:, None]
    return units


def first_copies(points: Array) -> Array:
    keys = (points + 0).view(f"V{points.shape[1] * points.itemsize}").ravel()
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[groups].astype(np.int32)


def split_sides(points: Array, order: Array, starts: Array, is_open: Array) -> Array:
    sides = np.zeros(len(points), bool)
    for part in np.flatnonzero(is_open):
        span = slice(starts[part], starts[part + 1])
        rows = points[order[span]].astype(np.float64)
        rows -= rows[0]
        sample = rows[:: max(len(rows) // 128, 1)]
        normal = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
        level = (sample @ normal).mean()
        for _ in range(4):
            side = sample @ normal > level
            if side.all() or not side.any():
                break
            first, second = sample[~side].mean(axis=0), sample[side].mean(axis=0)
            normal, level = second - first, (second - first) @ (second + first) / 2
        sides[span] = rows @ normal > level
    return sides
