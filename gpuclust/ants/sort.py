"""Scattering the objects on the plane, and sorting them into a map."""

import numpy as np

from gpuclust import progress
from gpuclust.ants.rounds import round_keys
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, ONE, SIDE, Memory, Stage

_RADIUS = 12
_ROUNDS = 40


def _random_bits(n: int, seed: int, backend: Backend) -> Array:
    """(n,) uint32, the same on every backend."""
    bits = backend.xp.arange(n, dtype=np.uint32) + np.uint32(seed % 2**32)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35, 0x9E3779B1):
        bits ^= bits >> np.uint32(15)
        bits *= np.uint32(multiplier)
    return bits


def sort(memories: list[Memory], heaps: np.ndarray, seed: int, backend: Backend) -> np.ndarray:
    """(landmarks,) int16 cells in which each lies near those that it remembers.

    The ants sketch the map by the widest memory. Each heap then starts in one piece where its objects lie thickest, and
    spreads by the narrowest: lists that reach past a heap would pull the heaps on top of each other.
    """
    with progress.task("Sorting"):
        sketch = (_random_bits(len(heaps), seed, backend) // np.uint32(2**32 // CELLS)).astype(np.int16)
        backend.ants.move_objects(memories[-1], sketch, Stage(SIDE // 2, ONE), round_keys(_ROUNDS, seed, 3))
        cells = backend.arrays.asarray(_thickest_cells(to_host(sketch), heaps)[heaps])
        backend.ants.move_objects(memories[0], cells, Stage(_RADIUS, ONE), round_keys(_ROUNDS, seed, 4))
        return to_host(cells)


def _thickest_cells(cells: np.ndarray, heaps: np.ndarray) -> np.ndarray:
    """For each heap, the cell of its member nearest the heap's median point."""
    sizes = np.bincount(heaps)
    starts, distances = np.cumsum(sizes) - sizes, np.zeros(len(cells))
    for along in np.divmod(cells, SIDE):
        ordered = along[np.lexsort((along, heaps))]
        distances += abs(along - ((ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2)[heaps])
    return cells[np.lexsort((distances, heaps))[starts]]


def positions(cells: Array, seed: int, backend: Backend) -> Array:
    """(n, 2) float32 x and y: a random spot in each object's cell, so that a plot shows them all."""
    bits = _random_bits(len(cells), seed ^ 0x5BD1E995, backend) >> np.uint32(8)
    within = backend.xp.stack([bits % np.uint32(4096), bits // np.uint32(4096)], axis=1).astype(np.float32)
    return backend.xp.stack([cells % SIDE, cells // SIDE], axis=1).astype(np.float32) + within * np.float32(1 / 4096)
