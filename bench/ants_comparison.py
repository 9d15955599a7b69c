"""The source paper's comparison: both ant rules against other methods, on the same vectors.

Rows that a method calls noise join the cluster of their nearest clustered row.
"""

import math
import time
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from bench.ants_corpora import read_options, vectors
from gpuclust import AntClustering


def som(rows: np.ndarray, units: int, seed: int) -> np.ndarray:
    """Each row's winning unit on the squarest map with that many units."""
    from minisom import MiniSom

    height = max(side for side in range(1, math.isqrt(units) + 1) if units % side == 0)
    grid = MiniSom(height, units // height, rows.shape[1], sigma=0.7, learning_rate=0.3, random_seed=seed)
    grid.train(rows, max(5 * len(rows), 10_000), random_order=True)
    return pairwise_distances_argmin(rows, grid.get_weights().reshape(units, -1))


def two_layer_som(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A map with the true count of units; each unit with over 1.5 times its share is then divided by its own map."""
    labels = som(rows, count, seed)
    for unit, size in enumerate(np.bincount(labels)):
        if (shares := size * count / len(rows)) > 1.5:
            members = labels == unit
            labels[members] = labels.max() + 1 + som(rows[members], round(shares), seed)
    return labels


def umap_hdbscan(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    from umap import UMAP

    reduced = UMAP(n_components=5, min_dist=0, metric="cosine", random_state=seed).fit_transform(rows)
    return HDBSCAN(min_cluster_size=max(5, len(rows) // 50), min_samples=10, copy=False).fit_predict(reduced)


def evoc(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    from evoc import EVoC

    return EVoC(random_state=seed).fit_predict(rows)


METHODS: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    "ants, memory rule": lambda rows, count, seed: AntClustering(random_state=seed).fit_predict(rows),
    "ants, classic rule": lambda rows, count, seed: AntClustering(rule="classic", random_state=seed).fit_predict(rows),
    "two-layer SOM, from the true count": two_layer_som,
    "k-means, true count": lambda rows, count, seed: KMeans(count, n_init=10, random_state=seed).fit_predict(rows),
    "UMAP + HDBSCAN": umap_hdbscan,
    "EVoC": evoc,
}


def without_noise(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if (is_noise := labels < 0).any() and not is_noise.all():
        labels[is_noise] = labels[~is_noise][pairwise_distances_argmin(rows[is_noise], rows[~is_noise])]
    return labels


def main() -> None:
    corpora, options = read_options(__doc__)
    warnings.simplefilter("ignore")  # the peers' notes on threads and seeds
    inputs = [vectors(documents) for documents in corpora]
    print("ARI (clusters, seconds): the mean over seeds, and the fastest run, which is a warm one given two seeds")
    print("| method |", " | ".join(documents.name for documents in corpora), "| mean |")
    print("| --- " * (len(corpora) + 2) + "|")
    for name, method in METHODS.items():
        cells, means = [], []
        try:
            for rows, truth in inputs:
                runs = []
                for seed in range(options.seeds):
                    start = time.perf_counter()
                    labels = method(rows, len(np.unique(truth)), seed)
                    seconds = time.perf_counter() - start
                    labels = without_noise(rows, labels)
                    runs.append((adjusted_rand_score(truth, labels), len(np.unique(labels)), seconds))
                score, count, _ = np.mean(runs, axis=0)
                means.append(score)
                cells.append(f"{score:.2f} ({count:.0f}, {min(run[2] for run in runs):.2f} s)")
        except ImportError as error:
            print(f"| {name} | {error.name} is not installed |")
        else:
            print(f"| {name} |", " | ".join(cells), f"| {np.mean(means):.2f} |", flush=True)


if __name__ == "__main__":
    main()
