"""A model file must give no row away."""

import warnings
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust import FuzzyCMeans
from gpuclust.fuzzy.memory import ANONYMOUS_ROWS
from tests.fuzzy.reference import blobs


def rows_found_in_file(model, X, path):
    """The rows that some stored vector comes near, in the user's coordinates or in the model's."""
    gpuclust.save(model, path)
    with ZipFile(path) as archive:
        arrays = [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]
    vectors = np.vstack([array for array in arrays if array.shape[-1:] == X.shape[1:]]).astype(float)
    distances = cdist(X, np.vstack([vectors, model._space.restore(vectors)])).min(axis=1)
    return np.flatnonzero(distances < 0.05).tolist()


@pytest.mark.parametrize("n", [12, 45, 1500])
@pytest.mark.parametrize("shift", [0, 1e6])
@pytest.mark.parametrize("init", ["immune", "k-means++", "rows"])
def test_no_row_is_stored(tmp_path, n, shift, init):
    X = np.random.default_rng(n).standard_t(4, (n, 17)) + shift
    X[-1] += 1e4 * (init == "immune")
    model = FuzzyCMeans(init=X[:1] if init == "rows" else init).fit(X)
    small = np.flatnonzero(np.bincount(model.labels_) < ANONYMOUS_ROWS)
    assert set(model.labels_[rows_found_in_file(model, X, tmp_path / "model")]) <= set(small)


def test_each_cell_is_a_mean_of_ten_rows():
    # Every row has a column of its own, so a mean shows which rows it is made of.
    X = np.column_stack([blobs(3, 60, 2)[0], 1e-3 * np.eye(180)])
    rows_in_cells = (FuzzyCMeans().fit(X)._cells.values[:, 2:] > 0).sum(axis=1)
    assert len(rows_in_cells) > 6
    assert (rows_in_cells.min() >= 10, rows_in_cells.sum()) == (True, 180)


def test_small_clusters_are_named(fuzzy):
    X = blobs(2, 100, 3)[0]
    with warnings.catch_warnings(action="error"):
        fuzzy().fit(X)
    with pytest.warns(UserWarning, match=r"fewer than 10 rows.*: cluster 2\.$"):
        fuzzy().fit(np.vstack([X, X[X[:, 0] > 0][:1] + 300 + np.random.default_rng(0).standard_normal((7, 3))]))


def test_many_small_clusters_are_counted():
    with pytest.warns(UserWarning, match=r"clusters 0, 1, 2, 3, 4, 5, 6, 7 and 22 more\.$"):
        FuzzyCMeans(30).fit(np.random.default_rng(0).random((40, 2)))


def test_a_heavy_row_is_still_one_row():
    X, weights = np.vstack([blobs(1, 50, 2)[0], [90, 90]]), np.append(np.ones(50), 80)
    with pytest.warns(UserWarning, match=r"cluster 0\.$"):
        FuzzyCMeans(2).fit(X, sample_weight=weights)
