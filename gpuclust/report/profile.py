"""Every cluster against every column: the figures behind the heat map, clusters.csv and the findings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.report.clusters import Cluster
from gpuclust.report.places import locate
from gpuclust.report.sample import ReportSample
from gpuclust.report.variables import Variable
from gpuclust.report.words import Nouns, degrees, listed, number, percent, shortened

_ENTRIES_OF_A_CLUSTER, _FEWEST_ENTRIES = 2, 24
_CLUSTERS_IN_A_SENTENCE = 4


@dataclass(frozen=True)
class Measure:
    """One figure for each cluster, and last for the outliers. NaN where there is none."""

    column: str
    statistic: str  # "median", "mean", "rate", "share of total", or "share": of the rows that have `level`
    values: np.ndarray
    overall: float
    spell: Callable[[float], str] = percent
    shifts: np.ndarray | None = None  # from all rows, in standard deviations of the rank or the share
    level: str = ""
    is_date: bool = False

    @property
    def title(self) -> str:
        return f"{self.column}: {self.level}" if self.level else f"{self.column} {self.statistic}"

    def cells(self) -> list[Any]:
        """The clusters' figures in JSON's types."""
        convert = self.spell if self.is_date else float
        return [convert(value) if np.isfinite(value) else None for value in self.values[:-1]]


def measure_column(variable: Variable, labels: np.ndarray, count: int, *, with_totals: bool = False) -> list[Measure]:
    """A column's figures, the main one first."""
    known = np.isfinite(variable.values)
    slots, weights = labels[known].astype(np.int64) % (count + 1), variable.weights[known]
    sizes, values = np.bincount(slots, weights, count + 1), variable.values[known]

    def means(of: np.ndarray) -> tuple[np.ndarray, float]:
        sums = np.bincount(slots, weights * of, count + 1)
        return _ratio(sums, sizes), float(_ratio(sums.sum(), sizes.sum()))

    if variable.kind == "category":
        levels = [(variable.spell(code), means(values == code)) for code in variable.distinct]
        return [_share(variable.name, "share", *shares, level) for level, shares in levels]
    if variable.kind == "flag":
        measures = [_share(variable.name, "rate", *means(values))]
    else:
        offsets = variable.ranks[known] - 0.5
        shifts = _ratio(means(offsets)[0], np.sqrt(means(offsets**2)[1]))
        medians = _medians(variable.distinct, variable.codes[known], slots, count + 1)
        is_date = variable.kind == "date"
        measures = [
            Measure(variable.name, "median", medians, variable.quartiles[1], variable.spell, shifts, "", is_date)
        ]
    if with_totals and variable.kind == "number":
        measures.append(Measure(variable.name, "mean", *means(values), variable.spell))
    if with_totals and variable.kind != "date" and (total := weights @ values) > 0:
        measures.append(
            Measure(variable.name, "share of total", np.bincount(slots, weights * values, count + 1) / total, 1)
        )
    return measures


def measure_places(sample: ReportSample, count: int, clusters: list[int]) -> list[list[Measure]]:
    figures = np.full((count + 1, 3), np.nan)
    for cluster in clusters:
        figures[cluster] = locate(sample, cluster)
    north, east, radius = figures.T
    centre = [
        Measure("centre", name, each, np.nan, degrees) for name, each in (("latitude", north), ("longitude", east))
    ]
    return [centre, [Measure("km from the centre", "median", radius, np.nan, number)]]


def strength(measures: Sequence[Measure], shares: np.ndarray) -> float:
    """The largest part of a figure's variance that lies between the clusters."""
    parts = [np.nansum(shares * np.square(each.shifts)) for each in measures if each.shifts is not None]
    return round(max(parts, default=0), 9)


def leading_entries(clusters: Sequence[Cluster]) -> dict[int, str]:
    """The first few pages or terms of each cluster, by position."""
    depth = max(_ENTRIES_OF_A_CLUSTER, _FEWEST_ENTRIES // max(len(clusters), 1))
    return {
        j: trait.name for each in clusters for j, trait in zip(each.trait_places[:depth], each.traits, strict=False)
    }


def measure_entries(sample: ReportSample, count: int, clusters: Sequence[Cluster]) -> Iterator[Measure]:
    """The share of each cluster that has each of the leading pages or terms."""
    leading = leading_entries(clusters)
    places = sample.labels % (count + 1), np.arange(sample.labels.size)
    members = sparse.csr_array((sample.weights, places), (count + 1, sample.labels.size))
    holders, sizes = (members @ (sample.entries[:, list(leading)] > 0)).toarray().T, members.sum(axis=1)
    for name, sums in zip(leading.values(), holders, strict=True):
        yield _share(name, "share", _ratio(sums, sizes), sums.sum() / sizes.sum())


def _share(column: str, statistic: str, shares: np.ndarray, overall: float, level: str = "") -> Measure:
    shifts = _ratio(shares - overall, np.sqrt(max(overall * (1 - overall), 0)))
    return Measure(column, statistic, shares, overall, percent, shifts, level)


def _ratio(above: Any, below: Any) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def _medians(distinct: np.ndarray, codes: np.ndarray, slots: np.ndarray, count: int) -> np.ndarray:
    """The median in each slot, from one sort. The sampled rows of one cluster weigh the same."""
    ordered, sizes = np.sort(slots * distinct.size + codes), np.bincount(slots, minlength=count)
    filled = np.flatnonzero(sizes)
    middles = (sizes.cumsum() - sizes)[filled] + [(sizes[filled] - 1) // 2, sizes[filled] // 2]
    medians = np.full(count, np.nan)
    medians[filled] = (distinct[ordered[middles] % max(distinct.size, 1)] / 2).sum(axis=0)
    return medians


@dataclass(frozen=True)
class Finding:
    """What a column that was kept out of the clustering does from cluster to cluster."""

    measure: Measure
    totals: Measure | None  # each cluster's share of the column's total
    order: list[int]  # the clusters that have a figure, the highest first
    sentence: str

    def length(self, value: float) -> float:
        """Of a bar, from 0 to 1. Bars start at 0, unless there are dates or negative figures."""
        high, low = self.measure.values[[self.order[0], self.order[-1]]]
        low = low - 0.1 * (high - low) if low < 0 or self.measure.is_date else 0
        return float(np.clip((value - low) / (high - low or 1), 0, 1))


def find_differences(measures: list[Measure], shares: np.ndarray, is_shown: np.ndarray, nouns: Nouns) -> Finding | None:
    """`measures` are one column's. `shares` and `is_shown` have an entry for each cluster, then the outliers."""
    by_statistic = {measure.statistic: measure for measure in measures}
    main, totals = measures[0], by_statistic.get("share of total")
    if main.level:  # the level that differs most; of two that mirror each other, the rarer
        main = max(measures, key=lambda m: (strength([m], shares), -m.overall))
    elif "mean" in by_statistic and np.unique(main.values[np.isfinite(main.values)]).size == 1:
        main = by_statistic["mean"]  # as when most values are 0
    order = [
        j for j in np.argsort(-main.values[:-1], kind="stable").tolist() if is_shown[j] and np.isfinite(main.values[j])
    ]
    if not order:
        return None
    parts = [f"{main.spell(main.values[j])} in {nouns.cluster} {j}" for j in order]
    spread = listed(parts, "and")
    if len(parts) > _CLUSTERS_IN_A_SENTENCE:
        spread = f"from {parts[0]} down to {parts[-1]}"
    verb = "runs" if len(parts) > _CLUSTERS_IN_A_SENTENCE else "is"
    form = {"rate": "The {} rate", "share": "The share with {}"}.get(main.statistic, f"The {main.statistic} {{}}")
    subject = form.format(shortened(main.title if main.level else main.column))
    sentence = f"{subject} {verb} {spread}; overall it is {main.spell(main.overall)}."
    if totals is not None and len(order) > 1:
        j = int(np.argmax(np.where(is_shown, totals.values - shares, -np.inf)))
        holder = "The outliers hold" if j == shares.size - 1 else f"{nouns.cluster.capitalize()} {j} holds"
        whole = "the cases" if main.statistic == "rate" else "the total"
        sentence += f" {holder} {percent(shares[j])} of the {nouns.item}s and {percent(totals.values[j])} of {whole}."
    return Finding(main, totals, order, sentence)
