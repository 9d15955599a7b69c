"""The number of clusters: that of the gaps where they beat chance, and otherwise the best by the shared score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.core.svd import is_flat
from gpuclust.geometry.index import NeighborIndex
from gpuclust.mst.cutting import GraphCuts
from gpuclust.mst.gaps import FEW_DIMENSIONS, Gaps
from gpuclust.mst.splitting import first_cuts
from gpuclust.mst.valleys import ladder, valley_evidence
from gpuclust.selection.choice import Choice, choose
from gpuclust.selection.score import Scorer

_ODDS = 30_000  # that the evidence must give against chance, which has a try at each row
_MOST_TESTED = 24  # clusters. So many do not pass the bar by chance, and the sample holds too little of each.
_SCORE_MARGIN = 0.05
_BULK = 0.8  # of the rows
_FEW_VALUES = 10
_MOST_LEVELS = 3


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray  # on the host; under haversine, their points
    metric: str
    points: Array  # of each of them
    backend: Backend

    def of(self, by_point: Array) -> np.ndarray:
        return to_host(by_point[self.points])

    def scorer(self, chosen: np.ndarray | slice = slice(None)) -> Scorer:
        return Scorer(self.rows[chosen], self.metric, backend=self.backend)


def weighed_gaps(cuts: GraphCuts, gaps: Gaps) -> Choice:
    """The count that the gaps favour, which may yet be chance."""
    fewest = cuts.pieces.trees
    counts, scores = np.arange(fewest, len(cuts.pieces) + 1), gaps.scores[fewest - 1 :]
    around = np.pad(scores, 1, constant_values=-np.inf)
    is_peak = (scores > 0) & (scores >= np.maximum(around[:-2], around[2:]))
    offered = np.flatnonzero(is_peak | gaps.is_plain[fewest - 1 :])
    ranked = offered[np.argsort(-scores[offered], kind="stable")[:_MOST_LEVELS]]
    count = int(counts[scores.argmax()])
    reason = f"Gaps part the rows into {count} clusters; more would cut through rows that belong together."
    if count == fewest > 1:
        reason = f"The radius parts the rows into {count} groups, and none of them has a clean split."
    return Choice(count, reason, False, counts, scores, counts[ranked])


class GapTrial:
    """Whether the count that the gaps favour beats chance, and means groups."""

    def __init__(self, cuts: GraphCuts, sample: Sample) -> None:
        self._cuts, self._sample, self._gaps = cuts, sample, cuts.gaps
        has_few_columns = sample.rows.shape[1] <= FEW_DIMENSIONS
        if not has_few_columns and cuts.gaps.dimension >= FEW_DIMENSIONS and is_flat(sample.rows):
            self._gaps = cuts.gaps_in(2)  # faint noise in many columns makes a flat shape seem to fill them all
        self.is_thin = has_few_columns or self._gaps.dimension < FEW_DIMENSIONS
        self._weighed = weighed_gaps(cuts, self._gaps)
        self.count = self._weighed.n_clusters
        self.labels = sample.of(cuts.labels(self.count))

    @cached_property
    def choice(self) -> Choice:
        reason = self._weighed.reason
        if not self.beats_chance:
            reason = f"The rows thin out between {self.count} clusters."
        elif self.rests_on_flags:
            reason = f"Columns of few values set these {self.count} clusters apart; in the others, the rows mingle."
        elif self._is_largest.mean() > _BULK and not self.largest_is_cloud:
            reason = "Most rows stay in one cluster, and only small groups lie apart from it."
        return self._weighed.overruled(self.count, reason, is_distinct=reason == self._weighed.reason)

    @cached_property
    def beats_chance(self) -> bool:
        """By contrast alone, or in thin rows with the valley's help. In many dimensions, groups that touch have one."""
        gaps, sample, count = self._gaps, self._sample, self.count
        lacking = np.log(_ODDS * len(sample.rows)) - gaps.evidence[count - 1]
        if count == 1 or gaps.is_plain[count - 1] or self._cuts.pieces.trees > 1 or lacking <= 0:
            return count > 1
        return self.is_thin and (
            count > _MOST_TESTED or valley_evidence(sample.rows, self.labels, sample.metric) > lacking
        )

    @cached_property
    def rests_on_flags(self) -> bool:
        """Whether the clusters mingle without the columns of few values, whose steps are gaps of their own."""
        rows, labels, ordered = self._sample.rows, self.labels, np.sort(self._sample.rows, axis=0)
        values = (ordered[1:] != ordered[:-1]).sum(axis=0) + 1
        is_varied = values > _FEW_VALUES
        if (is_varied | (values == 1)).all():
            return False
        if not is_varied.any():
            return True
        nearest = NeighborIndex(np.ascontiguousarray(rows[:, is_varied]), "euclidean", CPU).nearest(1)[1][:, 0]
        chance = np.sum((np.bincount(labels + 1) / len(labels)) ** 2)
        return bool(np.mean(labels[nearest] == labels) - chance < _BULK * (1 - chance))

    @cached_property
    def largest_is_cloud(self) -> bool:
        return self._sample.scorer(self._is_largest).is_cloud

    @cached_property
    def _is_largest(self) -> np.ndarray:
        return self.labels == np.bincount(self.labels + 1).argmax() - 1


def choose_count(cuts: GraphCuts, sample: Sample) -> Choice:
    trial, has_few_columns = GapTrial(cuts, sample), sample.rows.shape[1] <= FEW_DIMENSIONS
    # Many flags tie so many distances that the rows seem thin, and part them at every combination.
    has_gaps = trial.beats_chance and (has_few_columns or cuts.pieces.trees > 1 or not trial.rests_on_flags)
    # No finer level can beat the gaps of thin rows, which the score cannot judge, or those between featureless clouds.
    if has_gaps and (cuts.pieces.trees > 1 or trial.largest_is_cloud or trial.is_thin):
        return trial.choice

    scorer, pieces = sample.scorer(), sample.of(cuts.piece_of_point)
    counts = np.union1d(ladder(min(len(cuts.pieces), len(pieces)))[1:], [trial.count]).tolist()
    # A cloud's borders never settle, and any slices will do to rank its counts.
    is_cloud = not has_gaps and scorer.is_cloud
    levels = [first_cuts(cuts.pieces, count) for count in counts] if is_cloud else cuts.groups(counts)
    by_score = choose(scorer, [np.append(groups, -1)[pieces] for groups in levels])[0]
    best, top = by_score.n_clusters, by_score.scores.max()
    # In more dimensions even a clean gap gives way to finer clusters that score clearly better.
    if has_gaps and (trial.count >= best or scorer.score(trial.labels) > top - _SCORE_MARGIN):
        return trial.choice
    if best == 1:
        return by_score
    if has_few_columns:
        counts, scores = np.append(1, by_score.counts), np.append(max(top, 0), by_score.scores)
        reason = "The rows form one cloud: no gap in it is wider than chance would make it."
        return Choice(1, reason, False, counts, scores, by_score.ranked)
    reason = f"No clean gaps set the count. Of the tree's levels, {best} clusters keep similar rows together best."
    return by_score.overruled(best, reason, is_distinct=False)
