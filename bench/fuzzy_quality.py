"""How well FuzzyCMeans does with default settings: python -m bench.fuzzy_quality --data DIR"""

import argparse

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from bench.datasets import Shape, blobs, shapes
from gpuclust import FuzzyCMeans

CONVEX = "a1 a2 a3 s1 s2 s3 s4 r15 d31 unbalance hepta tetra twodiamonds engytime iris"


def score(reference: np.ndarray, labels: np.ndarray) -> float:
    """The adjusted Rand index over the rows that the reference does not call noise."""
    return adjusted_rand_score(reference[reference > 0], labels[reference > 0])


def measure(shape: Shape, seed: int) -> tuple[int, list[float]]:
    """(count found, [is it exact, ARI found, ARI given, iterations from each start])"""
    counts = [int(reference.max()) for reference in shape.labelings]
    found = FuzzyCMeans(random_state=seed).fit(shape.points)
    given = [FuzzyCMeans(count, random_state=seed).fit(shape.points) for count in counts]
    others = [
        FuzzyCMeans(counts[0], init=init, random_state=seed).fit(shape.points) for init in ("k-means++", "random")
    ]
    return found.n_clusters_, [
        found.n_clusters_ in counts,
        max(score(reference, found.labels_) for reference in shape.labelings),
        max(score(reference, model.labels_) for reference, model in zip(shape.labelings, given, strict=True)),
        *(model.n_iter_ for model in (given[0], *others)),
    ]


def convex_sets(data: str, seed: int) -> None:
    print(f"{'':18}{'count':>6}{'exact':>7}{'ARI found':>11}{'ARI given':>11}  iterations: immune, k-means++, random")
    line = "{:18}{:>6}{:7.0f}{:11.3f}{:11.3f}{:20.1f}{:11.1f}{:8.1f}".format
    results = []
    for shape in shapes(data):
        if shape.name.split("/")[1] in CONVEX.split():
            count, figures = measure(shape, seed)
            results.append(figures)
            print(line(shape.name, count, *figures))
    print(line("all", "", np.sum(results, axis=0)[0], *np.mean(results, axis=0)[1:]))


def many_dimensions(seed: int) -> None:
    print(f"\n{'':28}{'count':>6}{'m':>7}{'ARI':>7}  closest centres, in RMS radii")
    cases = {
        "digits, 10 given": (10, *load_digits(return_X_y=True)),
        "25 blobs in 32 dimensions": (None, *blobs(5_000, 32, 25, seed=seed)),
        "20 blobs in 128 dimensions": (None, *blobs(5_000, 128, 20, seed=seed)),
        "300 blobs in 32 dimensions": (None, *blobs(30_000, 32, 300, seed=seed)),
        "1 blob in 32 dimensions": (None, *blobs(30_000, 32, 1, seed=seed)),
    }
    for name, (count, rows, reference) in cases.items():
        model = FuzzyCMeans(count, random_state=seed).fit(rows)
        gap = pdist(model.cluster_centers_).min(initial=np.inf) / np.sqrt(rows.var(axis=0).sum())
        print(f"{name:28}{model.n_clusters_:6}{model.m_:7.3f}{score(reference + 1, model.labels_):7.3f}{gap:7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder that holds shapes/")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    convex_sets(options.data, options.seed)
    many_dimensions(options.seed)


if __name__ == "__main__":
    main()
