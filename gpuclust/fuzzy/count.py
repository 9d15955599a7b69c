"""The number of clusters: a plateau of sigma where the network has one, and else the level that `selection` takes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gpuclust.backends import to_host
from gpuclust.fuzzy.density import FEWEST_ROWS
from gpuclust.fuzzy.network import Network
from gpuclust.selection.choice import Choice, choose
from gpuclust.selection.score import Scorer, is_at_an_end

_LIKELY, _CLEAR = 2.0, 6.0  # widths of plateaus
_MOST_SEGMENTS = 12


@dataclass(frozen=True)
class Verdict:
    choice: Choice
    structure: str  # see `FuzzyCMeans.structure_`
    network: Network  # with the levels that were weighed


def choose_count(network: Network, metric: str, *, is_weighed: bool = True) -> Verdict:
    """Settling and scoring the levels cost more than the whole network, and a clear plateau needs neither."""
    if is_weighed and plateau_widths(network).max() < _CLEAR:
        network = replace(network, hierarchy=network.hierarchy.settled())
    widths, sites = plateau_widths(network), len(network.sample)
    counts = np.arange(1, len(widths) + 1)
    # Clear plateaus count alike, but for the finer one, so that clusters win over groups of clusters.
    heights = np.minimum(widths, _CLEAR + counts / len(counts))
    plateaus = counts[np.argsort(-heights, kind="stable")[: (widths >= _LIKELY).sum()]]
    best, width = int(heights.argmax()) + 1, float(widths[heights.argmax()])
    structure = "clear" if width >= _CLEAR else "likely" if width >= _LIKELY else "weak"
    choice = Choice(best, "", False, counts, heights, plateaus)
    are_sites = sites == network.size > 1 and network.sample.copies.min() >= min(FEWEST_ROWS, sites)
    if are_sites and (width < _CLEAR or sites < FEWEST_ROWS * best):  # unless they form clusters themselves
        best, structure = sites, "sites"
    elif is_weighed and width < _CLEAR:
        choice = _scored_levels(network, metric, len(widths), plateaus)
        if choice.n_clusters == 1:
            return Verdict(choice, "none", network)
        # Precision overlooks narrow gaps between many clusters, and squared error overrates a few large ones.
        # The level taken has the top score by courtesy, so the best one in its own right comes second.
        is_behind = choice.scores[choice.counts == best].sum() < np.sort(choice.scores)[-2:][0]
        if structure == "weak" or (best < choice.n_clusters and is_behind):
            return Verdict(choice, "weak", network)
    reason = f"Merging any of the {best} main clusters loses much more than splitting one gains."
    if structure == "sites":
        reason = f"The rows are copies of {best} distinct rows."
    choice = choice.overruled(best, reason, structure in ("sites", "clear") or choice.is_distinct)
    return Verdict(_preferring(choice, best), structure, network)


def plateau_widths(network: Network) -> np.ndarray:
    """For the counts 1, 2, ...: sigma_k² / sigma_{k+1}², over what cutting one cloud leaves by chance."""
    squared = network.hierarchy.costs[: max(network.size // 2, 1)]
    counts = np.arange(2, len(squared) + 1)
    widths = squared[:-1] / np.maximum(squared[1:], 1e-30 * squared[:-1] + 1e-300)
    return np.append(0, widths / (1 + 2 / counts))


def _scored_levels(network: Network, metric: str, most: int, plateaus: np.ndarray) -> Choice:
    sample = network.sample
    is_sparse = sparse.issparse(sample.rows)
    rows, metric = (to_host(sample.points), "euclidean") if is_sparse else (to_host(sample.rows), metric)
    # In flags and visits every combination of values is a clump, so finer levels never stop scoring.
    if is_sparse or _holds_mostly_flags(rows, sample.mass):
        most = min(most, _MOST_SEGMENTS)
    counts = np.append(np.arange(2, _MOST_SEGMENTS), np.rint(_MOST_SEGMENTS * 2 ** np.arange(0, 5, 0.2)).astype(int))
    levels = [sample.sketched.nearest(network.centers(k))[0] for k in np.union1d(counts[counts <= most], plateaus)]
    weights = sample.mass * (sample.copies.sum() / sample.mass.sum())
    return choose(Scorer(rows, metric, weights, sample.backend), levels)[0]


def _holds_mostly_flags(rows: np.ndarray, mass: np.ndarray) -> bool:
    """Whether most values are the least or greatest of their column. Columns count by their variance."""
    at_ends = np.einsum("i,ij->j", mass / mass.sum(), is_at_an_end(rows))
    if at_ends.max() <= 1 / 2:
        return False
    variances = rows.var(axis=0)
    return bool((variances * at_ends).sum() > variances.sum() / 2)


def _preferring(choice: Choice, count: int) -> Choice:
    """The count that was taken leads the ranking and the scores."""
    if count == 1:
        return choice
    counts, places = np.unique(np.append(count, choice.counts), return_index=True)
    scores = np.append(np.nextafter(choice.scores.max(), np.inf), choice.scores)[places]
    return replace(choice, counts=counts, scores=scores, ranked=np.append(count, choice.ranked[choice.ranked != count]))
