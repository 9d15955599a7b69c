"""Each tree primitive against a plain Python account of it."""

import heapq
from collections import Counter

import numpy as np
import pytest

from gpuclust.backends import select_backend, to_host
from gpuclust.backends.protocol.trees import DEGREE, LINKS, MEETING, Graph
from gpuclust.geometry.spanning import Forest
from gpuclust.mst.factors import distance_factors
from gpuclust.mst.graph import neighbor_graph
from gpuclust.mst.rooting import prune_leaves, root_forest
from tests.mst.samples import neighbor_tree_on, on_host


def random_forest(shape, n, seed=0):
    """(edges in random order, each point's tree)."""
    rng = np.random.default_rng(seed)
    later = np.arange(1, n)
    above = {"path": later - 1, "star": 0 * later}.get(shape, (rng.random(n - 1) * later).astype(int))
    edges = rng.permutation(rng.permutation(n)[np.column_stack([above, later])])
    edges = np.sort(edges[: n // 2 if shape == "forest" else None], axis=1).astype(np.int32)
    lowest = np.arange(n)
    for a, b in edges:
        lowest[lowest == max(lowest[a], lowest[b])] = min(lowest[a], lowest[b])
    return edges, lowest


def lineage(parent, point):
    line = [point]
    while parent[line[-1]] != line[-1]:
        line.append(parent[line[-1]])
    return line


def random_graph(engine, n, seed=0):
    rng = np.random.default_rng(seed)
    neighbors, weights = rng.integers(0, n, (n, LINKS)).astype(np.int32), rng.integers(1, 4, (n, LINKS)) << 40
    return Graph(engine.arrays.asarray(neighbors), engine.arrays.asarray(weights)), neighbors, weights


SHAPES = ["random", "path", "star", "forest"]


@pytest.mark.parametrize("n", [2, 3, 129, 300])
@pytest.mark.parametrize("shape", SHAPES)
def test_subtrees_are_runs_of_positions(backend, shape, n):
    engine = select_backend(backend)
    edges, lowest = random_forest(shape, n)
    assert np.array_equal(to_host(engine.trees.lowest_connected(engine.arrays.asarray(edges), n)), lowest)
    roots = np.unique(lowest).astype(np.int32)
    rooted = root_forest(engine.arrays.asarray(edges), engine.arrays.asarray(roots), engine)
    parent, edge, position, span = on_host(rooted.parent, rooted.edge, rooted.position, rooted.span)
    lines = [lineage(parent, point) for point in range(n)]
    assert [line[-1] for line in lines] == lowest.tolist()
    assert sorted(position) == list(range(n))
    for point in range(n):
        assert edge[point] == -1 if point in roots else set(edges[edge[point]]) == {point, parent[point]}
        below = sorted(position[line[0]] for line in lines if point in line)
        assert below == list(range(position[point], position[point] + span[point]))


@pytest.mark.parametrize("shape", SHAPES[:3])
def test_common_ancestors_and_their_sums(backend, shape):
    engine, n = select_backend(backend), 133
    rooted = root_forest(engine.arrays.asarray(random_forest(shape, n)[0]), engine.xp.zeros(1, np.int32), engine)
    graph, neighbors, weights = random_graph(engine, n)
    sums = engine.xp.zeros((3, n), np.int64)
    found = to_host(engine.trees.common_ancestors(rooted, graph, sums))
    lines = [lineage(to_host(rooted.parent), point) for point in range(n)]
    expected = np.zeros((3, n), np.int64)
    for (point, slot), other in np.ndenumerate(neighbors):
        assert found[point, slot] == next(above for above in lines[point] if above in lines[other])
        np.add.at(expected, ([DEGREE, DEGREE, MEETING], [point, other, found[point, slot]]), weights[point, slot])
    assert np.array_equal(to_host(sums), expected)


@pytest.mark.parametrize("side_edges", [1, 4, 30, 1000])
@pytest.mark.parametrize("shape", SHAPES)
def test_distance_factors_grow_shortest_first(backend, shape, side_edges):
    engine, n = select_backend(backend), 70
    edges = random_forest(shape, n)[0]
    rng = np.random.default_rng(1)
    lengths, remains = np.sort(rng.random(len(edges))), rng.random(len(edges)) < 0.9

    def ratio(edge, start):
        grown, seen, frontier, point = [], {edge}, [], start
        while len(grown) < side_edges:
            for other in set(np.flatnonzero((edges == point).any(axis=1) & remains)) - seen:
                seen.add(other)
                heapq.heappush(frontier, (other, edges[other].sum() - point))
            if not frontier:
                break
            taken, point = heapq.heappop(frontier)
            grown.append(lengths[taken])
        return lengths[edge] / np.mean(grown) if grown else 0

    expected = [sum(ratio(edge, end) for end in ends) * remains[edge] for edge, ends in enumerate(edges)]
    forest = Forest(engine.arrays.asarray(edges), engine.arrays.asarray(lengths**2))
    found = distance_factors(forest, engine.arrays.asarray(remains), n, side_edges, engine)
    assert to_host(found) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rounds", "protected", "left"), [(0, [], 6), (1, [], 3), (2, [], 1), (9**9, [], 0), (9, [0, 4], 4)]
)
def test_pruning_peels_leaves(backend, rounds, protected, left):
    engine = select_backend(backend)
    edges = engine.arrays.asarray(np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [2, 6]], np.int32))
    remains = prune_leaves(edges, engine.arrays.asarray(np.isin(np.arange(7), protected)), rounds, engine)
    assert to_host(remains).sum() == left


def test_votes_keep_a_tied_label_else_take_the_lower(backend):
    engine, n = select_backend(backend), 301
    graph, neighbors, weights = random_graph(engine, n)
    labels = np.random.default_rng(1).integers(0, 5, n).astype(np.int32)
    totals = [np.bincount(labels[row], weight, 5) for row, weight in zip(neighbors, weights, strict=True)]
    expected = [own if total[own] == total.max() else total.argmax() for own, total in zip(labels, totals, strict=True)]
    assert to_host(engine.trees.vote(graph, engine.arrays.asarray(labels))).tolist() == expected


@pytest.mark.parametrize(("n", "count"), [(50, 1), (201, 7), (1200, 240)])  # the last outgrows the first hash table
def test_links_are_summed_by_pair_of_labels(backend, n, count):
    engine = select_backend(backend)
    graph, neighbors, weights = random_graph(engine, n)
    labels = np.random.default_rng(1).integers(0, count, n).astype(np.int32)
    expected = Counter()
    for (point, slot), other in np.ndenumerate(neighbors):
        expected[tuple(sorted((labels[point], labels[other])))] += weights[point, slot]
    first, second, totals = engine.trees.links_between(graph, engine.arrays.asarray(labels), count)
    assert list(zip(zip(first, second, strict=True), totals, strict=True)) == sorted(expected.items())


def test_link_weights_by_hand(backend):
    # On the line 0, 1, 3, 7 every point's last neighbour is its wide and its near one, at 7, 6, 4 and 7.
    engine = select_backend(backend)
    neighbor_tree = neighbor_tree_on(backend, np.array([[0.0], [1], [3], [7]]), np.array([1, 1, 2, 1]), limit=36.0)
    rooted = root_forest(neighbor_tree.forest.edges, engine.xp.zeros(1, np.int32), engine)
    graph = neighbor_graph(neighbor_tree, rooted, 5, 5, engine)
    neighbors, weights = on_host(graph.neighbors, graph.weights)
    assert neighbors[3].tolist() == [2, 1] + [3] * 13 + [2]  # point 0 is past the limit
    assert weights[3] / 2**30 == pytest.approx([2, 1] + [0] * 13 + [2])
    assert weights[1, :3] / 2**30 == pytest.approx([1, 2 * (7 / 6) ** 3, 1])
