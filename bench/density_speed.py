"""Whole fits of HDBSCAN against fast_hdbscan, and of DBSCAN against scikit-learn, on the CPU."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import gpuclust

_MOST_PAIRS = 2e8  # scikit-learn's DBSCAN holds them all


def compare(name: str, rows: np.ndarray, ours: object, peer: object, clock: Callable[[], float]) -> None:
    seconds, labels = [], []
    for estimator in (ours, peer):
        estimator.fit(rows[:2000])  # compiles the peer
        start = clock()
        labels.append(estimator.fit(rows).labels_)
        seconds.append(clock() - start)
    cells = *(f"{value:.2f} s" for value in seconds), f"{seconds[1] / seconds[0]:.1f}x"
    print(f"| {name} |", *(f"{cell} |" for cell in cells), f"{adjusted_rand_score(*labels):.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["hdbscan", "dbscan"])
    parser.add_argument("files", nargs="+", type=Path, help=".npz files with the rows as X")
    parser.add_argument("--cpu-time", action="store_true", help="in place of the wall clock, for a busy machine")
    options = parser.parse_args()
    run = partial(compare, clock=time.process_time if options.cpu_time else time.perf_counter)
    print("| rows | gpuclust | peer | ratio | ARI |\n" + "| --- " * 5 + "|")
    for path in options.files:
        rows = np.load(path)["X"]
        name = f"{path.stem}, {len(rows):,} x {rows.shape[1]}"
        if options.method == "hdbscan":
            import fast_hdbscan

            # Its min_samples leaves the row itself out.
            run(
                name,
                rows,
                gpuclust.HDBSCAN(15, backend="cpu"),
                fast_hdbscan.HDBSCAN(min_cluster_size=15, min_samples=14),
            )
            continue
        index = gpuclust.NearestNeighbors(backend="cpu").fit(rows)
        probes = rows[:: len(rows) // 500]
        typical = np.median(index.kneighbors(probes)[0][:, -1])
        for eps in typical * np.array([0.01, 0.3, 1, 2, 4, 8]):
            pairs = index.radius_neighbors_graph(probes, eps).nnz / len(probes) * len(rows)
            if pairs < _MOST_PAIRS:
                run(f"{name}, eps {eps:.2g}", rows, gpuclust.DBSCAN(eps, backend="cpu"), cluster.DBSCAN(eps, n_jobs=-1))


if __name__ == "__main__":
    main()
