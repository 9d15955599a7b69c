"""Immune seeding of all the rows: a sample that grows until it suffices, and a look at what it missed."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpuclust.errors import InputError
from gpuclust.fuzzy.count import is_one_cloud
from gpuclust.fuzzy.density import FEWEST_ROWS
from gpuclust.fuzzy.islands import stray_limits
from gpuclust.fuzzy.network import Antigens, Network, antibodies, cell_count, grow_network, present_antigens
from gpuclust.fuzzy.rows import Draw, Rows
from gpuclust.fuzzy.sample import Sample, take_sample, weighted_quantile

_FIRST_SIZE = 5_000
_SECOND_SIZE = 20_000  # in up to 32 columns; less in more, so that the search costs the same
_LARGEST_SIZE = 320_000
_ROWS_PER_CLUSTER = 30
_MOST_STRAYS = 2_000
_COARSE, _FINE = 2, 6  # cells for each unit of the root of the sample size


@dataclass(frozen=True)
class Goal:
    """At most one is given."""

    clusters: int | None = None
    sigma: float | None = None

    def count(self, network: Network) -> int:
        if self.sigma is not None:
            return max(1, int((network.sigmas >= self.sigma).sum()))
        return self.clusters or network.count.clusters


def immune_seeds(data: Rows, goal: Goal, random: np.random.Generator) -> tuple[np.ndarray, Network]:
    """The first centres, and the network that they come from."""
    fewest, fineness = goal.clusters or 1, _COARSE

    def network_of(antigens: Antigens) -> Network:
        cells = antibodies(antigens, cell_count(antigens, fineness, fewest), data.backend, random)
        return grow_network(antigens, cells, data.backend)

    draw, antigens = _sufficient_sample(data, _FIRST_SIZE, fewest, random)
    network = network_of(antigens)
    size = int(_SECOND_SIZE * min(1, math.sqrt(32 / antigens.sample.points.shape[1])))
    if _needs_a_closer_look(network, goal, data, random):
        if len(draw.indices) < min(size, data.weighted_rows):
            draw, antigens = _sufficient_sample(data, size, fewest, random)
        fineness = _FINE
        network = network_of(antigens)
    seeds = network.seeds(goal.count(network), data.backend)
    if len(draw.indices) < data.weighted_rows and (richer := _with_missed_islands(data, draw, network, seeds)):
        network = network_of(richer)
        seeds = network.seeds(goal.count(network), data.backend)
    return _topped_up(seeds, network.antigens.sample, fewest, data), network


def plain_sample(data: Rows, fewest: int, random: np.random.Generator, size: int = _FIRST_SIZE) -> tuple[Draw, Sample]:
    """A sample with at least `fewest` distinct rows."""
    draw = data.draw(max(size, min(_ROWS_PER_CLUSTER * fewest, _LARGEST_SIZE), 2 * fewest), random)
    sample, found = take_sample(data, draw), 0
    while found < len(sample) < fewest and len(draw.indices) < data.weighted_rows:
        found = len(sample)
        draw = draw.with_rows(data.farther_than(_dense(sample.rows), np.zeros(found), size))
        sample = take_sample(data, draw)
    if len(sample) < fewest:
        raise InputError(
            f"n_clusters is {fewest}, more than the {len(sample)} distinct rows of X (n_samples={data.weighted_rows})"
        )
    return draw, sample


def plain_seeds(sample: Sample, init: str, clusters: int, random: np.random.Generator) -> np.ndarray:
    """Rows of the sample, drawn at random or by k-means++."""
    if init == "random":
        chosen = np.argsort(random.standard_exponential(len(sample)) / sample.mass)[:clusters]
    else:
        from sklearn.cluster import kmeans_plusplus

        seed = int(random.integers(2**32))
        chosen = kmeans_plusplus(sample.offsets(), clusters, sample_weight=sample.mass, random_state=seed)[1]
    return _dense(sample.rows[chosen])


def _sufficient_sample(data: Rows, size: int, fewest: int, random: np.random.Generator) -> tuple[Draw, Antigens]:
    """While the sample falls into many small groups, and a larger one makes them larger, take the larger."""
    usual_before = 0
    while True:
        draw, sample = plain_sample(data, fewest, random, size)
        antigens = present_antigens(sample, fewest, data.backend)
        usual = weighted_quantile(np.bincount(antigens.groups)[antigens.groups], antigens.sample.mass, 0.5)
        size = 4 * len(draw.indices)
        is_complete = len(draw.indices) >= data.weighted_rows or 2 * len(sample) < len(draw.indices)
        if is_complete or size > _LARGEST_SIZE or not 2 * usual_before < usual < _ROWS_PER_CLUSTER:
            return draw, antigens
        usual_before = usual


def _needs_a_closer_look(network: Network, goal: Goal, data: Rows, random: np.random.Generator) -> bool:
    """Whether more rows or more cells might give another count."""
    if goal.sigma is not None:
        return 2 * goal.count(network) > len(network.cells)
    if goal.clusters or network.count.structure in ("clear", "sites"):
        return False
    if network.count.structure == "none":
        is_partial = data.weighted_rows > _FIRST_SIZE
        return is_partial and not is_one_cloud(take_sample(data, data.draw(_SECOND_SIZE, random)), 0.001)
    return True


def _with_missed_islands(data: Rows, draw: Draw, network: Network, seeds: np.ndarray) -> Antigens | None:
    """The sample with all rows far from every seed, if they make islands that it was too thin to show."""
    sample = network.antigens.sample
    labels, squared = sample.on(data.backend, sketched=False).nearest(seeds)
    strays = data.farther_than(seeds, stray_limits(labels, squared, sample.mass, len(seeds)), _MOST_STRAYS)
    if strays.copies.sum() < FEWEST_ROWS:
        return None
    richer = present_antigens(take_sample(data, draw.with_rows(strays)), len(seeds), data.backend)
    # A handful of distinct rows has no neighbourhoods to speak of, and is cheap to seed again.
    is_tiny = len(sample) == len(network.cells)
    return richer if is_tiny or np.isin(richer.sample.indices[richer.zones > 0], strays.indices).any() else None


def _topped_up(seeds: np.ndarray, sample: Sample, fewest: int, data: Rows) -> np.ndarray:
    """Cells that no row stimulates die, which can leave too few. The furthest rows take their place."""
    while len(seeds) < fewest:
        squared = sample.on(data.backend, sketched=False).nearest(seeds)[1]
        seeds = np.concatenate([seeds, _dense(sample.rows[[squared.argmax()]])])
    return seeds


def _dense(rows: np.ndarray | sparse.csr_array) -> np.ndarray:
    return (rows if isinstance(rows, np.ndarray) else rows.toarray()).astype(np.float64)
