"""What sets each cluster apart: columns in their own units, or pages and terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from gpuclust.io.dataset import Dataset
from gpuclust.report.sample import Sample
from gpuclust.report.words import number, percent, shortened

_RANK_BINS = 20
_MOST_COLUMNS, _MOST_ENTRIES = 6, 10
# Mean distance, on a scale of ranks from 0 to 1, by which a cluster's values must differ from everyone's.
_NOTICEABLE_SHIFT = 0.06
_OVERLAP_ROWS = 2000
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class Amount:
    """A column of numbers. Each triple holds the lower quartile, the median and the upper quartile."""

    name: str
    level: str  # "high", "low", "mid-range" or "extreme"
    here: tuple[float, ...]
    overall: tuple[float, ...]
    ranks: tuple[float, ...]  # the share of all items that lie below each of `here`, then the overall median
    is_date: bool = False  # the values are days since 1970

    @property
    def label(self) -> str:
        level = {"high": "late", "low": "early"}.get(self.level, self.level) if self.is_date else self.level
        return f"{level} {shortened(self.name, 40)}"

    @property
    def phrase(self) -> str:
        return f"{self.label} ({self.spell(self.here[1])} against {self.spell(self.overall[1])})"

    def spell(self, value: float) -> str:
        if self.is_date and np.isfinite(value):
            day, _, time = str(np.datetime64(round(value * 86_400), "s")).partition("T")
            return day if self.overall[2] - self.overall[0] > 7 else f"{day} {time[:5]}"
        return number(value, self.overall[2] - self.overall[0])


@dataclass(frozen=True)
class Share:
    """A category, page or term, and the share of the items that have it."""

    name: str
    here: float
    overall: float

    @property
    def label(self) -> str:
        return ("" if self.here >= self.overall else "not ") + shortened(self.name, 60)

    @property
    def phrase(self) -> str:
        return f"{shortened(self.name, 60)} ({percent(self.here)} against {percent(self.overall)})"

    def spell(self, value: float) -> str:
        return "missing" if np.isnan(value) else "yes" if value else "no"


Trait = Amount | Share
Traits = dict[int, Trait]  # by position in the profile, the most telling first


def column_traits(dataset: Dataset, profile: Any, sample: Sample, clusters: np.ndarray) -> list[Traits]:
    """Compares ranks and not means, so that a few huge values do not speak for a cluster."""
    membership = _membership(sample, clusters)
    values = np.asarray(profile.toarray() if sparse.issparse(profile) else profile, np.float64)
    dates = dataset.accounting.get("columns_used", {}).get("date", ())
    columns = [
        _Column(name, name in dates, column, sample.weights)
        for name, column in zip(dataset.profile_names, values.T, strict=True)
    ]
    shifts = np.stack([column.shifts(membership) for column in columns], axis=1)
    ranks = np.stack([np.where(column.known, column.ranks - 0.5, 0) for column in columns])
    ranks = normalize(ranks[:, :: len(values) // _OVERLAP_ROWS + 1])
    return [
        {j: columns[j].trait(members) for j in _most_telling(shift, ranks)}
        for shift, members in zip(shifts, np.split(membership.indices, membership.indptr[1:-1]), strict=True)
    ]


def _most_telling(shifts: np.ndarray, ranks: np.ndarray) -> list[int]:
    """The columns that shift most, held back by how much they repeat an earlier one. `ranks` are unit rows."""
    candidates = np.argsort(-shifts, kind="stable")[: 5 * _MOST_COLUMNS]
    candidates = candidates[shifts[candidates] >= _NOTICEABLE_SHIFT]
    overlaps = np.square(ranks[candidates] @ ranks[candidates].T)
    chosen: list[int] = []
    for _ in range(min(_MOST_COLUMNS, candidates.size)):
        worth = shifts[candidates] * (1 - 0.75 * overlaps[chosen].max(axis=0, initial=0))
        worth[chosen] = 0
        chosen.append(int(worth.argmax()))
    return candidates[chosen].tolist()


def entry_traits(dataset: Dataset, profile: Any, sample: Sample, clusters: np.ndarray) -> list[Traits]:
    """The pages or terms that carry much of a cluster's weight, and far less of the others'."""
    membership = _membership(sample, clusters)
    weights = sparse.csr_array(profile, dtype=np.float64)
    present = (weights > 0).astype(np.float64)
    total_weight, total_present, everyone = (
        sample.weights @ each for each in (weights, present, np.ones(len(sample.rows)))
    )
    found: list[Traits] = []
    for row in range(len(clusters)):
        members = membership[[row]]
        size = members.sum()
        weight, holders = ((members @ each).toarray()[0] for each in (weights, present))
        here, elsewhere = weight / size, np.maximum(total_weight - weight, 0) / max(everyone - size, 1)
        used = np.flatnonzero((weight > 0) & (holders / size >= total_present / everyone - 1e-9))
        floor = 0.02 * here.max(initial=0)  # keeps entries that few hold from winning by rarity alone
        scores = here[used] * np.log((here[used] + floor) / (elsewhere[used] + floor))
        best = np.argsort(-scores, kind="stable")[:_MOST_ENTRIES]
        found.append({})
        for j in used[best[scores[best] > 0]]:
            share = float(holders[j] / size)
            found[-1][j] = Share(dataset.profile_names[j], share, min(share, float(total_present[j] / everyone)))
    return found


def _membership(sample: Sample, clusters: np.ndarray) -> sparse.csr_array:
    """(clusters, sampled rows): each member's weight. `clusters` ascend."""
    rows = np.flatnonzero(np.isin(sample.labels, clusters))
    places = (np.searchsorted(clusters, sample.labels[rows]), rows)
    return sparse.csr_array((sample.weights[rows], places), shape=(len(clusters), len(sample.rows)))


class _Column:
    """A sampled column with the rank of each value among all items, from 0 to 1. Equal values share one."""

    def __init__(self, name: str, is_date: bool, values: np.ndarray, weights: np.ndarray) -> None:
        self.name, self.is_date = name, is_date
        self.values, self.known = values, np.isfinite(values)
        self.distinct, which = np.unique(values[self.known], return_inverse=True)
        self.shares = np.bincount(which, weights[self.known]) / (weights[self.known].sum() or 1)
        self.up_to = np.cumsum(self.shares)
        self.ranks = np.zeros(len(values))
        self.ranks[self.known] = (self.up_to - self.shares / 2)[which]
        self.weights = weights

    def shifts(self, membership: sparse.csr_array) -> np.ndarray:
        """The earth mover's distance from each cluster's ranks to everyone's."""
        rows = np.flatnonzero(self.known)
        bins = np.minimum(self.ranks[rows] * _RANK_BINS, _RANK_BINS - 1).astype(np.int64)
        binned = sparse.csr_array((np.ones(rows.size), (rows, bins)), shape=(len(self.known), _RANK_BINS))
        here, overall = (membership @ binned).toarray().cumsum(axis=1), (self.weights @ binned).cumsum()
        with np.errstate(invalid="ignore"):  # a cluster may have no value at all
            return np.nan_to_num(abs(here / here[:, -1:] - overall / overall[-1]).mean(axis=1))

    def trait(self, members: np.ndarray) -> Trait:
        members = members[self.known[members]]
        if self.distinct.tolist() == [0, 1]:
            return Share(self.name, float(self.values[members].mean()), float(self.shares[1]))
        here = np.quantile(self.values[members], _QUARTILES, method="inverted_cdf")
        overall = self.distinct[np.searchsorted(self.up_to, _QUARTILES - 1e-12)]
        ranks = (self.up_to - self.shares / 2)[np.searchsorted(self.distinct, [*here, overall[1]])]
        offsets = self.ranks[members] - 0.5
        if abs(offsets.mean()) >= _NOTICEABLE_SHIFT * 1.5:
            level = "high" if offsets.mean() > 0 else "low"
        else:
            level = "extreme" if abs(offsets).mean() > 0.25 else "mid-range"
        return Amount(
            self.name, level, tuple(here.tolist()), tuple(overall.tolist()), tuple(ranks.tolist()), self.is_date
        )
