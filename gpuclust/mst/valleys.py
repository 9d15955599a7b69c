"""A second witness for a border, which reads the rows: do they grow denser away from it?

Along an even bar or ring few rows lie across a border, so the Mcut is noisy, and the best of many borders passes for a
gap. Counting the rows behind the border draws on many more of them.
"""

import numpy as np
from scipy.special import rel_entr

from gpuclust.backends import CPU
from gpuclust.geometry.index import NeighborIndex
from gpuclust.mst.graph import NEAR_RANK

_STEPS_TO_DOUBLE = 6


def ladder(top: int) -> np.ndarray:
    """The whole numbers from 1 to `top`: all of the low ones, and then in even ratios."""
    return np.unique(np.rint(np.geomspace(1, top, 1 + round(_STEPS_TO_DOUBLE * np.log2(top))))).astype(np.int64)


def valley_evidence(rows: np.ndarray, labels: np.ndarray, metric: str) -> float:
    """The mean over the clusters of the log-likelihood ratio for a density that rises with the depth in the cluster."""
    if len(clusters := np.unique(labels)) < 2:
        return 0.0
    if metric == "cosine":  # depths must add up, as chords do and cosine distances do not
        rows, metric = CPU.rows.unit_rows(rows), "euclidean"
    near = NeighborIndex(rows, metric, CPU).nearest(min(NEAR_RANK, len(rows) - 1))[0][:, -1]
    found = []
    for inside in labels == clusters[:, None]:
        if inside.sum() > 1 and not np.ptp(rows[inside], axis=0).any():
            return np.inf  # copies of one row are no stretch of a cloud
        apart = NeighborIndex(rows[~inside], metric, CPU, rows).nearest(1, rows[inside])[0][:, 0]
        # Even where nothing parts two clusters, their rows lie the usual spacing apart.
        found.append(_rise(np.maximum(apart - np.median(near[inside]), 0)))
    return float(np.mean(found))


def _rise(depths: np.ndarray) -> float:
    """The largest binomial log-likelihood ratio for "of the rows up to one depth, too few lie above a lesser one"."""
    depths, totals = np.sort(depths), ladder(len(depths))
    above, deeper = np.nonzero(depths[:, None] < depths[totals - 1])
    total = totals[deeper]
    seen, even = above / total, depths[above] / depths[total - 1]
    ratios = total * (rel_entr(seen, even) + rel_entr(1 - seen, 1 - even))
    return float(ratios[seen < even].max(initial=0))
