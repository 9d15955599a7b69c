"""The benchmark's checks pass right results and catch wrong ones."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from bench import datasets
from bench.speed import checks
from gpuclust.backends import select_backend

ROWS, TRUTH = datasets.blobs(40, 3, 4)
DISTANCES = cdist(ROWS, ROWS)


@pytest.fixture
def placed(backend, monkeypatch):
    monkeypatch.setattr(checks, "_SECONDS", np.inf)
    return select_backend(backend).xp.asarray


def tree_without(forbidden=None):
    distances = DISTANCES.copy()
    if forbidden is not None:
        distances[tuple(forbidden)] = distances[tuple(forbidden[::-1])] = 0  # no edge, to SciPy
    tree = minimum_spanning_tree(distances).tocoo()
    order = np.argsort(tree.data)
    return np.column_stack([tree.row, tree.col])[order], tree.data[order]


def test_trees(placed):
    def finding(edges, weights):
        return checks.check_tree(placed(ROWS), placed(edges), placed(weights)).finding

    edges, weights = tree_without()
    assert finding(edges, weights).startswith("exact")
    assert finding(edges, weights * 1.00001).startswith("weights off")
    assert finding(edges[[0, *range(38)]], weights) == "no spanning tree"
    for lost in 0, 20, -1:  # the last joins two blobs, and is nobody's nearest neighbour
        assert finding(*tree_without(edges[lost])).startswith("not minimal")


def test_nearest_neighbours(placed):
    order, least = np.argsort(DISTANCES), np.sort(DISTANCES)
    assert checks.check_nearest(placed(ROWS), 4, placed(order[:, 1:5]), placed(least[:, 1:5])).passed
    assert checks.check_nearest(placed(ROWS), 4, placed(order[:, :5])).passed  # with each row itself
    assert not checks.check_nearest(placed(ROWS), 4, placed(order[:, 1:5]), placed(least[:, 2:6])).passed
    for columns in [1, 2, 3, 5], [1, 1, 2, 3]:
        assert checks.check_nearest(placed(ROWS), 4, placed(order[:, columns])).finding == "recall 0.7500"


@pytest.mark.parametrize(("searched", "passed"), [(2, True), (1.8, False), (2.2, False)])
def test_radius_searches(placed, searched, passed):
    check = checks.check_radius(placed(ROWS), 2, lambda row: np.flatnonzero(DISTANCES[row] <= searched))
    assert check.passed == passed


def test_labels():
    assert checks.check_labels(3 - TRUTH, 40, TRUTH, 0.9).finding == "4 clusters, 0% noise, ARI 1.000"
    assert not checks.check_labels(TRUTH // 2, 40, TRUTH, 0.9).passed
    assert not checks.check_labels(TRUTH[1:], 40, TRUTH).passed
