"""How well each cluster comes back when the method is run again on a random part of the rows.

This is the cluster-wise stability of C. Hennig (Computational Statistics & Data Analysis 52, 2007), with subsets.
"""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuclust.backends import to_host
from gpuclust.core.sampling import draw_positions
from gpuclust.errors import InputError
from gpuclust.registry import Method
from gpuclust.report.sample import cluster_sizes, take

_RUNS, _RUNS_OF_THE_TREE, _KEPT_SHARE = 2, 4, 0.5  # the tree is quickest on few rows
_USUAL_ROWS, _MOST_ROWS, _ROWS_FOR_A_CLUSTER = 1000, 2000, 25
_DENSITY_CELLS, _KEPT_FOR_A_DENSITY = 20_000, 0.7
_LEAST_SHARE_FOR_A_DENSITY = 0.25  # a thinner sample leaves too few neighbours to count
_FEWEST_MEMBERS = 5  # in a run, for the cluster to be judged by it
_VERDICTS = ((0.75, "stable"), (0.5, "fairly stable"), (0, "unstable"))


@dataclass(frozen=True)
class Stability:
    runs: int
    rows: int  # in each run
    scores: np.ndarray  # each cluster's mean Jaccard index with its best match; NaN if it was too small to judge

    def verdict(self, cluster: int) -> str:
        return next((word for least, word in _VERDICTS if self.scores[cluster] >= least), "")

    def weakest_first(self, clusters: list[int]) -> list[int]:
        """Those of the clusters that were judged."""
        return sorted(filter(self.verdict, clusters), key=self.scores.__getitem__)


def measure_stability(
    estimator: Any, method: Method, features: Any, labels: np.ndarray, count: int
) -> Stability | None:
    """None where runs of bounded size cannot tell."""
    size = int(np.clip(_ROWS_FOR_A_CLUSTER * count, _USUAL_ROWS, _MOST_ROWS))
    if method.has_levels:
        size = min(size, int(_KEPT_SHARE * labels.size))
    else:
        size = min(max(size, _DENSITY_CELLS // features.shape[1]), int(_KEPT_FOR_A_DENSITY * labels.size))
    if count < 2 or size < _FEWEST_MEMBERS * count:
        return None
    overlaps = []
    for run in range(_RUNS_OF_THE_TREE if method.name == "mst" else _RUNS):
        rows = np.sort(draw_positions(labels.size, size, run))
        is_judged = cluster_sizes(labels[rows], count)[:-1] >= _FEWEST_MEMBERS
        settings = _settings(estimator, method, size / labels.size, int(is_judged.sum()))
        if settings is None or not is_judged.any():
            return None
        with warnings.catch_warnings(action="ignore"):
            try:
                again = to_host(clone(estimator).set_params(**settings).fit(take(features, rows)).labels_)
            except InputError:  # such as too few different rows
                return None
        overlaps.append(np.ma.array(_best_overlaps(labels[rows], again, count), mask=~is_judged))
    return Stability(len(overlaps), size, np.ma.stack(overlaps).mean(axis=0).filled(np.nan).round(2))


def _settings(estimator: Any, method: Method, share: float, count: int) -> dict[str, Any] | None:
    """What must change for a run on this `share` of the rows to ask the same question."""
    own = estimator.get_params()
    changes: dict[str, Any] = {"backend": "cpu", "memory_limit": None, "checkpoint": None}
    counts_neighbors = not method.has_levels or (method.name == "mst" and isinstance(own["radius"], Real))
    if counts_neighbors and share < _LEAST_SHARE_FOR_A_DENSITY:
        return None
    sizes = [name for name in ("min_samples", "min_cluster_size", "max_cluster_size") if own.get(name)]
    changes |= {name: max(round(own[name] * share), min(own[name], 2)) for name in sizes}
    changes["n_clusters"] = count
    if method.name == "fuzzy":  # labels settle long before the centres do
        init = own["init"] if isinstance(own["init"], str) else "immune"
        changes |= {"sigma": None, "init": init, "m": estimator.m_, "tol": max(own["tol"], 3e-3)}
    return {name: value for name, value in changes.items() if name in own}


def _best_overlaps(labels: np.ndarray, again: np.ndarray, count: int) -> np.ndarray:
    """Each cluster's largest Jaccard index with a cluster of `again`."""
    both = np.zeros((count + 1, int(again.max()) + 2))
    np.add.at(both, (labels, again), 1)
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
    return (both / either.clip(1))[:-1, :-1].max(axis=1, initial=0)
