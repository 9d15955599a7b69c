"""Scattering the objects on the plane, and sorting them into a map."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpuclust.ants.memory import front
from gpuclust.ants.rounds import round_keys, run_resumably
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import CELLS, ONE, SIDE, Memory, Stage
from gpuclust.core.checkpoint import Checkpoint

_SKETCH_RADIUS = 32
_SKETCH_ROUNDS = 40
_RADIUS = 12
_STEPS = 4
_STEP_ROUNDS = 10
_HEAPS_WITH_WHOLE_LISTS = 11


def _random_bits(n: int, seed: int, backend: Backend) -> Array:
    """(n,) uint32, the same on every backend."""
    bits = backend.xp.arange(n, dtype=np.uint32) + np.uint32(seed)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35, 0x9E3779B1):
        bits ^= bits >> np.uint32(15)
        bits *= np.uint32(multiplier)
    return bits


def scatter(n: int, seed: int, backend: Backend) -> Array:
    """(n,) int16 random cells."""
    return (_random_bits(n, seed, backend) // np.uint32(2**32 // CELLS)).astype(np.int16)


def sort(memory: Memory, heaps: Array, seed: int, checkpoint: Checkpoint, backend: Backend) -> Array:
    """(n,) int16 cells in which each object lies near those that it remembers.

    The landmarks sketch the map. Each heap then starts in one piece where its landmarks lie thickest, and spreads.
    """
    count = len(memory.in_strength)
    sketch = scatter(count, seed, backend)
    landmarks = replace(memory, lists=memory.lists[:count])
    backend.ants.move_objects(landmarks, sketch, Stage(_SKETCH_RADIUS, ONE), round_keys(_SKETCH_ROUNDS, seed, 3))
    starts = _thickest_cells(to_host(sketch), to_host(heaps[:count]))
    cells = backend.arrays.asarray(starts)[heaps]
    # Lists that reach well past a small heap would pull the heaps on top of each other.
    memory = front(memory, _HEAPS_WITH_WHOLE_LISTS / len(starts), backend)
    steps = [
        partial(backend.ants.move_objects, memory, cells, Stage(_RADIUS, ONE), round_keys(_STEP_ROUNDS, seed, 4, step))
        for step in range(_STEPS)
    ]
    run_resumably("sorting", steps, {"cells": cells}, checkpoint, backend)
    return cells


def _thickest_cells(cells: np.ndarray, heaps: np.ndarray) -> np.ndarray:
    """For each heap, the cell of its member nearest the heap's median point."""
    thickest = []
    for members in np.split(cells[np.argsort(heaps, kind="stable")], np.cumsum(np.bincount(heaps))[:-1]):
        points = np.stack(np.divmod(members, SIDE), axis=1)
        thickest.append(members[abs(points - np.median(points, axis=0)).sum(axis=1).argmin()])
    return np.array(thickest, np.int16)


def positions(cells: Array, seed: int, backend: Backend) -> Array:
    """(n, 2) float32 x and y: a random spot in each object's cell, so that a plot shows them all."""
    bits = _random_bits(len(cells), seed ^ 0x5BD1E995, backend) >> np.uint32(8)
    within = backend.xp.stack([bits % np.uint32(4096), bits // np.uint32(4096)], axis=1).astype(np.float32)
    return backend.xp.stack([cells % SIDE, cells // SIDE], axis=1).astype(np.float32) + within * np.float32(1 / 4096)
