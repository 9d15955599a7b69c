"""What the neighbour lists of a sample say of each row (antigen): is it a peak of density, wild, or on an island?"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.backends import Array, to_host
from gpuclust.backends.cpu.threads import spans
from gpuclust.core.blocks import by_blocks
from gpuclust.fuzzy.sample import SeedSample, dense, group_means
from gpuclust.geometry.index import NeighborIndex

FEWEST_ROWS = 5  # in a group that counts as more than outliers
_ISLAND_GAP = 1.5  # in radii
REACH = 10  # in radii: beyond it, rows have nothing to do with a cluster
MINORITY = 0.1  # the most that the wild rows may be of all, and an island of the largest group
_LINK_RATIO = 3
_FENCE_STEPS = 3
_GROUPS_AT_ONCE = 128


@dataclass(frozen=True)
class Antigens:
    """A sample without its wild rows."""

    sample: SeedSample
    is_peak: np.ndarray  # no neighbour in the row's group is denser
    groups: np.ndarray  # rows that chains of close neighbours link share a number
    zones: np.ndarray  # 0 for the mainland, else the row's island, the heaviest first


def present_antigens(sample: SeedSample, fewest: int) -> Antigens:
    """Wild rows are left out, unless fewer than `fewest` rows would remain."""
    s = len(sample)
    if s == 1:
        return Antigens(sample, np.ones(1, bool), np.zeros(1, int), np.zeros(1, int))
    index = NeighborIndex(sample.points, "euclidean", sample.backend)
    distances, indices = map(to_host, index.nearest(min(2 * FEWEST_ROWS, s - 1)))
    squared = distances**2
    close, partners = squared[:, : FEWEST_ROWS - 1], indices[:, : FEWEST_ROWS - 1]
    # A link must be short as seen from its far end too, or an outlier would join the nearest group.
    is_link = close <= _LINK_RATIO**2 * close[partners, -1]
    links = sparse.coo_array((close[is_link] + 1, (np.nonzero(is_link)[0], partners[is_link])), (s, s))
    groups = connected_components(links, directed=False)[1]

    squared_radius = np.median(squared[:, -1]) or 1.0
    density = sample.mass + (sample.mass[indices] / (1 + squared / squared_radius)).sum(axis=1)
    rank = np.argsort(np.argsort(density, kind="stable"))
    is_peak = ~((rank[indices] > rank[:, None]) & (groups[indices] == groups[:, None])).any(axis=1)

    zones = _islands(sample, groups)
    kept = ~_wild(sample, close[:, -1]) | (zones > 0)
    is_fringe = kept & (np.bincount(groups, sample.copies)[groups] < FEWEST_ROWS)
    zones[is_fringe] = zones[partners[is_fringe, -1]]
    # Small groups that are near each other, but remote from the rest, make one island.
    heart = np.argmax(density * (groups == np.bincount(groups, sample.mass).argmax()), keepdims=True)
    radii = np.sqrt(sample.sketched.nearest(dense(sample.points[heart]))[1])
    is_remote = kept & (zones == 0) & (radii > REACH * (_bulk_limit(radii) or np.inf))
    if sample.copies[is_remote].sum() >= FEWEST_ROWS:
        zones[is_remote] = zones.max() + 1
    else:
        kept &= ~is_remote
    kept |= kept.sum() < fewest or not kept[zones == 0].any()
    return Antigens(sample.subset(kept), is_peak[kept], groups[kept], zones[kept])


def _bulk_limit(values: np.ndarray) -> np.float64:
    """Copies count once, or a row that most share would leave no spread."""
    return np.quantile(values, 1 - MINORITY, method="lower")


def _wild(sample: SeedSample, reached: np.ndarray) -> np.ndarray:
    """(s,) bool: rows that must go far further than the others to find company, by a fence on the log scale."""
    middle, outer = np.median(reached), _bulk_limit(reached)
    with np.errstate(all="ignore"):
        fence = outer * (outer / middle) ** _FENCE_STEPS
    return (reached > fence) & (sample.copies < FEWEST_ROWS)


def _islands(sample: SeedSample, groups: np.ndarray) -> np.ndarray:
    """Small groups far from all other rows. Squared error would overlook the near ones, and overrate the far ones."""
    backend, asarray = sample.backend, sample.backend.arrays.asarray
    mass, copies = np.bincount(groups, sample.mass), np.bincount(groups, sample.copies)
    small = np.flatnonzero((copies >= FEWEST_ROWS) & (mass < MINORITY * mass.max()))
    zones = np.zeros(len(mass), np.int64)
    if not small.size:
        return zones[groups]
    centers, own = group_means(sample.points, sample.mass, groups, backend)[0], asarray(groups.astype(np.int64))
    squares = by_blocks(lambda here, rows: _squared_lengths(rows - centers[own[here]]), sample.points, backend)
    offsets = np.sqrt(np.concatenate([to_host(part) for part in squares]))
    # A knot of near-copies inside a wide cluster is no island, so no radius counts as less than the usual one.
    radii = np.full(len(mass), _bulk_limit(offsets))
    np.maximum.at(radii, groups, offsets)
    weights = asarray(sample.copies)

    def strangers(some: np.ndarray) -> np.ndarray:
        """How many rows of other groups lie within the gap that each of these must keep."""
        numbers, middles = asarray(some)[:, None], centers[some]
        gaps = _ISLAND_GAP * radii[some] * (1 + FEWEST_ROWS / copies[some])  # few rows leave gaps by chance
        limits = (asarray(gaps**2) - _squared_lengths(middles))[:, None]

        def count(here: slice, rows: Array) -> np.ndarray:
            rows = rows.astype(np.float64, copy=False)
            is_near = (_squared_lengths(rows) - 2 * middles @ rows.T <= limits) & (own[here] != numbers)
            return to_host(is_near.astype(np.float64) @ weights[here])

        return np.sum(by_blocks(count, sample.points, backend), axis=0)

    near = np.concatenate([strangers(small[span]) for span in spans(len(small), _GROUPS_AT_ONCE)])
    islands = small[near <= MINORITY * copies[small]]
    zones[islands[np.argsort(-mass[islands], kind="stable")]] = 1 + np.arange(len(islands))
    return zones[groups]


def _squared_lengths(rows: Array) -> Array:
    return (rows * rows).sum(axis=1)
