"""The landmarks, and what each remembers: its nearest others, from narrow lists to wide ones.

The landmarks are the distinct points of a bounded random sample of the rows, in the order drawn.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIST_WIDTH, MAX_LANDMARKS, Memory
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.geometry.index import NeighborIndex
from gpuclust.selection.quantise import Lattice, choose_lattice

NARROW_LENGTH = 16
_WIDE_BLOCKS = 8
# Among few landmarks a full list would hold most of them, and the wide one should still reach furthest.
_LANDMARKS_PER_ENTRY, _MEMBERS_PER_WIDE_ENTRY = 6, 4
_LATTICE_ROWS = 2048


@dataclass(frozen=True)
class Landmarks:
    lattice: Lattice
    points: Array  # (landmarks, d) int32
    firsts: np.ndarray  # (landmarks,) the first of the drawn rows that lies at each
    of_drawn: np.ndarray  # (drawn,) the landmark at which each drawn row lies

    def __len__(self) -> int:
        return len(self.firsts)


def find_landmarks(drawn: Array, metric: str, backend: Backend) -> Landmarks:
    """Copies count once: they would fill each other's lists, and make each repeated row a cluster."""
    lattice = choose_lattice(drawn[:_LATTICE_ROWS], metric, backend)
    points = lattice.quantise(drawn, backend)
    distinct = merge_duplicates(points.astype(np.float32), backend)
    return Landmarks(lattice, points[distinct.first_rows], to_host(distinct.first_rows), to_host(distinct.of_row))


def remember(points: Array, backend: Backend) -> list[Memory]:
    """Two or more landmarks' memories, narrowest first. Narrow ones follow curves, and wide ones see past clumps."""
    n, xp = len(points), backend.xp
    # The coordinates are whole numbers that float32 holds, so the search is exact and ties fall alike on any backend.
    index = NeighborIndex(points.astype(np.float32), "euclidean", backend)
    lists = _mutual_first(index.nearest(min(LIST_WIDTH, n - 1))[1], backend)
    longest = min(max(n // _LANDMARKS_PER_ENTRY, 2), n - 1)
    memories = [recall(lists, min(length, longest), backend) for length in (NARROW_LENGTH, LIST_WIDTH)]
    size = n // _WIDE_BLOCKS
    if (length := min(size // _MEMBERS_PER_WIDE_ENTRY, LIST_WIDTH)) > 1:
        # The nearest within a random share of the landmarks reach further.
        own = xp.arange(n, dtype=np.int16)
        members = own[: _WIDE_BLOCKS * size].reshape(_WIDE_BLOCKS, size)
        wide = backend.ants.nearest_members(points, own, own % np.int16(_WIDE_BLOCKS), points, members, length)
        memories.append(recall(wide, length, backend))
    return memories


def _mutual_first(neighbours: Array, backend: Backend) -> Array:
    """`Memory.lists` in the order of the two ends' summed ranks of each other, which demotes hubs and strangers."""
    (n, k), xp = neighbours.shape, backend.xp
    neighbours, owners, ranks = neighbours.astype(np.int64), xp.arange(n)[:, None], xp.arange(k)
    # In the order of their ends, a link and the one that returns it stand side by side.
    ends = xp.minimum(owners, neighbours) * n + xp.maximum(owners, neighbours)
    links = xp.sort((ends * (n * k) + (owners * k + ranks)).ravel())
    ends, slots = links // (n * k), links % (n * k)
    mutual, back_ranks = xp.flatnonzero(ends[1:] == ends[:-1]), xp.full(n * k, k)
    there, back = slots[mutual], slots[mutual + 1]
    back_ranks[there], back_ranks[back] = back % k, there % k
    summed = ranks + back_ranks.reshape(n, k)
    lists = xp.zeros((n, LIST_WIDTH), np.int16)
    lists[:, :k] = xp.sort((summed * k + ranks) * MAX_LANDMARKS + neighbours, axis=1) % MAX_LANDMARKS
    return lists


def recall(lists: Array, length: int, backend: Backend) -> Memory:
    """The memory made of the first `length` entries of the landmarks' lists."""
    xp = backend.xp
    in_strength = xp.zeros(len(lists), np.int32)
    weights = xp.tile(xp.arange(length, 0, -1, dtype=np.int32), len(lists))
    backend.arrays.add_at(in_strength, lists[:, :length].astype(np.int64).ravel(), weights)
    return Memory(lists, length, in_strength)
