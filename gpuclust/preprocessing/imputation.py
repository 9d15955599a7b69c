"""Missing values, taken from rows that are alike. A column's median would put the row between the groups."""

import numpy as np

_MAX_DONORS = 256
_MAX_DONOR_CELLS = 200_000
_ROWS_PER_DONOR = 10
_ROWS_AT_ONCE = 2048


def find_donors(values: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """The means of small groups of similar rows. `values` holds a first guess where it is `absent`."""
    count = min(_MAX_DONORS, len(values) // _ROWS_PER_DONOR, _MAX_DONOR_CELLS // values.shape[1])
    fullest = np.random.default_rng(0).permutation(len(values))
    fullest = fullest[np.argsort(absent[fullest].sum(axis=1), kind="stable")]
    donors = values[fullest[:count]]
    if not count:
        return donors
    groups = nearest_donors(values, absent, donors)
    sums, known = np.zeros(donors.shape), np.zeros(donors.shape)
    np.add.at(sums, groups, np.where(absent, 0, values))
    np.add.at(known, groups, ~absent)
    return np.divide(sums, known, out=donors, where=known > 0)


def fill_from_donors(values: np.ndarray, absent: np.ndarray, donors: np.ndarray) -> None:
    rows = np.flatnonzero(absent.any(axis=1))
    if rows.size:
        values[absent] = donors[nearest_donors(values[rows], absent[rows], donors)][absent[rows]]


def nearest_donors(values: np.ndarray, absent: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """For each row, the donor that is nearest in the columns that the row has."""
    origin = np.median(donors, axis=0)
    unit = np.median(np.abs(donors - origin).max(axis=1)) / 1024 or 1.0

    def on_grid(points: np.ndarray) -> np.ndarray:
        """Products of small whole numbers are exact, so the answer does not depend on how rows are batched."""
        return np.rint((points - origin) / unit).clip(-(2**17), 2**17)

    marks = on_grid(donors).T
    weights = np.concatenate([marks**2, -2 * marks])
    nearest = np.empty(len(values), np.int64)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        known = ~absent[rows]
        nearest[rows] = (np.hstack([known, known * on_grid(values[rows])]) @ weights).argmin(axis=1)
    return nearest
