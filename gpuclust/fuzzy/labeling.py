"""From centres to labels, memberships and measures of quality, one batch of rows at a time."""

import math
from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.cpu.threads import spans
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.fuzzy.fuzzifier import least_gap
from gpuclust.fuzzy.points import WeightedPoints


@dataclass(frozen=True)
class FuzzyPartition:
    labels: Array  # each row's nearest centre
    sizes: np.ndarray  # of the clusters, in proportion to weight
    members: np.ndarray  # how many of its rows pull each centre
    objective: float
    partition_coefficient: float
    partition_entropy: float
    xie_beni: float
    outliers: int


def label_rows(data: WeightedPoints, model: Model, owner: Backend) -> FuzzyPartition:
    xp, add_at, weights, k = data.backend.xp, data.backend.arrays.add_at, data.whole_weights, len(model.centers)
    labels, measures = owner.xp.empty(len(data), np.int32), []
    sizes, members = xp.zeros(k, np.int64), xp.zeros(k, np.int64)
    reach = data.dtype(min(model.reach, float(np.finfo(data.dtype).max)))
    for here, part in data.assign(model):
        labels[here], pulls = owner.arrays.asarray(part.labels), part.squared <= reach
        measures.append(part.measures)
        add_at(sizes, part.labels, 2**31 if weights is None else weights[here])
        add_at(members, part.labels, (pulls if weights is None else pulls & (weights[here] > 0)).astype(np.int64))
    objective, squares, entropy, outliers = to_host(xp.stack([row.sum() for row in xp.concatenate(measures, 1)]))
    total, gap = float(to_host(sizes).sum()) / 2**31, least_gap(model.centers, data.backend)
    with np.errstate(over="ignore"):
        in_units = np.ldexp(objective * data.weight_unit, -2 * data.space.exponent)
    figures = in_units, squares / total, entropy / total, objective / total / gap**2 if gap else math.inf
    in_units, coefficient, entropy, xie_beni = map(float, figures)
    return FuzzyPartition(
        labels, to_host(sizes), to_host(members), in_units, coefficient, entropy, xie_beni, int(outliers)
    )


def renumber(labels: Array, numbers: np.ndarray, owner: Backend) -> Array:
    """In place, and in pieces, since indexing widens its index."""
    table = owner.arrays.asarray(numbers.astype(np.int32))
    for here in spans(len(labels), 1 << 20):
        labels[here] = table[labels[here]]
    return labels


def top_memberships(data: WeightedPoints, model: Model, owner: Backend) -> tuple[Array, Array]:
    """Each row's nearest centre, and its membership in it."""
    labels, memberships = owner.xp.empty(len(data), np.int32), owner.xp.empty(len(data), data.dtype)
    for here, part in data.assign(model):
        labels[here], memberships[here] = owner.arrays.asarray(part.labels), owner.arrays.asarray(part.membership)
    return labels, memberships


def all_memberships(data: WeightedPoints, model: Model, owner: Backend) -> Array:
    shape = len(data), len(model.centers)
    owner.require(math.prod(shape) * np.dtype(data.dtype).itemsize, "a table of {:,} x {:,} memberships".format(*shape))
    memberships = owner.xp.empty(shape, data.dtype)
    for here, part in data.assign(model, keep_memberships=True):
        memberships[here] = owner.arrays.asarray(part.memberships)
    return memberships
