"""What sets each cluster apart from the rest: columns in their own units, or pages and terms.

Where there is only one cluster, all items stand in for the rest.
"""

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
_OVERLAP_ROWS = 2000
# A shift is a mean distance on a scale of ranks from 0 to 1. It is 0.5 where the values do not overlap.
_NOTICEABLE_SHIFT, _PLAIN_SHIFT = 0.08, 0.35
_CHANCE_SHIFT = 0.8  # times the root of 1/size + 1/(size of the rest): rarely reached by a random group
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class Amount:
    """A column of numbers. `here` and `rest` hold the lower quartile, the median and the upper quartile."""

    name: str
    level: str  # "high", "low", "mid-range" or "extreme"; for dates, "late" and "early"
    here: tuple[float, ...]
    rest: tuple[float, ...]
    ranks: tuple[float, ...]  # the share of all items below each of `here`, then below the rest's median
    is_date: bool  # the values are days since 1970

    @property
    def label(self) -> str:
        return f"{self.level} {shortened(self.name, 40)}"

    @property
    def phrase(self) -> str:
        here, rest = self.spell(self.here[1]), self.spell(self.rest[1])
        if here == rest or self.level in ("mid-range", "extreme"):  # then the medians tell nothing
            here, rest = self.spell_range(self.here), self.spell_range(self.rest)
        return f"{self.label} ({here} against {rest})"

    def spell(self, value: float) -> str:
        spread = max(self.here[2], self.rest[2]) - min(self.here[0], self.rest[0])
        if self.is_date and np.isfinite(value):
            day, _, time = str(np.datetime64(round(value * 86_400), "s")).partition("T")
            return day if spread > 7 else f"{day} {time[:5]}"
        return number(value, spread)

    def spell_range(self, quartiles: tuple[float, ...]) -> str:
        return " to ".join(dict.fromkeys(map(self.spell, quartiles[::2])))


@dataclass(frozen=True)
class Share:
    """A category, page or term, and the share of the items that have it."""

    name: str
    here: float
    rest: float

    @property
    def label(self) -> str:
        return ("" if self.here >= self.rest else "not ") + shortened(self.name, 60)

    @property
    def phrase(self) -> str:
        return f"{shortened(self.name, 60)} ({percent(self.here)} against {percent(self.rest)})"

    def spell(self, value: float) -> str:
        return "missing" if np.isnan(value) else "yes" if value else "no"


Trait = Amount | Share
Traits = dict[int, Trait]  # by position in the profile, the most telling first


def column_traits(dataset: Dataset, profile: Any, sample: Sample, clusters: np.ndarray) -> list[Traits]:
    """Compares ranks and not means, so that a few huge values do not speak for a cluster."""
    if len(clusters) == 1:
        return [{}]
    slots = np.where(np.isin(sample.labels, clusters), np.searchsorted(clusters, sample.labels), len(clusters))
    values = np.asarray(profile.toarray() if sparse.issparse(profile) else profile, np.float64)
    used = dataset.accounting.get("columns_used", {})
    dates, level_prefixes = used.get("date", ()), tuple(f"{name} = " for name in used.get("category", ()))
    is_level = np.array([name.startswith(level_prefixes) for name in dataset.profile_names], bool)
    values = np.where(is_level & np.isnan(values), 0, values)  # an empty cell is of no category
    columns = [
        _Column(name, name in dates, column, sample.weights)
        for name, column in zip(dataset.profile_names, np.ascontiguousarray(values.T), strict=True)
    ]
    shifts = np.stack([column.shifts(slots, len(clusters)) for column in columns], axis=1)
    ranks = np.stack([np.where(column.known, column.ranks - 0.5, 0) for column in columns])
    ranks = normalize(ranks[:, :: len(values) // _OVERLAP_ROWS + 1])
    found = []
    for cluster, shift in zip(clusters, shifts, strict=True):
        is_member = sample.labels == cluster
        chance = _CHANCE_SHIFT * np.sqrt(1 / is_member.sum() + 1 / (~is_member).sum())
        least = np.clip(chance, _NOTICEABLE_SHIFT, _PLAIN_SHIFT)
        found.append({j: columns[j].trait(is_member, shift[j]) for j in _most_telling(shift, least, ranks)})
    return found


def _most_telling(shifts: np.ndarray, least: float, ranks: np.ndarray) -> list[int]:
    """The columns that shift most, held back by how much they repeat an earlier one. `ranks` are unit rows."""
    candidates = np.argsort(-shifts, kind="stable")[: 5 * _MOST_COLUMNS]
    candidates = candidates[shifts[candidates] >= least]
    overlaps = np.square(ranks[candidates] @ ranks[candidates].T)
    chosen: list[int] = []
    for _ in range(min(_MOST_COLUMNS, candidates.size)):
        worth = shifts[candidates] * (1 - 0.75 * overlaps[chosen].max(axis=0, initial=0))
        worth[chosen] = 0
        chosen.append(int(worth.argmax()))
    return candidates[chosen].tolist()


def entry_traits(dataset: Dataset, profile: Any, sample: Sample, clusters: np.ndarray) -> list[Traits]:
    """The pages or terms that carry much of a cluster's weight, and far less of the others'."""
    weights = sparse.csr_array(profile, dtype=np.float64)
    matrices = (weights, (weights > 0).astype(np.float64))
    everyone, totals = sample.weights.sum(), np.stack([sample.weights @ matrix for matrix in matrices])
    found: list[Traits] = []
    for cluster in clusters:
        members = np.flatnonzero(sample.labels == cluster)
        size = sample.weights[members].sum()
        sums = np.stack([sample.weights[members] @ matrix[members] for matrix in matrices])
        used = np.flatnonzero(sums[0] > 0)
        weight, share = sums[:, used] / size
        if len(clusters) == 1:
            other_weight, other_share = np.zeros(used.size), share
        else:
            other_weight, other_share = np.maximum(totals - sums, 0)[:, used] / (everyone - size)
        floor = 0.02 * weight.max(initial=0)  # keeps entries that few hold from winning by rarity alone
        scores = weight * np.log((weight + floor) / (other_weight + floor)) * (share >= other_share - 1e-9)
        found.append({})
        for j in np.argsort(-scores, kind="stable")[: min(_MOST_ENTRIES, np.count_nonzero(scores > 0))]:
            here = round(float(share[j]), 9)
            found[-1][used[j]] = Share(dataset.profile_names[used[j]], here, min(here, round(float(other_share[j]), 9)))
    return found


class _Column:
    """A sampled column with the rank of each value among all items, from 0 to 1. Equal values share one."""

    def __init__(self, name: str, is_date: bool, values: np.ndarray, weights: np.ndarray) -> None:
        self.name, self.is_date, self.known = name, is_date, np.isfinite(values)
        self.distinct, self.which = np.unique(values[self.known], return_inverse=True)
        self.weights = weights[self.known]
        shares = np.bincount(self.which, self.weights) / (self.weights.sum() or 1)
        self.distinct_ranks = np.cumsum(shares) - shares / 2
        self.ranks = np.zeros(len(values))
        self.ranks[self.known] = self.distinct_ranks[self.which]

    def shifts(self, slots: np.ndarray, count: int) -> np.ndarray:
        """The earth mover's distance from each cluster's ranks to the rest's; 0 if either has no value."""
        bins = np.minimum(self.ranks[self.known] * _RANK_BINS, _RANK_BINS - 1).astype(np.int64)
        binned = np.bincount(slots[self.known] * _RANK_BINS + bins, self.weights, (count + 1) * _RANK_BINS)
        up_to = binned.reshape(-1, _RANK_BINS).cumsum(axis=1)
        here, rest = up_to[:-1], up_to.sum(axis=0) - up_to[:-1]
        gaps = abs(here / here[:, -1:].clip(0.5) - rest / rest[:, -1:].clip(0.5)).mean(axis=1)
        return gaps * (np.minimum(here[:, -1], rest[:, -1]) > 0.5)  # a row weighs at least 1

    def trait(self, is_member: np.ndarray, shift: float) -> Trait:
        is_member = is_member[self.known]
        here, rest = (np.bincount(self.which, self.weights * side) for side in (is_member, ~is_member))
        here, rest = here / here.sum(), rest / rest.sum()
        if self.distinct.size == 2 and self.distinct.tolist() == [0, 1]:
            return Share(self.name, float(here[1]), float(rest[1]))
        offsets = self.distinct_ranks - 0.5
        if abs(rise := ((here - rest) * offsets).sum()) >= 0.6 * shift:
            level = (("low", "high"), ("early", "late"))[self.is_date][bool(rise > 0)]
        else:
            level = "extreme" if ((here - rest) * abs(offsets)).sum() > 0 else "mid-range"
        own, others = (np.searchsorted(side.cumsum(), _QUARTILES - 1e-9) for side in (here, rest))
        ranks = tuple(self.distinct_ranks[[*own, others[1]]].tolist())
        quartiles = tuple(self.distinct[own].tolist()), tuple(self.distinct[others].tolist())
        return Amount(self.name, level, *quartiles, ranks, self.is_date)
