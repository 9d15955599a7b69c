"""Does MSTClustering find the clusters, and their count, with its defaults? Mean adjusted Rand index by kind of set."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score

from bench.datasets import Shape, blobs, shapes
from bench.mst_sets import KINDS
from gpuclust import MSTClustering

Method = Callable[[np.ndarray, int | None], np.ndarray]


def ours(cut: str) -> Method:
    return lambda points, count: MSTClustering(count, radius=None, cut=cut).fit_predict(points)


def lumbermark(points: np.ndarray, count: int | None) -> np.ndarray:
    from lumbermark import Lumbermark

    return Lumbermark(n_clusters=count).fit_predict(points)


# (name, whether it is told the count, method)
OURS = [("graph", True, ours("graph")), ("local", True, ours("local")), ("graph", False, ours("graph"))]
PEERS = [
    ("Lumbermark", True, lumbermark),
    ("k-means", True, lambda points, count: KMeans(count, n_init=3, random_state=0).fit_predict(points)),
    ("HDBSCAN", False, lambda points, _: HDBSCAN(min_cluster_size=15, copy=True).fit_predict(points)),
]


def score(shape: Shape, method: Method, is_told: bool) -> float:
    """The best over the set's labelings, without the rows that they call noise."""
    free = None if is_told else method(shape.points, None)
    return max(
        adjusted_rand_score(truth[truth > 0], (method(shape.points, truth.max()) if free is None else free)[truth > 0])
        for truth in shape.labelings
    )


def compare(groups: dict[str, list[Shape]], methods: list[tuple[str, bool, Method]], each: bool) -> None:
    print("| sets |", *(f"{name}, count {'given' if is_told else 'found'} |" for name, is_told, _ in methods))
    print("| --- " * (len(methods) + 1) + "|")
    for kind, sets in groups.items():
        scores = np.array([[score(shape, method, is_told) for _, is_told, method in methods] for shape in sets])
        lines = [(shape.name, row) for shape, row in zip(sets, scores, strict=True) if each]
        for name, row in [*lines, (f"{kind} ({len(sets)})", scores.mean(axis=0))]:
            print(f"| {name} |", *(f"{value:.3f} |" for value in row), flush=True)


def count_checks(random: np.random.Generator) -> None:
    print("\n| uniform or Gaussian rows | one cluster in 2-D | in 8-D | in 32-D |\n" + "| --- " * 4 + "|")
    for n, repeats in ((100, 20), (300, 20), (1000, 20), (3000, 5), (20_000, 1)):
        print(f"| {n:,} |", end="")
        for d in (2, 8, 32):
            clouds = [draw(size=(n, d)) for draw in (random.uniform, random.normal) for _ in range(repeats)]
            print(f" {sum(MSTClustering().fit(cloud).n_clusters_ == 1 for cloud in clouds)} of {len(clouds)} |", end="")
        print(flush=True)
    print(f"\n400 blobs, 20,000 x 32: {MSTClustering().fit(blobs(20_000, 32, 400)[0]).n_clusters_} clusters")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder whose shapes/ holds Gagolewski's benchmark suite")
    parser.add_argument("--seed", type=int, default=100, help="of the generated sets; 0 and 1 guided the defaults")
    parser.add_argument("--peers", action="store_true", help="score Lumbermark, k-means and HDBSCAN too")
    parser.add_argument("--each", action="store_true", help="print every set")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    groups = {"shapes": list(shapes(options.data))} if options.data else {}
    for kind, generate in KINDS.items():
        labelled = generate(np.random.default_rng(options.seed))
        groups[kind] = [Shape(name, points, [truth + 1]) for name, points, truth in labelled]
    compare(groups, OURS + PEERS * options.peers, options.each)
    count_checks(np.random.default_rng(options.seed))
    for shape in groups.get("shapes", []):
        if shape.name == "sipu/unbalance":
            is_noise, truth = MSTClustering().fit_predict(shape.points) == -1, shape.labelings[0]
            worst = max(is_noise[truth == label].mean() for label in np.unique(truth))
            print(f"{shape.name}: at most {worst:.1%} of a cluster is flagged as noise")


if __name__ == "__main__":
    main()
