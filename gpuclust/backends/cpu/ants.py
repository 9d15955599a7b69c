"""The ants' moves in NumPy: the twins of kernels/ants/."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gpuclust.backends.cpu.threads import map_blocks, run_blocks, spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.ants import (
    CELLS,
    CROWDING,
    DROP_SLOPE,
    LIFTED,
    LIST_WIDTH,
    MAX_LANDMARKS,
    ONE,
    PLACE_BITS,
    SIDE,
    SIMILARITY_BITS,
    Memory,
    Plane,
    Stage,
)

_PAIRS_AT_ONCE = 1 << 18
_ANTS_AT_ONCE = 4096


def nearest_members(points: Array, own: Array, blocks: Array, landmarks: Array, members: Array, length: int) -> Array:
    size = members.shape[1]
    lists = np.zeros((len(points), LIST_WIDTH), np.int16)
    step = max(64, _PAIRS_AT_ONCE // size)

    def search(task: tuple[int, np.ndarray]) -> None:
        block, rows = task
        known, some = landmarks[members[block]], points[rows]
        lengths = np.einsum("ij,ij->i", known, known, dtype=np.int64)
        # No partial sum exceeds the product of two lengths, so the product is exact in whatever order BLAS adds.
        longest = float(lengths.max()) * float(np.einsum("ij,ij->i", some, some, dtype=np.int64).max())
        known = known.astype(np.float32 if longest < 2.0**48 else np.float64)
        offsets = (lengths * MAX_LANDMARKS + members[block]).astype(np.float64)
        column = np.full(len(landmarks) + 1, -1)
        column[members[block]] = np.arange(size)
        for span in spans(len(rows), step):
            # Squared distance * MAX_LANDMARKS + number, less a constant for each point.
            keys = np.multiply(some[span].astype(known.dtype) @ known.T, -2 * MAX_LANDMARKS, dtype=np.float64)
            keys += offsets
            is_member = (itself := column[own[rows[span]]]) >= 0
            keys[is_member, itself[is_member]] = np.inf
            if length > 1:
                keys.partition(length - 1)
            least = np.sort(keys[:, :length]) if length > 1 else keys.min(axis=1, keepdims=True)
            lists[rows[span], :length] = least.astype(np.int64) & (MAX_LANDMARKS - 1)

    searchers = [(block, np.flatnonzero(blocks == block)) for block in range(len(members))]
    tasks = [(block, rows[span]) for block, rows in searchers for span in spans(len(rows), _ANTS_AT_ONCE)]
    run_blocks(search, tasks)
    return lists


def move_objects(memory: Memory, cells: Array, stage: Stage, keys: Sequence[int]) -> None:
    starts = range(0, (len(cells) + 1) // 2, _ANTS_AT_ONCE)
    for key in keys:
        known = cells[: len(memory.in_strength)].copy()
        move = partial(_move_some, memory, cells, stage, key, known, _tolls(memory, cells, stage))
        list((map_blocks if len(starts) > 4 else map)(move, starts))


def _tolls(memory: Memory, cells: Array, stage: Stage) -> Array:
    """(CELLS,) what each cell takes off the swarm similarity: the part expected by chance, and the crowd."""
    landmarks = len(memory.in_strength)
    chance = np.bincount(cells[:landmarks], memory.in_strength, CELLS)
    crowd: Array = 0
    if stage.radius > 1:
        tent = np.maximum(stage.radius - abs(np.arange(SIDE) - np.arange(SIDE)[:, None]), 0.0)
        chance = (tent @ chance.reshape(SIDE, SIDE) @ tent).ravel()
        crowd = np.bincount(cells, minlength=CELLS) * CROWDING // len(cells)
    return chance.astype(np.int64) * stage.resolution // (landmarks * memory.list_weight * stage.radius**2) + crowd


def _move_some(memory: Memory, cells: Array, stage: Stage, key: int, known: Array, tolls: Array, start: int) -> None:
    """Ant a visits object 2a or 2a + 1. It reads other objects' cells only through `known` and `tolls`."""
    n = len(cells)
    ants = np.arange(start, min(start + _ANTS_AT_ONCE, (n + 1) // 2))
    words = _random_words(key, ants, 4)
    objects = 2 * ants + (words[0] & 1)
    exists = objects < n
    objects = np.minimum(objects, n - 1)
    scouted = known[memory.lists[objects, (words[2:] & 0xFFF) * memory.length >> 12]]
    if stage.radius > 1:
        scouted = _stray(scouted, words[2:], stage.radius // 4)
    options = np.concatenate([cells[objects][None], scouted])
    busy = np.flatnonzero(exists & ((options[1] != options[0]) | (options[2] != options[0])))
    objects, options, words = objects[busy], options[:, busy], words[:2, busy]

    home, first, second = swarm_similarity(memory, objects, options, known, stage.radius) - tolls[options]
    # An object pays no toll for itself.
    if stage.radius > 1:
        home += CROWDING // n
    else:
        in_strength = memory.in_strength.take(objects, mode="clip") * (objects < len(known))
        home += in_strength.astype(np.int64) * stage.resolution // (len(known) * memory.list_weight)
    picked = (words[0] >> 16) < ONE - home
    dropped = (words[1] >> 16) < DROP_SLOPE * (np.maximum(first, second) - home)
    cells[objects] = np.where(picked & dropped, np.where(second > first, options[2], options[1]), options[0])


def _stray(cells: Array, words: Array, reach: int) -> Array:
    """Cells up to `reach` from these or, one time in eight, anywhere."""
    x = (cells % SIDE + ((words >> 16 & 0xFF) * (2 * reach + 1) >> 8) - reach).clip(0, SIDE - 1)
    y = (cells // SIDE + ((words >> 24) * (2 * reach + 1) >> 8) - reach).clip(0, SIDE - 1)
    return np.where(words >> 12 & 7, SIDE * y + x, words >> 20).astype(np.int16)


def swarm_similarity(memory: Memory, objects: Array, options: Array, known: Array, radius: int) -> Array:
    """(3, objects) ONE times the share of each object's memory that lies near each of its optional cells."""
    # Ranks run down the first axis, so that NumPy's inner loops are long.
    around = np.ascontiguousarray(known.take(memory.lists.take(objects, axis=0)[:, : memory.length]).T)
    weights = np.arange(memory.length, 0, -1, dtype=np.float32)  # the sums stay below 2**24, and so exact
    if radius == 1:
        sums = [weights @ (around == cell).astype(np.float32) for cell in options]
    else:
        x, y = (around & SIDE - 1).astype(np.int8), (around // SIDE).astype(np.int8)
        sums = [
            weights @ (_tent(x, cell % SIDE, radius) * _tent(y, cell // SIDE, radius)).astype(np.float32)
            for cell in options
        ]
    return np.array(sums, np.int64) * (ONE * ONE // (memory.list_weight * radius**2)) >> 16


def _tent(coordinates: Array, centre: Array, radius: int) -> Array:
    height = radius - np.abs(coordinates - centre.astype(np.int8))
    height &= ~(height >> 7)  # max(height, 0), which NumPy does not vectorise against a scalar
    return height.astype(np.int16)


def adjacency(memory: Memory, heaps: Array, count: int) -> Array:
    pairs = heaps.astype(np.intp).take(memory.lists[: len(heaps), : memory.length])
    pairs += count * heaps[:, None].astype(np.intp)
    sums = np.zeros(count * count, np.int32)
    np.add.at(sums, pairs.ravel(), np.tile(np.arange(memory.length, 0, -1, dtype=np.int32), len(heaps)))
    return sums.reshape(count, count)


def similarities(points: Array, factor: float, squared: bool) -> Array:
    n = len(points)
    exact = points.astype(np.float64)
    norms = np.einsum("ij,ij->i", exact, exact)
    result = np.empty((n, n), np.int16)
    step = max(64, _PAIRS_AT_ONCE // n)

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        distances = norms[rows, None] - 2 * (exact[rows] @ exact.T) + norms
        scaled = np.rint(factor * (distances if squared else np.sqrt(distances)))
        result[rows] = np.maximum((1 << SIMILARITY_BITS) - scaled, -(2**15))

    list(map_blocks(fill, range(0, n, step)))
    np.fill_diagonal(result, 0)
    return result


def classic_rounds(similarities: Array, plane: Plane, keys: Sequence[int]) -> None:
    places, loads = plane.places, plane.loads
    ants = np.arange(len(loads))
    tended = (len(places) - ants + len(ants) - 1) // len(ants)
    for key in keys:
        words = _random_words(key, ants, 3)
        is_loaded = loads >= 0
        objects = np.where(is_loaded, loads, ants + len(ants) * (words[0] % tended))
        anywhere = ((words[1] >> 16) * plane.side >> 16 << PLACE_BITS) | (words[1] & 0xFFFF) * plane.side >> 16
        here = np.where(is_loaded, anywhere, places[objects])
        # The chance of picking up is one minus the chance of dropping, so one draw decides either.
        rests = (words[2] >> 16) < _classic_similarity(
            similarities, plane, objects, here
        ) * plane.slope >> SIMILARITY_BITS
        places[objects] = np.where(rests, here, places[objects] | LIFTED)
        loads[:] = np.where(rests, -1, objects)


def _classic_similarity(similarities: Array, plane: Plane, objects: Array, here: Array) -> Array:
    """The sum of each object's similarities to those that lie within the observation radius of `here`."""
    mask = (1 << PLACE_BITS) - 1
    lying = np.flatnonzero(plane.places < LIFTED)
    lying = lying[np.argsort(plane.places[lying])]
    places = plane.places[lying]
    # Sorted places run by y, so each ant looks at one band of them.
    x, y = here & mask, here >> PLACE_BITS
    firsts = np.searchsorted(places, y - plane.radius << PLACE_BITS)
    counts = np.searchsorted(places, y + plane.radius + 1 << PLACE_BITS) - firsts
    ant = np.repeat(np.arange(len(objects)), counts)
    seen = np.arange(len(ant)) + (firsts - np.cumsum(counts) + counts)[ant]
    is_near = ((places & mask)[seen] - x[ant]) ** 2 + ((places >> PLACE_BITS)[seen] - y[ant]) ** 2 <= plane.radius**2
    ant, seen = ant[is_near], seen[is_near]
    return np.bincount(ant, similarities[objects[ant], lying[seen]], len(objects)).astype(np.int64)


def _random_words(key: int, ants: Array, slots: int) -> Array:
    """(slots, ants) 32-bit values, as int64."""
    steps = np.arange(slots, dtype=np.uint32)[:, None] * np.uint32(0x9E3779B9)
    return _scramble(_scramble(ants.astype(np.uint32) ^ np.uint32(key)) + steps).astype(np.int64)


def _scramble(x: Array) -> Array:
    x = (x ^ x >> 16) * np.uint32(0x21F0AAAD)
    x = (x ^ x >> 15) * np.uint32(0x735A2D97)
    return x ^ x >> 15
