"""From centres to labels, memberships and measures of quality, one batch of rows at a time."""

import math
from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.fuzzy.fuzzifier import closest_pairs
from gpuclust.fuzzy.rows import Rows

_LABELS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Quality:
    objective: float
    partition_coefficient: float
    partition_entropy: float
    xie_beni: float
    outliers: int


def label_rows(data: Rows, model: Model, owner: Backend) -> tuple[Array, np.ndarray, Quality]:
    """(each row's nearest centre, on `owner`; each centre's size, in proportion to weight; the quality)."""
    xp, k = data.backend.xp, len(model.centers)
    labels, sizes, measures = owner.xp.empty(data.source.shape[0], np.int32), xp.zeros(k, np.int64), []
    weights = None if data.weights is None else data.whole_weights()
    for part in data.assign(model):
        here = slice(part.first_row, part.first_row + len(part.labels))
        labels[here] = owner.arrays.asarray(part.labels)
        measures.append(part.measures)
        if weights is None:
            sizes += xp.bincount(part.labels, minlength=k)
        else:
            data.backend.arrays.add_at(sizes, part.labels, weights[here])
    objective, squares, entropy, outliers = to_host(xp.stack([row.sum() for row in xp.concatenate(measures, 1)]))
    total, gap = data.total_weight, closest_pairs(model.centers)[1].min()
    with np.errstate(over="ignore"):
        in_units = np.ldexp(objective * data.weight_unit, -2 * data.frame.exponent)
    xie_beni = objective / total / gap**2 if gap else math.inf
    quality = Quality(float(in_units), float(squares / total), float(entropy / total), float(xie_beni), int(outliers))
    return labels, to_host(sizes), quality


def renumber(labels: Array, numbers: np.ndarray, owner: Backend) -> None:
    table = owner.arrays.asarray(numbers)
    for start in range(0, len(labels), _LABELS_AT_ONCE):
        labels[start : start + _LABELS_AT_ONCE] = table[labels[start : start + _LABELS_AT_ONCE]]


def top_memberships(data: Rows, model: Model, owner: Backend) -> tuple[Array, Array]:
    """Each row's nearest centre, and its membership in it."""
    n = data.source.shape[0]
    labels, memberships = owner.xp.empty(n, np.int32), owner.xp.empty(n, data.dtype)
    for part in data.assign(model):
        here = slice(part.first_row, part.first_row + len(part.labels))
        labels[here], memberships[here] = owner.arrays.asarray(part.labels), owner.arrays.asarray(part.membership)
    return labels, memberships


def all_memberships(data: Rows, model: Model, owner: Backend) -> Array:
    shape = data.source.shape[0], len(model.centers)
    owner.require(math.prod(shape) * np.dtype(data.dtype).itemsize, "a table of {:,} x {:,} memberships".format(*shape))
    memberships = owner.xp.empty(shape, data.dtype)
    for part in data.assign(model, keep_memberships=True):
        memberships[part.first_row : part.first_row + len(part.labels)] = owner.arrays.asarray(part.memberships)
    return memberships
