"""Immune seeding of all the rows: a sample that grows until it suffices, and a look at what it missed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU
from gpuclust.fuzzy.count import choose_count
from gpuclust.fuzzy.density import FEWEST_ROWS, MINORITY, Antigens, present_antigens
from gpuclust.fuzzy.iteration import under_metric
from gpuclust.fuzzy.network import Network, antibodies, grow_network
from gpuclust.fuzzy.sample import SAMPLE_SIZE, Sampler, SeedSample, dense
from gpuclust.fuzzy.suppression import SETTLED_LEVELS
from gpuclust.selection.choice import Choice

_ROWS_PER_CLUSTER = 25
_BEYOND_THE_SAMPLE = 1.5  # times the distance of its farthest row from a seed, which ordinary rows may just pass


@dataclass(frozen=True)
class Goal:
    """At most one is given."""

    clusters: int | None = None
    sigma: float | None = None


@dataclass(frozen=True)
class Seeding:
    seeds: Any  # those of the islands come last. CSR if the sample is, since they are kept during the whole fit.
    islands: int
    sample: SeedSample  # the rows that the seeds serve
    farthest: float  # the squared distance of one of them from its seed
    network: Network  # of the mainland
    choice: Choice
    structure: str
    sigmas: np.ndarray  # the largest sigma at which 1, 2, ... cells survive


def immune_seeds(sampler: Sampler, goal: Goal) -> Seeding:
    data, fewest = sampler.data, goal.clusters or 1
    size, antigens = _sufficient_sample(sampler, fewest)
    seeding = _seeding_of(antigens, goal, data.space.metric)
    if size < len(sampler.rows):
        # Rows far beyond any of the sample may be an island that it was too thin to show.
        far_rows = data.farthest(dense(seeding.seeds), _BEYOND_THE_SAMPLE**2 * seeding.farthest, int(MINORITY * size))
        if len(far_rows) >= FEWEST_ROWS:
            richer = present_antigens(sampler.with_distinct_rows(size, fewest, data.backend, far_rows), fewest)
            if richer.zones.any() or len(antigens.sample) == seeding.network.size:
                return _seeding_of(richer, goal, data.space.metric)
    return seeding


def first_size(clusters: int) -> int:
    return max(SAMPLE_SIZE, _ROWS_PER_CLUSTER * clusters)


def plain_seeds(sample: SeedSample, init: str, clusters: int, seed: int) -> np.ndarray:
    """Rows of the sample, drawn at random or by k-means++."""
    if init == "random":
        chosen = np.argsort(np.random.default_rng(seed).standard_exponential(len(sample)) / sample.mass)[:clusters]
    else:
        from sklearn.cluster import kmeans_plusplus

        chosen = kmeans_plusplus(dense(sample.points), clusters, sample_weight=sample.mass, random_state=seed % 2**32)[
            1
        ]
    return dense(sample.rows[chosen])


def _sufficient_sample(sampler: Sampler, fewest: int) -> tuple[int, Antigens]:
    """While the sample falls into many small groups, and a larger one makes them larger, take the larger."""
    size, usual_before = sampler.size, 0
    while True:
        antigens = present_antigens(sampler.with_distinct_rows(size, fewest, sampler.data.backend), fewest)
        usual = int(np.median(np.bincount(antigens.groups)[antigens.groups]))
        is_complete = size >= min(len(sampler.rows), 2 * len(antigens.sample))
        if is_complete or fewest > 1 or not 2 * usual_before < usual < _ROWS_PER_CLUSTER:
            return size, antigens
        size, usual_before = 4 * size, usual


def _seeding_of(antigens: Antigens, goal: Goal, metric: str) -> Seeding:
    """Islands get the centres that the mainland's own clusters leave over. Without one, an island's rows are wild."""
    sample, zones, fewest = antigens.sample, antigens.zones, goal.clusters or 1
    mainland = sample.subset(zones == 0)
    network = grow_network(mainland, antibodies(antigens, fewest))
    verdict = choose_count(network, metric, is_weighed=fewest <= SETTLED_LEVELS)
    network, own, islands = verdict.network, verdict.choice.n_clusters, int(zones.max())
    sigmas = _sigmas(network, own, islands)
    choice = _choice(verdict.choice, islands, goal, sigmas)
    CPU.require(2 * 8 * choice.n_clusters * sample.rows.shape[1], f"moving {choice.n_clusters:,} centres this wide")
    islands = int(np.clip(choice.n_clusters - own, 0, islands))
    labels = zones + choice.n_clusters
    labels[zones == 0] = network.labels(min(choice.n_clusters - islands, network.size))
    served = sample.subset(zones <= islands)
    seeds = under_metric(served.means(labels[zones <= islands]), metric)
    # Cells that no row stimulates die, which can leave too few. The farthest rows take their place.
    squared = served.whole.nearest(seeds)[1]
    while len(seeds) < choice.n_clusters:
        seeds = np.concatenate([dense(served.rows[np.array([squared.argmax()])]), seeds])
        squared = served.whole.nearest(seeds)[1]
    kept = sparse.csr_array(seeds) if sparse.issparse(sample.rows) else seeds
    return Seeding(kept, islands, served, float(squared.max()), network, choice, verdict.structure, sigmas)


def _sigmas(network: Network, own: int, islands: int) -> np.ndarray:
    """The islands come just after the mainland's `own` count."""
    variance = float(network.sample.mass @ network.sample.squared_radii) or 1.0
    sigmas = np.sqrt(np.append(1, np.minimum(network.hierarchy.costs / variance, 1)))
    return np.insert(sigmas, own, np.linspace(sigmas[own - 1], np.append(sigmas, 0)[own], islands + 2)[1:-1])


def _choice(choice: Choice, islands: int, goal: Goal, sigmas: np.ndarray) -> Choice:
    """The mainland's choice with the islands counted in, or overruled by the user."""
    if islands:
        groups = "1 small group lies" if islands == 1 else f"{islands} small groups lie"
        choice = replace(
            choice,
            n_clusters=choice.n_clusters + islands,
            reason=f"{choice.reason} Apart from that, {groups} far from all other rows.",
            is_distinct=choice.is_distinct or choice.n_clusters == 1,
            counts=choice.counts + islands,
            ranked=choice.ranked + islands,
        )
    if goal.sigma is not None:
        count = int((sigmas >= goal.sigma).sum())
        return choice.overruled(count, f"The given sigma, {goal.sigma:g}, leaves {count} clusters.")
    if goal.clusters:
        advice = f"; left alone, the method would suggest {choice.n_clusters}" * (goal.clusters <= SETTLED_LEVELS)
        return choice.overruled(goal.clusters, f"The number of clusters was given{advice}.")
    return choice
