from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_rand_score

from gpuclust.backends import select_backend
from gpuclust.graph.agglomeration import AverageLinkage, WardLinkage, agglomerate


@pytest.mark.parametrize("seed", range(5))
def test_ward_equals_scipy(seed):
    points = np.random.default_rng(seed).normal(size=(150, 1 + 3 * seed))
    merges, truth = agglomerate(WardLinkage(points, np.ones(150))), linkage(points, "ward")
    assert np.array_equal(np.sort(merges.children, axis=1), truth[:, :2])
    assert np.allclose(merges.costs, truth[:, 2] ** 2 / 2)
    assert np.array_equal(merges.totals(np.ones(150))[150:], truth[:, 3])


def test_weights_are_copies_and_ties_end():
    grid = np.indices((6, 6)).reshape(2, -1).T.astype(float)
    weights = np.random.default_rng(0).integers(1, 3, 36)
    copied = grid.repeat(weights, axis=0)
    for merges in (agglomerate(WardLinkage(grid, weights)), agglomerate(WardLinkage(copied, np.ones(len(copied))))):
        assert merges.costs.sum() == pytest.approx(((copied - copied.mean(axis=0)) ** 2).sum())


@pytest.mark.parametrize("seed", range(3))
def test_average_linkage_equals_merging_one_pair_at_a_time(backend, monkeypatch, seed):
    monkeypatch.setattr("gpuclust.graph.group_graph._FEW_LINKS", 20)
    rng, engine = np.random.default_rng(seed), select_backend(backend)
    links = rng.integers(10**5, size=(16, 16)) * (rng.random((16, 16)) < 0.4)
    merges = agglomerate(AverageLinkage(engine.arrays.asarray(links), engine))
    groups, sent, received = np.arange(16), links.sum(axis=1), links.sum(axis=0)

    def lift(pair):
        a, b = groups == pair[0], groups == pair[1]
        return (a @ links @ b + b @ links @ a) / ((a @ sent) * (b @ received) + (b @ sent) * (a @ received))

    for count in range(15, 1, -1):
        a, b = max(combinations(np.unique(groups), 2), key=lift)
        groups[groups == b] = a
        assert adjusted_rand_score(groups, merges.groups(count)) == 1


def test_unlinked_groups_merge_smallest_first():
    truth = np.repeat([0, 1, 2], [8, 4, 3])
    links = (truth == truth[:, None]) * 1
    merges = agglomerate(AverageLinkage(links))
    assert adjusted_rand_score(truth > 0, merges.groups(2)) == 1
    assert np.isinf(merges.costs).sum() == 2
