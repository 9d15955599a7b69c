"""The number of clusters: that of the tree's gaps where they are clean, and otherwise the best by the shared score."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import CPU
from gpuclust.core.svd import is_flat, principal_components
from gpuclust.geometry.index import NeighborIndex
from gpuclust.mst.cutting import GraphCuts
from gpuclust.mst.gaps import Gaps
from gpuclust.selection.choice import Choice, choose
from gpuclust.selection.score import Scorer

_FEW_DIMENSIONS = 3  # up to here, neighbour lists show any valley in the density
_CLEAN_GAP = 0.01  # of Mcut
_THIN_LINE = 0.01  # of the variance along it
_SCORE_MARGIN = 0.05
_BULK = 0.8  # of the rows
_FEW_VALUES = 10
_LADDER = np.unique(np.rint(np.geomspace(2, 512, 48))).astype(np.int64)
_MOST_LEVELS = 3


@dataclass(frozen=True)
class PieceSample:
    rows: np.ndarray  # on the host; under haversine, their points
    metric: str
    pieces: np.ndarray  # of each of them; -1 outside the trees

    def labels(self, groups: np.ndarray) -> np.ndarray:
        return np.append(groups, -1)[self.pieces]


def gap_choice(cuts: GraphCuts, gaps: Gaps | None = None) -> Choice:
    """By the tree's gaps alone, which cost nothing more to weigh."""
    fewest, gaps = cuts.pieces.trees, gaps or cuts.gaps
    counts, scores = np.arange(fewest, len(gaps.scores) + 1), gaps.scores[fewest - 1 :]
    ranked, open_scores = list[int](), scores.copy()
    while open_scores.max() > 0 and len(ranked) < _MOST_LEVELS:
        ranked.append(counts[open_scores.argmax()])
        open_scores[(2 * counts > ranked[-1]) & (counts < 2 * ranked[-1])] = 0
    count = int(counts[scores.argmax()])
    is_clean = gaps.is_plain[count - 1] or gaps.min_max[:count].max() < _CLEAN_GAP
    is_distinct = count > 1 and (is_clean or gaps.dimension < _FEW_DIMENSIONS)
    reason = f"Gaps part the rows into {count} clusters; more would cut through rows that belong together."
    if count == fewest > 1:
        reason = f"The radius parts the rows into {count} groups, and none of them has a clean split."
    elif not is_distinct:
        reason = f"The rows thin out between {count} clusters, which shade into each other."
    return Choice(count, reason, bool(is_distinct), counts, scores, np.array(ranked, np.int64))


def choose_count(cuts: GraphCuts, sample: PieceSample) -> Choice:
    by_gaps, has_few_columns = gap_choice(cuts), sample.rows.shape[1] <= _FEW_DIMENSIONS
    # Faint noise in many columns makes a flat shape seem to fill them all, and its chance gaps seem real.
    seems_thick = not has_few_columns and cuts.gaps.dimension >= _FEW_DIMENSIONS and is_flat(sample.rows)
    if seems_thick and (flat := gap_choice(cuts, cuts.gaps_within(_flat_dimension(sample.rows)))).is_distinct:
        by_gaps, has_few_columns = flat, True
    count, has_gaps = by_gaps.n_clusters, by_gaps.is_distinct
    at_gaps = sample.labels(cuts.groups(count))
    is_flag = has_gaps and _rests_on_flags(sample, at_gaps)
    if is_flag:
        reason = f"Columns of few values set these {count} clusters apart; in the others, the rows mingle."
        by_gaps = by_gaps.overruled(count, reason, is_distinct=False)
    elif has_gaps and _peels(sample, at_gaps):
        reason = "Most rows stay in one cluster, and only small groups lie apart from it."
        by_gaps = by_gaps.overruled(count, reason, is_distinct=False)
    # Many flags tie so many distances that the rows seem to have few dimensions.
    is_thin = has_few_columns or (cuts.gaps.dimension < _FEW_DIMENSIONS and not is_flag)
    if count > 1 and (is_thin or cuts.pieces.trees > 1 or (has_gaps and count >= _LADDER[-1])):
        return by_gaps

    scorer, ladder = Scorer(sample.rows, sample.metric), np.union1d(_LADDER[len(cuts.pieces) >= _LADDER], [count])
    by_score = choose(scorer, [sample.labels(cuts.groups(each)) for each in ladder])[0]
    best, top = by_score.n_clusters, by_score.scores.max()
    # In more dimensions even a clean gap gives way to finer clusters that score clearly better.
    if has_gaps and (count >= best or scorer.score(at_gaps) > top - _SCORE_MARGIN):
        return by_gaps
    if best == 1:
        return by_score
    if has_few_columns:
        counts, scores = np.append(1, by_score.counts), np.append(max(top, 0), by_score.scores)
        reason = "The rows form one cloud: no gap in it is wider than chance would make it."
        return Choice(1, reason, False, counts, scores, by_score.ranked)
    reason = f"No clean gaps set the count. Of the tree's levels, {best} clusters keep similar rows together best."
    return by_score.overruled(best, reason, is_distinct=False)


def _flat_dimension(rows: np.ndarray) -> int:
    """1 for rows along a line, and otherwise 2."""
    offsets = rows - rows.mean(axis=0, dtype=np.float64)
    variances = principal_components(offsets / abs(offsets).max(), 2).var(axis=0)
    return 1 if variances.min() < _THIN_LINE * variances.max() else 2


def _rests_on_flags(sample: PieceSample, labels: np.ndarray) -> bool:
    """Whether the clusters mingle once the columns of few values, whose steps are gaps of their own, are left out."""
    ordered = np.sort(sample.rows, axis=0)
    values = (ordered[1:] != ordered[:-1]).sum(axis=0) + 1
    is_varied = values > min(_FEW_VALUES, len(ordered) // 2)
    if (is_varied | (values == 1)).all():
        return False
    if not is_varied.any():
        return True
    nearest = NeighborIndex(np.ascontiguousarray(sample.rows[:, is_varied]), "euclidean", CPU).nearest(1)[1][:, 0]
    chance = np.sum((np.bincount(labels + 1) / len(labels)) ** 2)
    return bool(np.mean(labels[nearest] == labels) - chance < _BULK * (1 - chance))


def _peels(sample: PieceSample, labels: np.ndarray) -> bool:
    """Whether the gaps only take small pieces off a bulk that has structure of its own."""
    is_bulk = labels == np.bincount(labels + 1).argmax() - 1
    return is_bulk.mean() > _BULK and not Scorer(sample.rows[is_bulk], sample.metric).is_cloud
