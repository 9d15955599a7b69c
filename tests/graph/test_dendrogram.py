import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet

from gpuclust.backends import select_backend
from gpuclust.graph.dendrogram import linkage_matrix
from tests.mst.test_primitives import random_forest


def one_edge_at_a_time(edges):
    n = len(edges) + 1
    groups, cluster, matrix = DisjointSet(range(n)), list(range(n)), []
    for step, (a, b) in enumerate(edges.tolist()):
        joined = sorted((cluster[groups[a]], cluster[groups[b]]))
        groups.merge(a, b)
        cluster[groups[a]] = n + step
        matrix.append([*joined, step, groups.subset_size(a)])
    return matrix


def path(order):
    return np.column_stack([order, order + 1]).astype(np.int32)


@pytest.mark.parametrize("n", [2, 3, 4, 17, 700])
def test_contraction_equals_joining_one_edge_at_a_time(backend, n):
    places = np.arange(n - 1)
    trees = [random_forest(shape, n, seed)[0] for shape in ("random", "path", "star") for seed in range(3)]
    trees += [path(places), path(np.argsort((places + 1) & -(places + 1), kind="stable"))]  # one chain; most levels
    for edges in trees:
        assert linkage_matrix(edges, places, select_backend(backend)).tolist() == one_edge_at_a_time(edges)
