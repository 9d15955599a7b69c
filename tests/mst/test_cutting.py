"""The parallel rounds against cuts made one at a time by brute force, and the backends against each other."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpuclust.backends import select_backend, to_host
from gpuclust.backends.protocol.trees import CutRule
from gpuclust.mst.cutting import CutSettings, Cutter, GraphCuts
from gpuclust.mst.factors import distance_factors
from gpuclust.mst.graph import neighbor_graph
from gpuclust.mst.merging import PieceGraph, join_pieces
from gpuclust.mst.rooting import prune_leaves, root_forest
from gpuclust.mst.splitting import first_cuts, split_forest
from tests.mst.samples import blobs, neighbor_tree_on, on_host, same_partition


def components(edges, n):
    return connected_components(sparse.coo_array((np.ones(len(edges)), edges.T), (n, n)), directed=False)[1]


def greedy_cuts(edges, copies, count, min_size, score):
    """Cut the edge with the least score(edge, side, other side), again and again."""
    kept = list(range(len(edges)))
    for _ in range(count - 1):
        options = []
        for edge in kept:
            labels = components(edges[[other for other in kept if other != edge]], len(copies))
            a, b = (labels == labels[end] for end in edges[edge])
            if min(copies[a].sum(), copies[b].sum()) >= min_size:
                options.append((score(edge, a, b), -edge))
        kept.remove(-min(options)[1])
    return components(edges[kept], len(copies))


def sample(backend, seed):
    rng = np.random.default_rng(seed)
    points, copies = blobs([25, 20, 15], d=2 + seed, apart=4, seed=seed)[0], rng.integers(1, 3, 60)
    return neighbor_tree_on(backend, points, copies), copies


@pytest.mark.parametrize(("seed", "exponent"), [(0, 0.0), (1, 1.0), (2, 0.6)])
def test_graph_cuts_equal_brute_force(backend, seed, exponent):
    engine = select_backend(backend)
    neighbor_tree, copies = sample(backend, seed)
    root = engine.xp.zeros(1, np.int32)
    rooted = root_forest(neighbor_tree.forest.edges, root, engine)
    graph = neighbor_graph(neighbor_tree, rooted, int(copies.sum()), 4, engine)
    edges, edge_of, neighbors, weights = on_host(
        neighbor_tree.forest.edges, rooted.edge, graph.neighbors, graph.weights
    )
    cost = np.append(np.random.default_rng(seed).uniform(1, 2, 59), np.inf)
    similarity = np.zeros((60, 60))
    np.add.at(similarity, (np.arange(60)[:, None], neighbors), weights)
    similarity += similarity.T

    def score(edge, a, b):
        min_max = sum((a @ similarity @ b) / max(side @ similarity @ side, 1) for side in (a, b))
        unevenness = 1 / copies[a].sum() + 1 / copies[b].sum()
        return min_max * cost[edge] * unevenness**exponent

    rule = CutRule(engine.arrays.asarray(cost[edge_of]), rooted.edge, exponent, 4, True)
    pieces = split_forest(rooted, root, engine.xp.zeros(60, np.int32), neighbor_tree.copies, rule, graph, 7, engine)
    assert same_partition(first_cuts(pieces, 7)[to_host(pieces.of_point)], greedy_cuts(edges, copies, 7, 4, score))


@pytest.mark.parametrize(
    ("cut", "prune", "balance"), [("length", 0, 0), ("length", 3, 0), ("local", 1, 0.5), ("local", 0, 0)]
)
def test_tree_cuts_equal_brute_force(backend, cut, prune, balance):
    engine = select_backend(backend)
    neighbor_tree, copies = sample(backend, 0)
    remains = prune_leaves(neighbor_tree.forest.edges, neighbor_tree.copies >= 3, prune, engine)
    factors = distance_factors(neighbor_tree.forest, remains, 60, 5, engine)
    edges, squared, remains, factors = on_host(
        neighbor_tree.forest.edges, neighbor_tree.forest.squared, remains, factors
    )

    def score(edge, a, b):
        a, b = copies[a].sum(), copies[b].sum()
        return -(squared[edge] if cut == "length" else factors[edge] * (a * b / (a + b)) ** balance) * remains[edge]

    labels = Cutter(neighbor_tree, CutSettings(6, cut, prune, 3, balance, 5, False), engine).labels(6)
    assert same_partition(to_host(labels), greedy_cuts(edges, copies, 6, 3, score))


@pytest.mark.parametrize("seed", range(5))
def test_joins_know_their_borders(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.integers(1, 10**6, (14, 14)) * (rng.random((14, 14)) < 0.05 * seed + np.eye(14)))
    hierarchy = join_pieces(PieceGraph(np.ones(14), *np.nonzero(weights), weights[weights > 0]))
    both_ways, members = weights + weights.T, list(np.eye(14))
    for (left, right), min_max in zip(hierarchy.merges.children, hierarchy.min_max, strict=True):
        a, b = members[left], members[right]
        assert min_max == pytest.approx(sum(a @ both_ways @ b / (side @ both_ways @ side) for side in (a, b)))
        members.append(a + b)
    leaks = [side @ both_ways @ (1 - side) / (side @ both_ways @ side) for side in members]
    assert hierarchy.leak == pytest.approx(leaks)


@pytest.mark.parametrize("cut", ["graph", "local", "length"])
@pytest.mark.parametrize("kind", ["overlapping", "grid", "forest"])
def test_one_neighbor_tree_gives_the_same_labels_on_every_backend(backend, monkeypatch, kind, cut):
    monkeypatch.setattr("gpuclust.graph.group_graph._FEW_LINKS", 0)
    points = blobs([150, 100, 50], d=2 if kind == "forest" else 12, apart=5)[0]
    if kind == "grid":  # ties everywhere
        points = np.indices((15, 20)).reshape(2, -1).T.astype(float)
    limit, count = (0.3, 30) if kind == "forest" else (np.inf, 4)
    settings = CutSettings(count, cut, 1, 5, 0.5, 30, False)
    ours, reference = (
        Cutter(neighbor_tree_on(name, points, limit=limit), settings, select_backend(name)) for name in (backend, "cpu")
    )
    assert reference.labels(count).max() > 2
    assert np.array_equal(to_host(ours.labels(count)), reference.labels(count))
    assert np.array_equal(GraphCuts(ours, 1).gaps.scores, GraphCuts(reference, 1).gaps.scores)


def test_links_a_million_times_shorter_than_usual_do_not_overflow():
    points = blobs([100])[0] * np.where(np.arange(100) < 30, 1e-6, 1)[:, None]
    engine, neighbor_tree = select_backend("cpu"), neighbor_tree_on("cpu", points)
    rooted = root_forest(neighbor_tree.forest.edges, np.zeros(1, np.int32), engine)
    weights = neighbor_graph(neighbor_tree, rooted, 100, 5, engine).weights
    assert weights.min() >= 0 and weights.sum(dtype=float) < 2**62
