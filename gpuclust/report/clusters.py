"""A description of each cluster: a short name, its traits and its typical members."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.io.dataset import Dataset
from gpuclust.report.places import locate, name_place
from gpuclust.report.sample import ReportSample, as_euclidean, identify, middle
from gpuclust.report.traits import Amount, Trait, Traits, find_traits
from gpuclust.report.words import listed, shortened

LIKE = "like "  # starts a name that quotes a row
_TYPICAL_MEMBERS, _CANDIDATES = 4, 3000
_COMPARATIVES = {"high": "higher", "low": "lower", "late": "later", "early": "earlier"}
_FEW_SHARE_IT = 0.35  # a segment is "mixed" if no telling page was seen by this share of its visitors


@dataclass(frozen=True)
class Member:
    id: str
    about: str  # a document's opening words, a visitor's pages, or a row's values in the telling columns


@dataclass(frozen=True)
class Cluster:
    number: int
    size: int
    name: str
    gist: str  # a longer name, with figures
    traits: tuple[Trait, ...]
    typical: tuple[Member, ...]
    typical_rows: tuple[int, ...]  # theirs, among the usable items
    trait_places: tuple[int, ...]  # among the variables, pages or terms


def describe_clusters(
    dataset: Dataset, sample: ReportSample, metric: str, sizes: np.ndarray, numbers: np.ndarray, may_quote: bool
) -> list[Cluster]:
    """The clusters with these ascending `numbers`. With `may_quote`, a name may come from one of their rows."""
    all_traits = [{} for _ in numbers] if metric == "haversine" else find_traits(sample, numbers, dataset.profile_names)
    wording = _names_and_gists(dataset, sample, metric, numbers, all_traits)
    typical = [
        _most_typical(sample, np.flatnonzero(sample.labels == label)[:_CANDIDATES], traits, metric)
        for label, traits in zip(numbers, all_traits, strict=True)
    ]
    ids = iter(identify(dataset, sample.rows[np.concatenate([np.zeros(0, np.int64), *typical])]))
    clusters = []
    for label, words, traits, places in zip(numbers.tolist(), wording, all_traits, typical, strict=True):
        members = tuple(Member(next(ids), about(dataset, sample, place, list(traits))) for place in places.tolist())
        rows = tuple(sample.rows[places].tolist())
        if dataset.is_embedding and (not traits or (may_quote and dataset.captions is not None)):
            words = _by_example(dataset, members, rows) if may_quote else (f"cluster {label}",) * 2
        clusters.append(Cluster(label, int(sizes[label]), *words, tuple(traits.values()), members, rows, tuple(traits)))
    return clusters


def _by_example(dataset: Dataset, members: Sequence[Member], rows: Sequence[int]) -> tuple[str, str]:
    """An embedding's columns say nothing, so its clusters go by their most typical rows."""
    if dataset.captions is not None:
        first, *others = (dataset.captions[row] or "" for row in rows)
        return LIKE + shortened(first, 60), LIKE + "; ".join(shortened(each, 55) for each in [first, *others[:1]])
    ids = [shortened(member.id, 30) for member in members]
    lead = LIKE + "row " * ids[0].isdecimal()
    return lead + ids[0], lead + listed(ids, "or")


def _names_and_gists(
    dataset: Dataset, sample: ReportSample, metric: str, numbers: np.ndarray, all_traits: list[Traits]
) -> list[tuple[str, str]]:
    if metric == "haversine":
        return [name_place(*locate(sample, label)) for label in numbers]
    wording = [_name_and_gist(dataset.kind, tuple(traits.values())) for traits in all_traits]
    namesakes = defaultdict(list)
    for slot, (name, _) in enumerate(wording):
        namesakes[name].append(slot)
    for slots in namesakes.values():
        if dataset.kind == "table" and len(slots) > 1:
            for slot, ending in zip(slots, _differences(sample, numbers[slots]), strict=True):
                wording[slot] = wording[slot][0] + ending, wording[slot][1] + ending
    return wording


def _differences(sample: ReportSample, numbers: np.ndarray) -> list[str]:
    """For clusters of one name, the column in which each differs most from the others of them."""
    places = np.flatnonzero(np.isin(sample.labels, numbers))
    endings = []
    for traits in find_traits(sample.among(places, sample.labels[places], sample.weights[places]), numbers, ()):
        word, space, remainder = next((trait.label for trait in traits.values()), "").partition(" ")
        endings.append(word and f"; of those, {_COMPARATIVES.get(word, word)}{space}{remainder}")
    return endings


def _name_and_gist(kind: str, traits: Sequence[Any]) -> tuple[str, str]:
    if not traits:
        return ("nothing stands out",) * 2
    if kind == "docs":
        labels: list[str] = []
        for trait in traits:
            if not any(_are_one_word(trait.label, label) for label in labels):
                labels.append(trait.label)
        return ", ".join(labels[:4]), ", ".join(labels[:7])
    # "high" and "low" say more than "mid-range", which a name takes only for want of them.
    lead, parts = "", sorted(traits[:3], key=lambda trait: isinstance(trait, Amount) and trait.level == "mid-range")[:2]
    if kind == "logs":
        lead = "mixed: " if max(trait.here for trait in traits) < _FEW_SHARE_IT else ""
        parts = [trait for trait in parts if trait.here >= parts[0].here / 2]
    return lead + ", ".join(trait.label for trait in parts), lead + ", ".join(trait.phrase for trait in parts)


def _are_one_word(*terms: str) -> bool:
    """Such as award and awards, or currency and currencies."""
    short, long = sorted(terms, key=len)
    is_word = short.isalpha()
    return is_word and (
        long == f"{short}s" or (len(short) > 5 and len(long) <= len(short) + 3 and long.startswith(short[:-1]))
    )


def _most_typical(sample: ReportSample, members: np.ndarray, traits: Traits, metric: str) -> np.ndarray:
    """The members nearest to the middle, above all in the columns that describe them. Unlike, if there is a choice."""
    rows = as_euclidean(sample.features[members], metric)
    if sparse.issparse(rows):
        remoteness = rows.power(2).sum(axis=1) - 2 * (rows @ middle(rows))
    else:
        offsets = rows - middle(rows)
        remoteness = np.square(offsets / (abs(offsets).max() or 1)).sum(axis=1)
    remoteness = np.searchsorted(np.sort(remoteness), remoteness) / (10 * members.size)
    for variable in (sample.variables[j] for j in traits if sample.variables):
        own = variable.among(members, sample.weights[members])
        if own.is_amount:
            median = np.interp(own.quartiles[1], own.distinct, own.distinct_ranks) if own.distinct.size else 0
            remoteness += np.nan_to_num(np.square(own.ranks - median), nan=1)
        else:
            remoteness += 1 - np.append(own.totals, 0)[own.codes] / own.totals.max(initial=1)
    return members[np.unique(remoteness, return_index=True)[1][:_TYPICAL_MEMBERS]]


def about(dataset: Dataset, sample: ReportSample, place: int, telling: Sequence[int] = ()) -> str:
    """A sampled item in a few words. `telling` are the positions of the variables to quote."""
    if dataset.kind == "table":
        quoted = [sample.variables[j] for j in telling[:3]] or sample.variables[:3]
        return ", ".join(f"{shortened(v.name, 40)}: {shortened(v.spell(v.values[place]), 40)}" for v in quoted)
    if dataset.captions is not None:
        return shortened(dataset.captions[int(sample.rows[place])], 160)
    return ", ".join(shortened(dataset.profile_names[j], 60) for j in sample.leading_entries(place, 3))
