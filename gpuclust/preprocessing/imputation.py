"""Missing values, taken from rows that are alike. A column's median would put the row between the groups."""

import numpy as np

from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import draw_rows

MIN_ROWS = 10  # that any stored value stands for, so that a model gives away no row
_MAX_PROTOTYPES = 256
_MAX_PROTOTYPE_CELLS = 200_000
_ROWS_AT_ONCE = 2048


def find_prototypes(values: np.ndarray, absent: np.ndarray) -> np.ndarray | None:
    """The means of disjoint groups of similar rows. `values` holds a first guess where it is `absent`.

    Each entry is the mean of at least `MIN_ROWS` values, or the first guess.
    """
    count = min(_MAX_PROTOTYPES, len(values) // MIN_ROWS, _MAX_PROTOTYPE_CELLS // values.shape[1])
    if count < 2:
        return None
    drawn = draw_rows(RowSource(values.clip(-1e38, 1e38).astype(np.float32)), len(values))
    seeds = values[drawn[np.argsort(absent[drawn].sum(axis=1), kind="stable")[:count]]]
    groups = nearest_prototypes(values, absent, seeds)
    while (small := np.count_nonzero((sizes := np.bincount(groups, minlength=len(seeds))) < MIN_ROWS)) > 0:
        # Not all at once: several small groups may make up a cluster.
        kept = np.sort(np.argsort(sizes, kind="stable")[small // 3 + 1 :])
        seeds, moved = seeds[kept], ~np.isin(groups, kept)
        groups = np.searchsorted(kept, groups)
        groups[moved] = nearest_prototypes(values[moved], absent[moved], seeds)
    sums, known = np.zeros(seeds.shape), np.zeros(seeds.shape)
    np.add.at(sums, groups, np.where(absent, 0, values))
    np.add.at(known, groups, ~absent)
    thin = known < MIN_ROWS
    guesses = values[absent.argmax(axis=0), np.arange(values.shape[1])]
    prototypes = np.where(thin, guesses, sums / np.maximum(known, 1))
    for column in np.flatnonzero(thin.any(axis=0) & ~thin.all(axis=0)):
        rows, others = thin[:, column], prototypes[~thin[:, column]]
        prototypes[rows, column] = others[nearest_prototypes(prototypes[rows], thin[rows], others), column]
    return prototypes if len(prototypes) > 1 else None


def impute(values: np.ndarray, absent: np.ndarray, prototypes: np.ndarray) -> None:
    """In place."""
    rows = np.flatnonzero(absent.any(axis=1))
    values[absent] = prototypes[nearest_prototypes(values[rows], absent[rows], prototypes)][absent[rows]]


def nearest_prototypes(values: np.ndarray, absent: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """For each row, the prototype that is nearest in the columns that the row has."""
    origin = np.median(prototypes, axis=0)
    unit = np.median(np.abs(prototypes - origin).max(axis=1)) / 1024 or 1.0

    def on_grid(points: np.ndarray) -> np.ndarray:
        """Products of small whole numbers are exact, so the answer does not depend on how rows are batched."""
        return np.rint((points - origin) / unit).clip(-(2**17), 2**17)

    marks = on_grid(prototypes).T
    weights = np.concatenate([marks**2, -2 * marks])
    nearest = np.empty(len(values), np.int64)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        known = ~absent[rows]
        nearest[rows] = (np.hstack([known, known * on_grid(values[rows])]) @ weights).argmin(axis=1)
    return nearest
