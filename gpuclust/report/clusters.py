"""A description of each cluster: a short name, its traits and its typical members."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.io.dataset import Dataset
from gpuclust.report.sample import Sample
from gpuclust.report.traits import Trait, Traits, column_traits, entry_traits
from gpuclust.report.words import number, shortened

_TYPICAL_MEMBERS = 4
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


def describe_clusters(
    dataset: Dataset, sample: Sample, features: Any, sizes: np.ndarray, numbers: np.ndarray
) -> list[Cluster]:
    """The clusters with these ascending `numbers`. `features` are the sample's."""
    if not numbers.size:
        return []
    profile = sample.of(dataset.profile)
    find_traits = column_traits if dataset.kind == "table" else entry_traits
    all_traits = find_traits(dataset, profile, sample, numbers)
    items = _positions_among_all(dataset.usable, sample.rows)
    clusters = []
    for label, traits in zip(numbers.tolist(), all_traits, strict=True):
        members = np.flatnonzero(sample.labels == label)
        typical = tuple(
            Member(str(dataset.ids[int(items[i])]), _about(dataset, int(sample.rows[i]), profile[[i]], traits))
            for i in members[_most_central(features[members])]
        )
        ranked = tuple(traits.values())
        clusters.append(Cluster(label, int(sizes[label]), *_name_and_gist(dataset.kind, ranked), ranked, typical))
    if dataset.kind == "table":
        for name, count in Counter(cluster.name for cluster in clusters).items():
            if count > 1:
                namesakes = [cluster for cluster in clusters if cluster.name == name]
                renamed = {cluster.number: cluster for cluster in _told_apart(namesakes, dataset, profile, sample)}
                clusters = [renamed.get(cluster.number, cluster) for cluster in clusters]
    return clusters


def _told_apart(namesakes: list[Cluster], dataset: Dataset, profile: Any, sample: Sample) -> Iterator[Cluster]:
    """Clusters of one name, each with the column added in which it differs most from the others of them."""
    numbers = np.array([cluster.number for cluster in namesakes])
    rows = np.flatnonzero(np.isin(sample.labels, numbers))
    among = Sample(sample.rows[rows], sample.labels[rows], sample.weights[rows])
    for cluster, traits in zip(namesakes, column_traits(dataset, profile[rows], among, numbers), strict=True):
        if trait := next(iter(traits.values()), None):
            word, space, remainder = trait.label.partition(" ")
            ending = f"; of those, {_COMPARATIVES.get(word, word)}{space}{remainder}"
            yield replace(cluster, name=cluster.name + ending, gist=cluster.gist + ending)


def _positions_among_all(usable: np.ndarray, rows: np.ndarray) -> np.ndarray:
    skipped = np.flatnonzero(~usable)
    return rows + np.searchsorted(skipped - np.arange(skipped.size), rows, side="right")


def _most_central(features: Any) -> np.ndarray:
    """The rows nearest to the middle, unlike one another if there is a choice."""
    if sparse.issparse(features):
        remoteness = features.power(2).sum(axis=1) - 2 * (features @ features.mean(axis=0))
    else:
        offsets = features - np.median(features, axis=0).astype(np.float64)
        remoteness = np.square(offsets / (abs(offsets).max() or 1)).sum(axis=1)
    return np.unique(remoteness, return_index=True)[1][:_TYPICAL_MEMBERS]


def _about(dataset: Dataset, row: int, profile_row: Any, traits: Traits) -> str:
    if dataset.captions is not None:
        return shortened(dataset.captions[row], 160)
    values = (profile_row.toarray() if sparse.issparse(profile_row) else profile_row)[0]
    if dataset.kind == "table":
        shown = list(traits.items())[:3]
        cells = [(trait.name, trait.spell(float(values[j]))) for j, trait in shown]
        cells = cells or list(zip(dataset.profile_names, map(number, values[:3].tolist()), strict=False))
        return ", ".join(f"{shortened(name, 40)}: {value}" for name, value in cells)
    largest = np.argsort(-values, kind="stable")[:3]
    return ", ".join(shortened(dataset.profile_names[j], 60) for j in largest if values[j] > 0)


def _name_and_gist(kind: str, traits: Sequence[Any]) -> tuple[str, str]:
    if not traits:
        return ("nothing stands out",) * 2
    if kind == "docs":
        return ", ".join(trait.label for trait in traits[:4]), ", ".join(trait.label for trait in traits[:7])
    lead, parts = "", traits[:2]
    if kind == "logs":
        lead = "mixed: " if max(trait.here for trait in traits) < _FEW_SHARE_IT else ""
        parts = [trait for trait in parts if trait.here >= parts[0].here / 2]
    return lead + ", ".join(trait.label for trait in parts), lead + ", ".join(trait.phrase for trait in parts)
