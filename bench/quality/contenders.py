"""Our methods and their peers. Each takes the rows, their metric and the true count, which only some may use."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import pairwise_distances_argmin

import gpuclust
from gpuclust.registry import METHODS


@dataclass(frozen=True)
class Contender:
    title: str
    cluster: Callable[[np.ndarray, str, int], np.ndarray]
    is_told: bool = False  # the true count


def _ours(method: str, title: str, *, is_told: bool = False, **settings: Any) -> Contender:
    def cluster(rows: np.ndarray, metric: str, count: int) -> np.ndarray:
        estimator = METHODS[method].estimator_type(count if is_told else None, metric=metric, **settings)
        return estimator.fit_predict(rows)

    return Contender(title, cluster, is_told)


def auto(rows: np.ndarray, metric: str, _: int) -> np.ndarray:
    return np.asarray(gpuclust.cluster(rows, scale="none", metric=metric).labels)


def som(rows: np.ndarray, units: int) -> np.ndarray:
    """Each row's winning unit on the squarest map with that many units."""
    from minisom import MiniSom

    height = max(side for side in range(1, math.isqrt(units) + 1) if units % side == 0)
    grid = MiniSom(height, units // height, rows.shape[1], sigma=0.7, learning_rate=0.3, random_seed=0)
    grid.train(rows, max(5 * len(rows), 10_000), random_order=True)
    return pairwise_distances_argmin(rows, grid.get_weights().reshape(units, -1))


def two_layer_som(rows: np.ndarray, _: str, count: int) -> np.ndarray:
    """A map with the true count of units; each unit with over 1.5 times its share is then divided by its own map."""
    labels = som(rows, count)
    for unit, size in enumerate(np.bincount(labels)):
        if (shares := size * count / len(rows)) > 1.5:
            members = labels == unit
            labels[members] = labels.max() + 1 + som(rows[members], round(shares))
    return labels


_reduced: dict[int, np.ndarray] = {}


def _umap(rows: np.ndarray, metric: str) -> np.ndarray:
    """With BERTopic's settings. The last result is kept, since two contenders start from it."""
    from umap import UMAP

    if (key := hash(rows.tobytes())) not in _reduced:
        _reduced.clear()
        _reduced[key] = UMAP(n_components=5, min_dist=0, metric=metric, random_state=0).fit_transform(rows)
    return _reduced[key]


def umap_hdbscan(rows: np.ndarray, metric: str, _: int) -> np.ndarray:
    return HDBSCAN(min_cluster_size=10, copy=True).fit_predict(_umap(rows, metric))


def umap_plscan(rows: np.ndarray, metric: str, _: int) -> np.ndarray:
    from fast_hdbscan import PLSCAN

    return PLSCAN().fit_predict(_umap(rows, metric))


def evoc(rows: np.ndarray, *_: Any) -> np.ndarray:
    from evoc import EVoC

    return EVoC(random_state=0).fit_predict(rows.astype(np.float32))


def leiden(rows: np.ndarray, metric: str, _: int) -> np.ndarray:
    """Modularity at resolution 1 on the graph of the 15 nearest neighbours, as single-cell tools run it."""
    import igraph

    igraph.set_random_number_generator(random.Random(0))
    neighbours = gpuclust.nearest_neighbors(rows, 15, metric=metric)[1]
    graph = igraph.Graph(len(rows), np.c_[np.arange(len(rows)).repeat(15), neighbours.ravel()].tolist()).simplify()
    return np.array(graph.community_leiden("modularity").membership)


def k_means(rows: np.ndarray, _: str, count: int) -> np.ndarray:
    return KMeans(count, n_init=3, random_state=0).fit_predict(rows)


def lumbermark(rows: np.ndarray, _: str, count: int) -> np.ndarray:
    from lumbermark import Lumbermark

    return Lumbermark(n_clusters=count).fit_predict(rows)


CONTENDERS = {
    "auto": Contender("`gpuclust.cluster`", auto),
    "ants": _ours("ants", "`AntClustering`"),
    "mst": _ours("mst", "`MSTClustering`", radius=None),
    "fuzzy": _ours("fuzzy", "`FuzzyCMeans`"),
    "umap-hdbscan": Contender("UMAP + HDBSCAN (BERTopic's)", umap_hdbscan),
    "umap-plscan": Contender("UMAP + PLSCAN", umap_plscan),
    "evoc": Contender("EVoC", evoc),
    "leiden": Contender("Leiden", leiden),
    "k-means": Contender("k-means, count given", k_means, is_told=True),
    "ants-given": _ours("ants", "`AntClustering`, count given", is_told=True),
    "mst-given": _ours("mst", "`MSTClustering`, count given", is_told=True, radius=None),
    "fuzzy-given": _ours("fuzzy", "`FuzzyCMeans`, count given", is_told=True),
    "lumbermark": Contender("Lumbermark, count given", lumbermark, is_told=True),
    # The ant paper's own comparison.
    "classic": _ours("ants", "the classic ant rule", rule="classic"),
    "som": Contender("two-layer SOM, from the true count", two_layer_som, is_told=True),
}
USUAL = list(CONTENDERS)[:9]
