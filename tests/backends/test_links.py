"""Contraction against a dense product, and moves of pieces against a loop that takes each normalised cut afresh."""

import numpy as np
import pytest
from scipy import sparse

from gpuclust.backends import CPU, select_backend, to_host
from gpuclust.backends.protocol.links import Links


def random_graph(pieces, degree, seed):
    random = np.random.default_rng(seed)
    upper = np.triu(
        random.integers(1, 10**6, (pieces, pieces)) * (random.random((pieces, pieces)) < degree / pieces), 1
    )
    return (upper + upper.T).astype(float), random.integers(1, 10**6, pieces).astype(float)


def labellings(pieces, counts):
    return np.array([np.random.default_rng(count).permutation(pieces) % count for count in counts], np.int32)


def plain_round(links, assoc, cluster):
    def kept(labels):
        members, weights = labels == np.unique(labels)[:, None], links + np.diag(assoc)
        return sum(weights[own][:, own].sum() / weights[own].sum() for own in members)

    moves = []
    for piece, source in enumerate(cluster):
        for target in set(cluster[links[piece] > 0]) - {source} if (cluster == source).sum() > 1 else ():
            gain = kept(np.where(np.arange(len(cluster)) == piece, target, cluster)) - kept(cluster)
            moves += [(-gain, piece, source, target)] * (gain > 1e-9).item()
    seen, moved = set(), cluster.copy()
    for _, piece, source, target in sorted(moves):
        if seen.isdisjoint((source, target)):
            moved[piece] = target
        seen |= {source, target}
    return moved


@pytest.mark.parametrize("seed", range(3))
def test_rounds_make_the_moves_that_are_best_for_both_clusters(backend, seed):
    (links, assoc), starts = random_graph(24, 5, seed), labellings(24, (1, 2, 7, 20, 24))
    expected = starts
    for _ in range(4):
        expected = np.array([plain_round(links, assoc, each) for each in expected])
    assert (expected != starts).any()
    found = select_backend(backend).links.refine(sparse.csr_array(links), assoc, starts, 4)
    np.testing.assert_array_equal(found, expected)


def test_the_kernels_agree_on_many_clusters_and_on_ties(cuda, size):
    links, assoc = random_graph(1200, 40, 0)
    given = sparse.csr_array(np.sign(links)), np.sign(assoc), labellings(1200, (3, 1100)), size(48, emulated=2)
    np.testing.assert_array_equal(select_backend(cuda).links.refine(*given), CPU.links.refine(*given))


@pytest.mark.parametrize("count", [1, 5, 60, 90])
def test_contraction_sums_the_links_between_groups_and_within_them(backend, count):
    engine, links, numbers = select_backend(backend), random_graph(90, 20, count)[0], labellings(90, [count])[0]
    given = Links(*map(engine.arrays.asarray, (*map(np.copy, np.nonzero(np.triu(links))), links[np.triu(links) > 0])))
    found, within = engine.links.contract(given, numbers)
    members = (numbers == np.arange(count)[:, None]).astype(float)
    expected, between = members @ links @ members.T, np.zeros((count, count))
    between[to_host(found.first), to_host(found.second)] = to_host(found.weights)
    np.testing.assert_array_equal(between, np.triu(expected, 1))
    np.testing.assert_array_equal(2 * within, expected.diagonal())
    assert len(found.weights) == np.count_nonzero(between)
