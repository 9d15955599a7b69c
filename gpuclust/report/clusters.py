"""A description of each cluster: a short name, its traits and its typical members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.io.dataset import Dataset
from gpuclust.report.sample import Sample
from gpuclust.report.traits import Trait, Traits, column_traits, entry_traits
from gpuclust.report.words import shortened

_TYPICAL_MEMBERS = 4
_NO_TRAITS = "close to the overall average"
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
    for number, traits in zip(numbers.tolist(), all_traits, strict=True):
        members = np.flatnonzero(sample.labels == number)
        typical = tuple(
            Member(str(dataset.ids[int(items[i])]), _about(dataset, int(sample.rows[i]), profile[[i]], traits))
            for i in members[_most_central(features[members])]
        )
        ranked = tuple(traits.values())
        clusters.append(Cluster(number, int(sizes[number]), *_name_and_gist(dataset.kind, ranked), ranked, typical))
    return clusters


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
        return ", ".join(f"{shortened(t.name, 40)} {t.spell(float(values[j]))}" for j, t in shown)
    largest = np.argsort(-values, kind="stable")[:3]
    return ", ".join(shortened(dataset.profile_names[j], 60) for j in largest if values[j] > 0)


def _name_and_gist(kind: str, traits: Sequence[Any]) -> tuple[str, str]:
    if not traits:
        return _NO_TRAITS, _NO_TRAITS
    if kind == "docs":
        return ", ".join(trait.label for trait in traits[:4]), ", ".join(trait.label for trait in traits[:7])
    lead, parts = "", traits[:2]
    if kind == "logs":
        lead = "mixed: " if max(trait.here for trait in traits) < _FEW_SHARE_IT else ""
        parts = [trait for trait in parts if trait.here >= parts[0].here / 2]
    return lead + ", ".join(trait.label for trait in parts), lead + ", ".join(trait.phrase for trait in parts)
