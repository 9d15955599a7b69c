"""The d-AIFCM paper's experiment, a sweep of sigma on a web log: python -m bench.fuzzy_paper --data DIR"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gpuclust import FuzzyCMeans, interest_matrix
from gpuclust.backends import CPU
from gpuclust.core.rows import RowSource
from gpuclust.fuzzy.density import present_antigens
from gpuclust.fuzzy.network import antibodies, grow_network
from gpuclust.fuzzy.sample import SAMPLE_SIZE, Sampler, dense

SIGMAS = np.round(np.geomspace(0.06, 0.3, 9), 3).tolist()
STARTS = ("d-AIFCM", "random antibodies (FaiNet's start)", "random start")
MEASURES = {
    "n_clusters_": "Clusters",
    "n_iter_": "Iterations",
    "partition_coefficient_": "Partition coefficient (higher is crisper)",
    "partition_entropy_": "Partition entropy (lower is crisper)",
}


def from_random_antibodies(rows: np.ndarray, sigma: float, seed: int) -> np.ndarray:
    """Immune seeds with the first cells drawn at random from the rows, where d-AIFCM takes density peaks."""
    sampler = Sampler(RowSource(rows), "euclidean", None, seed, SAMPLE_SIZE)
    antigens = present_antigens(sampler.draw(SAMPLE_SIZE, CPU), 1)
    sample = antigens.sample  # in random order
    network = grow_network(sample, dense(sample.points[: len(antibodies(antigens, 1))]))
    network = replace(network, hierarchy=network.hierarchy.settled())
    count = 1 + int((network.hierarchy.costs >= sigma**2 * sample.mass @ sample.squared_radii).sum())
    return sampler.data.space.restore(sample.means(network.labels(count)))


def sweep(rows: np.ndarray, m: float, seeds: int) -> np.ndarray:
    """(sigma, start, measure), each the mean over the seeds. A random start is told d-AIFCM's count."""
    results = np.zeros((len(SIGMAS), seeds, len(STARTS), len(MEASURES)))
    for place, seed in np.ndindex(results.shape[:2]):
        immune = FuzzyCMeans(sigma=SIGMAS[place], m=m, random_state=seed).fit(rows)
        drawn = FuzzyCMeans(init=from_random_antibodies(rows, SIGMAS[place], seed), m=m).fit(rows)
        plain = FuzzyCMeans(immune.n_clusters_, init="random", m=m, random_state=seed).fit(rows)
        results[place, seed] = [[getattr(model, name) for name in MEASURES] for model in (immune, drawn, plain)]
    return results.mean(axis=1)


def plot(results: np.ndarray, title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 6), layout="constrained")
    for column, (axes, name) in enumerate(zip(figure.subplots(2, 2).flat, MEASURES.values(), strict=True)):
        for values, start, style in zip(results[:, :, column].T, STARTS, ("o-", "s--", "^:"), strict=True):
            axes.plot(SIGMAS, values, style, label=start, markersize=4)
        axes.set(title=name, xlabel="σ")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(title)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds logs/")
    parser.add_argument("--log", default="nasa-1995-08-01.tsv.gz", help="a file in DATA/logs")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    options = parser.parse_args()
    rows = interest_matrix([options.data / "logs" / options.log]).matrix
    # One m for all, or the measures could not be compared: one that keeps even the most centres apart.
    m = min(FuzzyCMeans(sigma=SIGMAS[0], random_state=seed).fit(rows).m_ for seed in range(options.seeds))
    results = sweep(rows, m, options.seeds)
    title = f"{options.log}: {rows.shape[0]:,} visitors, {rows.shape[1]} pages, m = {m}, mean of {options.seeds} seeds"
    print(f"{title}\n{'sigma':8}" + "".join(f"{start:36}" for start in STARTS))
    print(" " * 8 + f"{'count  iterations     PC     PE':36}" * len(STARTS))
    for label, by_start in [*zip(map(str, SIGMAS), results, strict=True), ("mean", results.mean(axis=0))]:
        print(f"{label:8}" + "".join("{:5.1f}{:12.1f}{:7.3f}{:7.3f}     ".format(*figures) for figures in by_start))
    if options.plot:
        plot(results, title, options.plot)


if __name__ == "__main__":
    main()
