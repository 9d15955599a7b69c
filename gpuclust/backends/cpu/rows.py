"""Passes over the rows that prepare a search."""

import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.pairs import CACHED_VALUES
from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.rows import scrambled

_SPLIT_SAMPLE = 128
_SPLIT_ITERATIONS = 5
_LEAST_SHARE = 1 / 64


def all_finite(points: Array) -> bool:
    return bool(np.isfinite(points.min(initial=0)) and np.isfinite(points.max(initial=0)))


def magnitudes(points: Array) -> Array:
    largest = np.empty(len(points))
    for span in spans(len(points), CACHED_VALUES // points.shape[1]):
        # NumPy is slow to reduce along a short, contiguous axis.
        block = np.asfortranarray(points[span]) if points.shape[1] < 64 else points[span]
        largest[span] = np.abs(block).max(axis=1)
    return largest


def unit_rows(points: Array) -> Array:
    largest = magnitudes(points)
    units = points / np.where(largest > 0, largest, 1)[:, None]
    units /= np.maximum(np.sqrt(np.einsum("ij,ij->i", units, units)), 1)[:, None]
    return units


def hashes(points: Array) -> Array:
    """Sparse rows too."""
    factors = scrambled(np.arange(1, points.shape[1] + 1, dtype=np.uint64))
    if sparse.issparse(points):
        words = sparse.csr_array((_words(points.data), points.indices, points.indptr), points.shape)
        return words @ np.stack([np.ones_like(factors), factors], axis=1)
    found = np.empty((len(points), 2), np.uint64)
    for span in spans(len(points), CACHED_VALUES // len(factors)):
        words = _words(points[span])
        found[span, 0], found[span, 1] = np.einsum("ij->i", words), np.einsum("ij,j->i", words, factors)
    return found


def _words(values: Array) -> Array:
    return scrambled(np.add(values, 0.0, dtype=np.float64).view(np.uint64))  # adding turns -0.0 into 0.0


def first_copies(points: Array) -> Array:
    """Rows meet in a hash table, where the lowest row takes each slot and settles its copies. The rest hash anew."""
    firsts = np.arange(len(points), dtype=np.int32)
    unsettled, random = firsts.copy(), np.random.default_rng(0)
    while unsettled.size:
        bits = (2 * len(unsettled)).bit_length()
        slots = (_random_hashes(points, unsettled, random) >> np.uint64(64 - bits)).view(np.int64)
        table = np.full(2**bits, len(points), np.int32)
        np.minimum.at(table, slots, unsettled)
        holders = table.take(slots)
        later = np.flatnonzero(holders != unsettled)
        unsettled, holders = unsettled.take(later), holders.take(later)
        differs = np.zeros(len(unsettled), bool)
        for span in spans(len(unsettled), CACHED_VALUES // points.shape[1]):
            cells = np.flatnonzero(points.take(unsettled[span], axis=0) != points.take(holders[span], axis=0))
            differs[span][cells // points.shape[1]] = True
        firsts[unsettled[~differs]] = holders[~differs]
        unsettled = unsettled[differs]
    return firsts


def _random_hashes(points: Array, rows: Array, random: np.random.Generator) -> Array:
    """Random multiples of the 32-bit words, summed: the top bits of two different rows agree only by chance."""
    factors = random.integers(0, 2**64, points.shape[1] * points.itemsize // 4, np.uint64)
    hashes = np.empty(len(rows), np.uint64)
    for span in spans(len(rows), CACHED_VALUES // len(factors)):
        block = points.take(rows[span], axis=0)
        block += 0  # turns -0.0 into 0.0
        np.matmul(block.view(np.uint32), factors, out=hashes[span])
    return hashes


def split_sides(points: Array, order: Array, starts: Array, is_open: Array) -> Array:
    sides = np.zeros(len(points), bool)

    def split(part: int) -> None:
        rows, side = (values[starts[part] : starts[part + 1]] for values in (order, sides))
        sample = points.take(rows[:: len(rows) // _SPLIT_SAMPLE + 1], axis=0)
        origin = sample[0]
        normal, level = _two_means(np.subtract(sample, origin, dtype=np.float64))
        normal = normal.astype(points.dtype)
        heights = np.empty(len(rows), points.dtype)
        for span in spans(len(rows), 2 * CACHED_VALUES // points.shape[1]):
            block = points.take(rows[span], axis=0)
            block -= origin
            np.matmul(block, normal, out=heights[span])
        np.greater(heights, level, out=side)
        if not _LEAST_SHARE < side.mean() < 1 - _LEAST_SHARE:  # a few odd rows would make a tile of their own
            side[:] = False
            side[np.argpartition(heights, len(rows) // 2)[len(rows) // 2 :]] = True

    run_blocks(split, np.flatnonzero(is_open).tolist())
    return sides


def _two_means(sample: Array) -> tuple[Array, float]:
    """The plane between two means: (unit normal, level)."""
    centre = np.sort(sample[:: len(sample) // 16 + 1], axis=0)
    centre = centre[len(centre) // 2]
    sample = sample - centre
    # Outliers are pulled in, or a heavy tail would be split off row by row.
    norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    longest = 1.5 * np.sort(norms)[len(norms) * 7 // 8]
    if 0 < longest < norms.max():
        sample *= (longest / np.maximum(norms, longest))[:, None]
    total = sample.sum(axis=0)
    normal = sample[norms.argmax()] / (norms.max() or 1)
    for _ in range(2):  # towards the principal axis
        normal = _unit((sample @ normal - total @ normal / len(sample)) @ sample)
    level = total @ normal / len(sample)
    previous = 0
    for _ in range(_SPLIT_ITERATIONS):
        side = sample @ normal > level
        if (count := int(np.count_nonzero(side))) in (previous, 0, len(sample)):
            break
        seconds, previous = side @ sample, count
        first, second = (total - seconds) / (len(sample) - count), seconds / count
        normal = _unit(second - first)
        level = normal @ (first + second) / 2
    return normal, float(level + normal @ centre)


def _unit(vector: Array) -> Array:
    return vector / (np.sqrt(vector @ vector) or 1)
