"""The steps of the two rules, each against a plain computation."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import AntClustering
from gpuclust.ants import gather
from gpuclust.ants.classic import collect
from gpuclust.ants.gather import Gatherer, carry
from gpuclust.ants.memory import remember
from gpuclust.backends import CPU, select_backend, to_host
from tests.ants.samples import blobs, nested, same_groups


def test_narrow_memories_hold_the_nearest_with_mutual_ones_first(backend):
    engine = select_backend(backend)
    points = np.random.default_rng(0).integers(-9, 9, (200, 5), dtype=np.int32)
    narrow, middle, wide = remember(engine.arrays.asarray(points), engine)
    distances = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    ranks = distances.argsort(axis=1, kind="stable").argsort(axis=1).clip(max=64)
    for i, found in enumerate(to_host(narrow.lists).tolist()):
        assert found == sorted(np.flatnonzero(ranks[i] < 64), key=lambda j: (ranks[i, j] + ranks[j, i], ranks[i, j]))
    reaches = [distances[range(200), to_host(m.lists)[:, m.length - 1]].mean() for m in (narrow, middle, wide)]
    assert reaches == sorted(reaches)
    assert (narrow.length, middle.length, wide.length) == (16, 200 // 6, 25 // 4)


def test_levels_grow_coarser_and_beat_chance():
    memory = remember(np.rint(100 * nested(600)[0]).astype(np.int32), CPU)[0]
    levels = list(Gatherer(memory, 0, CPU).climb(np.geomspace(32, 0.25, 8)))
    assert len(levels) > 2
    assert all(finer.count > coarser.count for finer, coarser in pairwise(levels))
    for level in levels:
        assert (level.heaps[memory.lists[:, :5]] == level.heaps[:, None]).mean() > 2 / level.count


def test_few_heaps_are_left_to_carry(monkeypatch):
    """Carrying holds a number for each pair of heaps."""
    counts = []
    monkeypatch.setattr(gather, "carry", lambda links, *rest: counts.append(len(links)) or carry(links, *rest))
    narrow = remember(np.rint(100 * blobs(1200, 8, 1)[0]).astype(np.int32), CPU)[0]
    next(Gatherer(narrow, 0, CPU).climb(np.array([32])))
    assert counts[0] < 1200 / 3.5


def test_no_ladder_starts_much_finer_than_its_lists_can_tell():
    X = np.random.default_rng(0).standard_normal((300, 8))
    narrow, _, wide = (ladder[0] for ladder in AntClustering().fit(X)._colony.ladders[1:])
    assert narrow.count < 200
    assert wide.resolution <= 16 < narrow.resolution


@pytest.mark.parametrize("resolution", [0.5, 1, 3])
def test_heaps_are_carried_until_no_merge_gains_modularity(backend, resolution):
    engine, random, truth = select_backend(backend), np.random.default_rng(0), np.arange(60) % 6
    links = random.poisson(0.2 + 3 * (truth == truth[:, None])).astype(np.int32)
    groups = carry(engine.arrays.asarray(links), resolution, engine)
    members = np.eye(groups.max() + 1)[groups]
    gains = members.T @ (links - resolution * np.outer(links.sum(axis=1), links.sum(axis=0)) / links.sum()) @ members
    assert np.triu(gains + gains.T, 1).max() <= 0
    assert same_groups(groups, truth)


def test_collecting_follows_chains():
    assert collect(np.array([[0, 0], [30, 0], [3, 4], [6, 8], [6, 14]]), 5).tolist() == [0, 1, 0, 0, 2]
