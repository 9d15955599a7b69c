"""Launchers of common/groups.cu."""

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import FLOAT_TYPES, Kernel, pointer_type
from gpuclust.backends.protocol import Array

SUM_GROUPS = Kernel("common/groups.cu", "sum_groups", FLOAT_TYPES)
FIND_WARD_PARTNERS = Kernel("common/groups.cu", "find_ward_partners")
_THREADS = 128


def sums(rows: Array, weights: np.ndarray, labels: np.ndarray) -> Array:
    order, starts = np.argsort(labels, kind="stable"), np.append(0, np.cumsum(np.bincount(labels)))
    totals = cp.empty((len(starts) - 1, rows.shape[1]))
    SUM_GROUPS[pointer_type(rows)].each(
        totals.size,
        cp.ascontiguousarray(rows),
        np.int32(rows.shape[1]),
        cp.asarray(weights[order].astype(np.float64)),
        cp.asarray(order.astype(np.int32)),
        cp.asarray(starts.astype(np.int32)),
        np.int32(len(totals)),
        totals,
    )
    return totals


def ward_partners(centers: Array, mass: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = cp.empty((2, len(queries)))
    FIND_WARD_PARTNERS[()].launch(
        len(queries),
        _THREADS,
        cp.ascontiguousarray(centers),
        *map(np.int32, centers.shape),
        cp.asarray(1 / mass),
        cp.asarray(queries.astype(np.int32)),
        found,
    )
    partners, costs = found.get()
    return partners.astype(np.int64), costs
