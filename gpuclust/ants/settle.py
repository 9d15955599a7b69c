"""Rows beyond the landmarks: each remembers the landmarks near it, and goes to the heap that holds most of them.

It searches one block, the neighbourhood of its nearest pivot, as in an inverted file. The result depends on nothing
but the row's values, so equal rows agree, and any split into batches gives the same.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from gpuclust.ants.memory import NARROW_LENGTH, Landmarks
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIST_WIDTH
from gpuclust.core.blocks import by_blocks
from gpuclust.selection.quantise import Lattice

_PIVOTS, _BLOCK_SIZE = 64, 768
_LLOYD_STEPS = 2


@dataclass(frozen=True)
class Settlement:
    lattice: Lattice
    points: Array  # (landmarks, d) int32
    pivots: np.ndarray  # (blocks, d) int32
    members: np.ndarray  # (blocks, size) int16
    heaps: np.ndarray  # (landmarks,) int16
    prints: np.ndarray  # (landmarks,) int64, ascending
    by_print: np.ndarray  # the landmark that has each


def plan_settlement(landmarks: Landmarks, heaps: np.ndarray, backend: Backend) -> Settlement:
    """The pivots are k-means centres. A block holds the landmarks that rank its pivot highest, and its nearest."""
    xp, points, n = backend.xp, landmarks.points, len(landmarks)
    count = min(_PIVOTS, n)
    pivots = points[:count]
    for _ in range(_LLOYD_STEPS):
        # Sums of whole numbers below 2**53 are exact in any order.
        is_member = (_nearest(points, pivots, 1, backend)[:, 0] == xp.arange(count)[:, None]).astype(np.float64)
        sums = is_member @ points.astype(np.float64) + pivots
        pivots = xp.rint(sums / (is_member.sum(axis=1)[:, None] + 1)).astype(np.int32)
    ranks = np.argsort(to_host(_nearest(points, pivots, count, backend))[:, :count], axis=1).astype(np.uint8)
    # Few landmarks rank an outlying pivot high, and those of a far cluster would then fill its block.
    length = min(LIST_WIDTH, n)
    ranks[to_host(_nearest(pivots, points, length, backend))[:, :length], np.arange(count)[:, None]] = 0
    members = np.argsort(ranks.T, axis=1, kind="stable")[:, :_BLOCK_SIZE].astype(np.int16, order="C")
    prints = to_host(_fingerprints(points, backend))
    by_print = np.argsort(prints, kind="stable").astype(np.int16)
    return Settlement(landmarks.lattice, points, to_host(pivots), members, heaps, prints[by_print], by_print)


def settle(rows: Array, _: int, plan: Settlement, backend: Backend) -> Array:
    """(n,) int16: the landmark that stands for each row. It is the row itself, or the nearest in the row's heap."""
    xp, asarray = backend.xp, backend.arrays.asarray
    points, nobody = plan.lattice.quantise(rows, backend), xp.full(len(rows), -1, np.int16)
    blocks = _nearest(points, asarray(plan.pivots), 1, backend)[:, 0].copy()
    # A list longer than half a heap would let strangers outvote the row's own.
    length = int(np.clip(np.median(np.bincount(plan.heaps)[plan.heaps]) // 2, 1, NARROW_LENGTH))
    lists = backend.ants.nearest_members(points, nobody, blocks, asarray(plan.points), asarray(plan.members), length)
    around = asarray(plan.heaps)[xp.ascontiguousarray(lists[:, :length].T)]
    # The swarm similarity of each remembered landmark's heap; the low digit prefers the nearest.
    keys = xp.zeros(around.shape, np.int16) - xp.arange(length, dtype=np.int16)[:, None]
    for rank in range(length):
        keys += (around == around[rank]) * np.int16((length - rank) * NARROW_LENGTH)
    found = lists[xp.arange(len(rows)), -reduce(xp.maximum, keys) % NARROW_LENGTH]
    known, prints = asarray(plan.prints), _fingerprints(points, backend)
    places = xp.minimum(xp.searchsorted(known, prints), len(known) - 1)
    return xp.where(known[places] == prints, asarray(plan.by_print)[places], found)


def _nearest(points: Array, others: Array, length: int, backend: Backend) -> Array:
    xp = backend.xp
    nobody, members = xp.full(len(points), -1, np.int16), xp.arange(len(others), dtype=np.int16)[None]
    return backend.ants.nearest_members(points, nobody, xp.zeros_like(nobody), others, members, length)


def _fingerprints(points: Array, backend: Backend) -> Array:
    multipliers = backend.arrays.asarray(np.random.default_rng(0).integers(2**63, size=points.shape[1]))
    return backend.xp.concatenate(by_blocks(lambda _, block: (block * multipliers).sum(axis=1), points, backend))
