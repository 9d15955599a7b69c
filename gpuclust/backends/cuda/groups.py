"""Launchers of common/groups.cu."""

import cupy as cp
import numpy as np

from gpuclust.backends.cpu import groups as twin
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.launch import FLOAT_TYPES, Kernel, pointer_type
from gpuclust.backends.protocol import Array

SUM_GROUPS = Kernel("common/groups.cu", "sum_groups", FLOAT_TYPES)
FIND_WARD_PARTNERS = Kernel("common/groups.cu", "find_ward_partners")
_THREADS = 128


def _agrees_with_the_cpu() -> bool:
    random = np.random.default_rng(0)
    rows, mass, labels = random.standard_normal((150, 7)), 1 + random.random(150), random.integers(40, size=150)
    queries = np.arange(0, 150, 7)
    pairs = [(_partners(cp.asarray(rows), mass, queries), twin.ward_partners(rows, mass, queries))]
    for each in (rows, rows.astype(np.float32)):
        pairs.append((_sums(cp.asarray(each), mass, labels).get(), twin.sums(each, mass, labels)))
    return all(np.allclose(ours, theirs, rtol=1e-12, atol=1e-12) for ours, theirs in pairs)


GATE = Gate("merging groups", [SUM_GROUPS, FIND_WARD_PARTNERS], _agrees_with_the_cpu)


def sums(rows: Array, weights: np.ndarray, labels: np.ndarray) -> Array:
    return _sums(rows, weights, labels) if GATE.is_open() else cp.asarray(twin.sums(rows.get(), weights, labels))


def ward_partners(centers: Array, mass: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _partners(centers, mass, queries) if GATE.is_open() else twin.ward_partners(centers.get(), mass, queries)


def _sums(rows: Array, weights: np.ndarray, labels: np.ndarray) -> Array:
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


def _partners(centers: Array, mass: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
