"""Fuzzy c-means passes on blocks laid out as clusters x rows, small enough to stay in the cache."""

import math
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.center_distances import CenterDistances, few_at_a_time, sparse_distances
from gpuclust.backends.memory import capped
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.fuzzy import Assignment, Model
from gpuclust.backends.protocol.streams import RowStream

_SPARSE_PAIRS = 1 << 17
_KEPT_BYTES = 1 << 27
# For each stream: the type and rows of a block, and by first row the operands that the next iteration would make again.
_kept: WeakKeyDictionary[RowStream, tuple[tuple[np.dtype, int], dict[int, np.ndarray]]] = WeakKeyDictionary()


def center_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
    if sparse.issparse(rows.source):
        return _sparse_sums(rows, weights, model)
    distances = CenterDistances(model.centers, np.dtype(np.float32) if model.may_round else rows.dtype)
    if distances.dtype != rows.dtype and not distances.keeps_apart:
        distances = CenterDistances(model.centers, rows.dtype)
    operand_of = _operands(rows, distances)

    def add_up(first: int, points: Array) -> np.ndarray:
        operand, own = operand_of(first, points), _own(weights, first, points)
        return distances.weighted_sums(_pulls(distances.squared(points, operand), own, model), operand)

    total = np.zeros((len(model.centers), rows.shape[1] + 1))
    for sums in rows.map(add_up, distances.block_rows):
        total += sums
    if distances.origin is not None:
        total[:, :-1] += total[:, -1:] * distances.origin
    return total


def assign(
    rows: RowStream, weights: Array | None, model: Model, keep_memberships: bool = False
) -> Iterator[Assignment]:
    distances = None if sparse.issparse(rows.source) else CenterDistances(model.centers, rows.dtype)

    def assign_block(first: int, points: Array) -> Assignment:
        if distances:
            squared = distances.squared(points, distances.operand(points))
            labels, nearest = distances.nearest(points, squared)
        else:
            squared = sparse_distances(points, model.centers)
            labels, nearest = squared.argmin(axis=0), squared.min(axis=0).astype(rows.dtype)
        shares = _shares(_closeness(squared)[0], model.m)
        total = shares.sum(axis=0)
        measures = _measures(shares, total, nearest, model)
        if weights is not None:
            measures[:3] *= _own(weights, first, points)
        memberships = (shares / total).T.astype(rows.dtype, copy=False) if keep_memberships else None
        top = (1 / total).astype(rows.dtype, copy=False)
        return Assignment(first, labels.astype(np.int32), nearest, top, measures.sum(axis=1)[:, None], memberships)

    return rows.map(assign_block, distances.block_rows if distances else _sparse_rows(model))


def _own(weights: Array | None, first: int, points: Array) -> Array | None:
    return None if weights is None else weights[first : first + points.shape[0]]


def _operands(rows: RowStream, distances: CenterDistances) -> Callable[[int, Array], np.ndarray]:
    """`distances.operand`, remembered for the first blocks of rows that are in memory. That changes no bit."""
    if not (type(rows.source) is np.ndarray and distances.extends_rows and distances.origin is None):
        return lambda first, points: distances.operand(points)
    if _kept.get(rows, (None,))[0] != (layout := (distances.dtype, distances.block_rows)):
        _kept[rows] = layout, {}
    kept, most_rows = _kept[rows][1], capped(4 * _KEPT_BYTES) // 4 // ((rows.shape[1] + 2) * layout[0].itemsize)

    def operand_of(first: int, points: Array) -> np.ndarray:
        operand = kept[first] if first in kept else distances.operand(points)
        if first + len(points) <= most_rows:
            kept[first] = operand
        return operand

    return operand_of


def _sparse_rows(model: Model) -> int:
    return max(1, _SPARSE_PAIRS // len(model.centers))


def _sparse_sums(rows: RowStream, weights: Array | None, model: Model) -> np.ndarray:
    """Tasks hand over their pulls, which for wide rows are far smaller than their sums."""

    def weigh(first: int, points: Array) -> tuple[Array, np.ndarray]:
        return points, _pulls(sparse_distances(points, model.centers), _own(weights, first, points), model)

    total = np.zeros((len(model.centers), rows.shape[1] + 1))
    for points, pulls in rows.map(weigh, _sparse_rows(model)):
        total[:, -1] += pulls.sum(axis=1)
        for some in few_at_a_time(model.centers):
            total[some, :-1] += pulls[some] @ points
    return total


def _pulls(squared: np.ndarray, weights: np.ndarray | None, model: Model) -> np.ndarray:
    """w * u ** m. Works in place."""
    if model.m != 2:
        return _any_pulls(squared, weights, model)
    # Here u is 1 / squared over its sum, which needs no least distance but for rows on a centre or out of reach.
    with np.errstate(all="ignore"):
        inverse = np.divide(1, squared, out=squared)
        total = np.ones(len(inverse), inverse.dtype) @ inverse
        odd = np.flatnonzero(~((total > len(inverse) / np.float64(model.reach)) & (total < np.inf)))
        of_odd = 1 / inverse[:, odd]
        inverse *= (1 if weights is None else np.sqrt(weights)) / total
        pulls = np.square(inverse, out=inverse)
    if odd.size:
        pulls[:, odd] = _any_pulls(of_odd, None if weights is None else weights[odd], model)
    return pulls


def _any_pulls(squared: np.ndarray, weights: np.ndarray | None, model: Model) -> np.ndarray:
    closeness, nearest = _closeness(squared)
    shares = _shares(closeness, model.m)
    row_factor = shares.sum(axis=0) ** -model.m
    if weights is not None:
        row_factor *= weights
    row_factor[nearest > np.float64(model.reach)] = 0
    closeness *= shares
    closeness *= row_factor
    return closeness


def _measures(shares: np.ndarray, total: np.ndarray, nearest: np.ndarray, model: Model) -> np.ndarray:
    total = total.astype(np.float64)
    is_far = nearest > np.float64(model.reach)
    objective = np.where(is_far, 0, nearest * total ** (1 - model.m))
    if model.m == 1:
        return np.stack([objective, 1 / total, np.log(total), is_far])
    logs = np.log(shares + np.finfo(shares.dtype).tiny)
    squares, entropy = np.einsum("ij,ij->j", shares, shares), np.einsum("ij,ij->j", shares, logs)
    return np.stack([objective, squares / total**2, np.log(total) - entropy / total, is_far])


def _closeness(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(each row's least squared distance over each of its squared distances, that least). Works in place."""
    divisor = nearest = squared.min(axis=0)
    if nearest.min() <= 0:
        on_center = np.flatnonzero(nearest <= 0)
        squared[:, on_center] = np.where(squared[:, on_center] <= 0, 1, np.inf)
        divisor = np.where(nearest <= 0, 1, nearest)
    return np.divide(divisor, squared, out=squared), nearest


def _shares(closeness: np.ndarray, m: float) -> np.ndarray:
    """closeness ** (1 / (m - 1)). The argument itself at m = 1 and 2."""
    if m == 2:
        return closeness
    if m == 1:
        return np.floor(closeness, out=closeness)
    with np.errstate(divide="ignore"):
        shares = np.log(closeness)
    shares *= 1 / (m - 1)
    # Subnormal numbers are very slow, so shares stop at a floor far below rounding.
    if shares.min() < (floor := 0.6 * math.log(np.finfo(shares.dtype).tiny)):
        np.maximum(shares, floor, out=shares)
    return np.exp(shares, out=shares)
