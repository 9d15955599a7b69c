import numpy as np
from sklearn.metrics import adjusted_rand_score

from gpuclust import MSTClustering
from gpuclust.backends import select_backend, to_host
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.geometry.spanning import Forest
from gpuclust.mst.neighbor_tree import NeighborTree, measure


def blobs(sizes, d=2, apart=30.0, seed=0):
    """(rows, labels, centres) of unit Gaussians on a square grid, in shuffled order."""
    rng = np.random.default_rng(seed)
    side = int(np.ceil(np.sqrt(len(sizes))))
    centres = apart * np.column_stack(np.divmod(np.arange(len(sizes)), side)) @ np.eye(2, d)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return centres[labels] + rng.normal(size=(len(labels), d)), labels, centres


def fit(X, backend, *arguments, radius=None, **settings):
    return MSTClustering(*arguments, radius=radius, backend=backend, **settings).fit(X)


def single_linkage(X, count, backend):
    return fit(X, backend, count, cut="length", prune=0, min_cluster_size=1)


def same_partition(a, b):
    return adjusted_rand_score(a, b) == 1


def neighbor_tree_on(backend, points, copies=None, limit=np.inf):
    """The neighbor_tree that the CPU measures, moved to `backend`."""
    copies = np.ones(len(points), np.int32) if copies is None else copies.astype(np.int32)
    found, asarray = measure(points, copies, limit, select_backend("cpu")), select_backend(backend).arrays.asarray
    lists = Neighbors(asarray(found.lists.squared), asarray(found.lists.indices))
    return NeighborTree(
        lists, Forest(asarray(found.forest.edges), asarray(found.forest.squared)), asarray(copies), limit
    )


def on_host(*arrays):
    return [to_host(array) for array in arrays]
