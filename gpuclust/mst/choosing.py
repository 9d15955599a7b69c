"""The number of clusters: that of the tree's gaps where they are clean, and otherwise the best by the shared score."""

from dataclasses import dataclass, replace

import numpy as np

from gpuclust.mst.cutting import GraphCuts
from gpuclust.mst.gaps import FEW_DIMENSIONS
from gpuclust.selection.choice import Choice, choose
from gpuclust.selection.score import Scorer

_CLEAN_GAP = 0.02  # of Mcut
_SCORE_MARGIN = 0.03
_MOST_IN_ONE_CLUSTER = 0.8
_LADDER = np.unique(np.rint(np.geomspace(2, 2048, 64))).astype(np.int64)
_MOST_LEVELS = 3


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray  # on the host; under haversine, their points
    metric: str
    pieces: np.ndarray  # of each of them; -1 outside the trees

    def labels(self, groups: np.ndarray) -> np.ndarray:
        return np.append(groups, -1)[self.pieces]


def gap_choice(cuts: GraphCuts) -> Choice:
    """By the tree's gaps alone, which cost nothing more to weigh."""
    fewest, gaps = cuts.pieces.trees, cuts.gaps
    counts, scores = np.arange(fewest, len(gaps.scores) + 1), gaps.scores[fewest - 1 :]
    beside = np.pad(scores, 1)
    peaks = np.flatnonzero((scores > 0) & (scores >= beside[:-2]) & (scores >= beside[2:]))
    ranked = counts[peaks[np.argsort(-scores[peaks], kind="stable")[:_MOST_LEVELS]]]
    count = int(counts[scores.argmax()])
    reason = f"Gaps part the rows into {count} clusters; more would cut through rows that belong together."
    if count == fewest > 1:
        reason = f"The radius parts the rows into {count} groups, and none of them has a clean split."
    return Choice(count, reason, count > 1, counts, scores, ranked)


def choose_count(cuts: GraphCuts, sample: Sample) -> Choice:
    by_gaps, gaps = gap_choice(cuts), cuts.gaps
    count, scorer = by_gaps.n_clusters, Scorer(sample.rows, sample.metric)
    at_gaps = sample.labels(cuts.groups(count))
    if count > 1:
        by_gaps = replace(by_gaps, is_distinct=not (_follows_a_flag(sample, at_gaps) or _peels(sample, at_gaps)))
        if cuts.pieces.trees > 1 or gaps.dimension < FEW_DIMENSIONS:
            return by_gaps
    # In more dimensions a valley says little. A clean gap stands, unless finer clusters score clearly better.
    ladder = np.union1d(_LADDER[len(cuts.pieces) >= _LADDER], [count])
    by_score = choose(scorer, [sample.labels(cuts.groups(each)) for each in ladder])[0]
    is_clean = count > 1 and (gaps.is_plain[count - 1] or gaps.min_max[:count].max() < _CLEAN_GAP)
    if is_clean and (count >= by_score.n_clusters or scorer.score(at_gaps) > by_score.scores.max() - _SCORE_MARGIN):
        return by_gaps
    if by_score.n_clusters == 1:
        return by_score
    reason = (
        f"No clean gaps set the count. Of the tree's levels, {by_score.n_clusters} keeps similar rows together best."
    )
    return by_score.overruled(by_score.n_clusters, reason, is_distinct=False)


def _follows_a_flag(sample: Sample, labels: np.ndarray) -> bool:
    """Whether a column of two values never varies within a cluster. Its own gap then parts them."""
    rows, labels = sample.rows[labels >= 0], labels[labels >= 0]
    if not len(rows):
        return False
    is_high, is_low = rows == rows.max(axis=0), rows == rows.min(axis=0)
    flags = is_high[:, (is_high != is_low).all(axis=0)]
    _, firsts, cluster = np.unique(labels, return_index=True, return_inverse=True)
    return bool((flags == flags[firsts[cluster]]).all(axis=0).any())


def _peels(sample: Sample, labels: np.ndarray) -> bool:
    """Whether the gaps only take small pieces off a bulk that has structure of its own."""
    is_bulk = labels == np.bincount(labels + 1).argmax() - 1
    return is_bulk.mean() > _MOST_IN_ONE_CLUSTER and not Scorer(sample.rows[is_bulk], sample.metric).is_cloud
