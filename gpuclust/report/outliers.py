"""The items that lie furthest out, and the columns that put them there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from gpuclust.core.sampling import draw_positions
from gpuclust.io.dataset import Dataset
from gpuclust.report.clusters import about
from gpuclust.report.sample import ReportSample, as_euclidean, identify, middle, read_sample, take
from gpuclust.report.variables import Variable
from gpuclust.report.words import percent, shortened

_MOST_LISTED, _MOST_COLUMNS = 10, 3
_MOST_ANCHORS = 1000
_MOST_CELLS, _MOST_PAIRS, _BATCH_CELLS = 25_000_000, 100_000_000, 1 << 18
_NOTICEABLE = 0.4  # of the deviation in the column that is furthest off


@dataclass(frozen=True)
class Deviation:
    column: str
    value: str
    usual: str  # in the nearest cluster


@dataclass(frozen=True)
class Outlier:
    id: str
    cluster: int
    nearest_cluster: int
    columns: tuple[Deviation, ...]
    about: str  # where there are no columns to name


@dataclass(frozen=True)
class Furthest:
    items: list[Outlier]
    rows: np.ndarray  # theirs, among the usable items
    searched: int  # how many were looked at
    candidates: int


def find_furthest(dataset: Dataset, sample: ReportSample, labels: np.ndarray, metric: str) -> Furthest | None:
    """The outliers furthest from any cluster's members or, without outliers, the members furthest from its middle."""
    members = np.flatnonzero(sample.labels >= 0)
    if not members.size:
        return None
    candidates = np.flatnonzero(labels < 0)
    if candidates.size:
        some = members[draw_positions(members.size, _MOST_ANCHORS)]
        anchors, owners = as_euclidean(sample.features[some], metric), sample.labels[some]
    else:
        owners = np.unique(sample.labels)[:_MOST_ANCHORS]
        anchors = np.stack([middle(as_euclidean(sample.features[sample.labels == j], metric)) for j in owners])
        candidates = np.flatnonzero(labels <= owners[-1])
    width, total = dataset.features.shape[1], candidates.size
    if total > (most := min(_MOST_CELLS // width, _MOST_PAIRS // owners.size) + 1):
        candidates = candidates[np.sort(draw_positions(total, most))]
    batches = np.array_split(
        candidates, min(candidates.size * max(width, owners.size) // _BATCH_CELLS + 1, candidates.size)
    )
    found = [_nearest(as_euclidean(take(dataset.features, rows), metric), anchors) for rows in batches]
    nearest, distances = map(np.concatenate, zip(*found, strict=True))
    # Equal rows are listed once.
    places = np.sort(np.argpartition(-distances, min(_MOST_ANCHORS, distances.size - 1))[:_MOST_ANCHORS])
    places = places[np.unique(-distances[places], return_index=True)[1][:_MOST_LISTED]]
    places = places[(distances[places] > 1e-12) | (labels[candidates[places]] < 0)]
    rows, ascending = candidates[places], np.sort(candidates[places])
    far, items = read_sample(dataset, ascending, labels[ascending], np.ones(rows.size)), []
    homes = np.where(labels[rows] < 0, owners[nearest[places]], labels[rows]).tolist()
    for name, place, home in zip(identify(dataset, rows), np.searchsorted(ascending, rows), homes, strict=True):
        values = [] if dataset.is_embedding else [variable.values[place] for variable in far.variables]
        columns = _deviations(sample, values, home)
        words = "" if columns else about(dataset, far, place)
        items.append(Outlier(name, int(far.labels[place]), home, columns, words))
    return Furthest(items, rows, candidates.size, total) if items else None


def _nearest(rows: Any, anchors: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest anchor, and its squared distance in units of the anchors' extent. `rows` are overwritten."""
    if not sparse.issparse(rows):
        rows -= anchors[0]
        anchors = anchors - anchors[0]
    scale = abs(anchors).max() or 1
    rows /= scale
    products = safe_sparse_dot(rows, anchors.T / scale, dense_output=True)
    products -= row_norms(anchors / scale, squared=True) / 2
    nearest = products.argmax(axis=1)
    return nearest, row_norms(rows, squared=True) - 2 * products[np.arange(nearest.size), nearest]


def _deviations(sample: ReportSample, values: list[float], home: int) -> tuple[Deviation, ...]:
    if not values:
        return ()
    members = np.flatnonzero(sample.labels == home)
    sizes, deviations = _surprises(sample.variables, members[:_MOST_ANCHORS], np.array(values)[:, None]), []
    for j in np.argsort(-sizes, kind="stable")[:_MOST_COLUMNS]:
        if sizes[j] > _NOTICEABLE * sizes.max():
            variable = sample.variables[j]
            if variable.is_amount:
                usual = variable.spell(variable.among(members, variable.weights[members]).quartiles[1])
            else:
                tally = variable.tally(members)
                commonest = shortened(variable.spell(variable.distinct[tally.argmax()]), 40)
                usual = f"{commonest} in {percent(tally.max() / tally.sum())}"
            deviations.append(Deviation(shortened(variable.name), shortened(variable.spell(values[j])), usual))
    return tuple(deviations)


def _surprises(variables: list[Variable], members: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far each of the (variables, 1) `values` lies from the members', in standard deviations."""
    usual = np.sort([variable.values[members] for variable in variables], axis=1)  # missing values go last
    known = np.isfinite(usual).sum(axis=1, keepdims=True)
    offsets = np.hstack([usual, values]) - np.take_along_axis(usual, known // 2, axis=1)
    offsets = np.nan_to_num(offsets, posinf=0, neginf=0)
    offsets /= abs(offsets).max(axis=1, keepdims=True).clip(1e-300)
    spreads = np.sqrt(np.square(offsets[:, :-1]).sum(axis=1) / known[:, 0].clip(1))
    shares = ((usual == values).sum(axis=1) / known[:, 0].clip(1)).clip(0.05)
    rarities = np.sqrt(1 / shares - 1) * (shares < 0.25) * (offsets[:, -1] != 0)
    return np.where([variable.is_amount for variable in variables], abs(offsets[:, -1]) / (spreads + 0.01), rarities)
