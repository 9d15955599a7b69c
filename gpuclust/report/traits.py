"""What sets each cluster apart from the rest: columns in their own units, or pages and terms.

Where there is only one cluster, all items stand in for the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuclust.report.sample import ReportSample, as_euclidean
from gpuclust.report.variables import Variable
from gpuclust.report.words import amount, listed, percent, shortened

_RANK_BINS = 20
_MOST_COLUMNS, _MOST_ENTRIES, _MOST_LEVELS = 6, 10, 3
_OVERLAP_ROWS = 2000
# A shift is a mean distance on a scale of ranks from 0 to 1. It is 0.5 where the values do not overlap.
_NOTICEABLE_SHIFT, _PLAIN_SHIFT = 0.08, 0.35
_CHANCE_SHIFT = 0.8  # times the root of 1/size + 1/(size of the rest): rarely reached by a random group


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
        return amount(value, self.here + self.rest, self.is_date)

    def spell_range(self, quartiles: tuple[float, ...]) -> str:
        return " to ".join(dict.fromkeys(map(self.spell, quartiles[::2])))


@dataclass(frozen=True)
class Share:
    """A page, a term or some values of a column, and the share of the items that have it: more here than elsewhere."""

    name: str
    here: float
    rest: float

    @property
    def label(self) -> str:
        return shortened(self.name, 100)

    @property
    def phrase(self) -> str:
        return f"{self.label} ({percent(self.here)} against {percent(self.rest)})"


Trait = Amount | Share
Traits = dict[int, Trait]  # by position among the variables, pages or terms; the most telling first


def find_traits(sample: ReportSample, clusters: np.ndarray, entry_names: Sequence[str]) -> list[Traits]:
    """The traits of the clusters with these ascending numbers."""
    if sample.entries is not None:
        return _entry_traits(sample, clusters, entry_names)
    if len(clusters) == 1 or not sample.variables:
        return [{} for _ in clusters]
    slots = np.where(np.isin(sample.labels, clusters), np.searchsorted(clusters, sample.labels), len(clusters))
    shifts = np.stack([_shifts(variable, slots, len(clusters)) for variable in sample.variables], axis=1)
    return [
        _column_traits(sample, np.flatnonzero(slots == slot), cluster_shifts)
        for slot, cluster_shifts in enumerate(shifts)
    ]


def _shifts(variable: Variable, slots: np.ndarray, count: int) -> np.ndarray:
    """The earth mover's distance from each cluster's ranks to the rest's; 0 if either has no value.

    Ranks and not means, so that a few huge values do not speak for a cluster. Two levels lie half a rank apart.
    """
    known = np.isfinite(variable.values)
    width = _RANK_BINS if variable.is_amount else len(variable.levels)
    places = np.minimum(variable.ranks * _RANK_BINS, _RANK_BINS - 1) if variable.is_amount else variable.values
    cells = slots[known] * width + places[known].astype(np.int64)
    binned = np.bincount(cells, variable.weights[known], (count + 1) * width).reshape(-1, width)
    here, rest = binned[:-1], binned.sum(axis=0) - binned[:-1]
    totals = np.stack([here.sum(axis=1), rest.sum(axis=1)])[:, :, None]  # a row weighs at least 1
    excess = here / totals[0].clip(0.5) - rest / totals[1].clip(0.5)
    gaps = abs(excess.cumsum(axis=1)).mean(axis=1) if variable.is_amount else abs(excess).sum(axis=1) / 4
    return gaps * (totals.min(axis=0)[:, 0] > 0.5)


def _column_traits(sample: ReportSample, members: np.ndarray, shifts: np.ndarray) -> Traits:
    """The columns that shift most, held back by how much they repeat an earlier one."""
    chance = _CHANCE_SHIFT * np.sqrt(1 / members.size + 1 / (sample.labels.size - members.size))
    candidates = np.argsort(-shifts.round(9), kind="stable")[: 5 * _MOST_COLUMNS]
    candidates = candidates[shifts[candidates] >= np.clip(chance, _NOTICEABLE_SHIFT, _PLAIN_SHIFT)]
    if not candidates.size:
        return {}
    some = slice(None, None, sample.labels.size // _OVERLAP_ROWS + 1)
    signals = as_euclidean(np.stack([_signal(sample.variables[j], members, some) for j in candidates]), "cosine")
    overlaps = (signals @ signals.T) ** 6  # the clusters themselves correlate columns; only near copies count
    chosen: list[int] = []
    for _ in range(min(_MOST_COLUMNS, candidates.size)):
        worth = shifts[candidates] * (1 - 0.75 * overlaps[chosen].max(axis=0, initial=0))
        worth[chosen] = 0
        chosen.append(int(worth.round(9).argmax()))
    return {j: _trait(sample.variables[j], members, shifts[j]) for j in candidates[chosen].tolist()}


def _signal(variable: Variable, members: np.ndarray, rows: slice) -> np.ndarray:
    """What a trait of this column would say of each row, centred, so that two traits can be correlated."""
    if variable.is_amount:
        return np.nan_to_num(variable.ranks[rows] - 0.5)
    is_usual = np.append(np.greater(*_sides(variable, members)), False)[variable.codes[rows]]
    return is_usual - is_usual.mean()


def _sides(variable: Variable, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of each distinct value among the members, and among the rest."""
    here = variable.tally(members)
    rest = variable.totals - here
    rest[rest < 0.5] = 0
    return here / here.sum(), rest / rest.sum()


def _trait(variable: Variable, members: np.ndarray, shift: float) -> Trait:
    if not variable.is_amount:
        return _level_trait(variable, *_sides(variable, members))
    part, is_date = variable.among(members, variable.weights[members]), variable.kind == "date"
    mean_rank = np.average(np.interp(part.distinct, variable.distinct, variable.distinct_ranks), weights=part.totals)
    rise = (mean_rank - 0.5) / (1 - part.up_to[-1] / variable.up_to[-1])  # above the mean rank of the rest
    if abs(rise) >= 0.6 * shift:
        level = (("low", "high"), ("early", "late"))[is_date][bool(rise > 0)]
    else:
        is_extreme = np.subtract(*_sides(variable, members)) @ abs(variable.distinct_ranks - 0.5) > 0
        level = "extreme" if is_extreme else "mid-range"
    own, others = part.quartiles.tolist(), variable.quartiles_without(part).tolist()
    ranks = np.interp([*own, others[1]], variable.distinct, variable.distinct_ranks)
    return Amount(variable.name, level, tuple(own), tuple(others), tuple(ranks.tolist()), is_date)


def _level_trait(variable: Variable, here: np.ndarray, rest: np.ndarray) -> Share:
    """What the members are: the few levels that hold nearly all of their excess. Failing that, what they are not."""
    usual, rare = _leading(here - rest), _leading(rest - here)
    is_denial = usual.size > _MOST_LEVELS >= rare.size
    named = (rare if is_denial else usual)[:_MOST_LEVELS]
    shares = np.array([here[named].sum(), rest[named].sum()])
    levels = listed([shortened(variable.spell(variable.distinct[j]), 30) for j in np.sort(named)], "or")
    name = shortened(variable.name, 40)
    if variable.kind == "flag":
        name = name if levels == "yes" else f"not {name}"
    else:
        name = f"{name}: {'not ' * is_denial}{levels}"
    return Share(name, *(1 - shares if is_denial else shares).round(9).tolist())


def _leading(excess: np.ndarray) -> np.ndarray:
    order = np.argsort(-excess, kind="stable")
    up_to = excess[order].clip(0).cumsum()
    return order[: np.searchsorted(up_to, 0.9 * up_to[-1]) + 1]


def _entry_traits(sample: ReportSample, clusters: np.ndarray, names: Sequence[str]) -> list[Traits]:
    """The pages or terms that carry much of a cluster's weight, and far less of the others'."""
    matrices = (sample.entries, (sample.entries > 0).astype(np.float64))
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
            other_weight, other_share = np.maximum(totals[:, used] - sums[:, used], 0) / (everyone - size)
        floor = 0.02 * weight.max(initial=0)  # keeps entries that few hold from winning by rarity alone
        scores = weight * np.log((weight + floor) / (other_weight + floor)) * (share >= other_share - 1e-9)
        found.append({})
        for j in np.argsort(-scores, kind="stable")[: min(_MOST_ENTRIES, np.count_nonzero(scores > 0))]:
            here = round(float(share[j]), 9)
            found[-1][int(used[j])] = Share(names[used[j]], here, min(here, round(float(other_share[j]), 9)))
    return found
