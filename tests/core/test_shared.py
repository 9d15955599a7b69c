"""The parts that every method stands on: the row source, the sampler, the space, the extent and the SVD."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import haversine_distances

from gpuclust import minimum_spanning_tree, nearest_neighbors, radius_neighbors
from gpuclust.backends import CPU, select_backend, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.core.extent import far_rows, measure_extent
from gpuclust.core.jobs import Workers
from gpuclust.core.rows import RowSource, magnitudes
from gpuclust.core.sampling import draw_rows, draw_weighted, seed_of
from gpuclust.core.space import Space, centered_space
from gpuclust.core.svd import principal_components, singular_directions
from gpuclust.errors import InputError


@pytest.fixture
def source(backend):
    return lambda matrix: RowSource(matrix, Workers(select_backend(backend)))


def _sums(rows, first, backend):
    return first, rows.sum(axis=1)


@pytest.mark.parametrize("start", [0, 70, 450])
def test_batches_cover_the_placed_rows_once(source, start):
    X = np.random.default_rng(0).integers(1, 9, (500, 3))
    X[::10] = 0
    with limited_to(100_000):
        rows = source(X).placed("cosine")
        parts = list(rows.map(_sums, start=start))
    assert len(rows) == 450
    assert [span.start for span, _ in parts] == [first for _, (first, _) in parts]
    assert [value for _, (_, sums) in parts for value in to_host(sums)] == X[X.any(axis=1)].sum(axis=1)[start:].tolist()
    assert np.array_equal(to_host(rows.spread(np.ones(450, int))), np.where(X.any(axis=1), 1, -1))
    assert np.array_equal(to_host(rows.read(np.array([9, 0, 9]))), X[[11, 1, 11]])


def test_a_missing_value_is_named_by_its_true_row(source):
    X = np.ones((500, 3))
    X[401, 2] = np.nan
    for read in (lambda rows: rows.collect(magnitudes), lambda rows: rows.read(np.array([3, 401]))):
        with limited_to(100_000), pytest.raises(InputError, match="NaN at row 401, column 2"):
            read(source(X))


@pytest.mark.parametrize("levels", [2, 1000])
def test_the_sample_ignores_order_type_and_backend(source, levels):
    random = np.random.default_rng(0)
    X = random.integers(0, levels, (600, 6)).astype(np.float32)
    drawn, shuffled = X[draw_rows(RowSource(X), 100)], random.permutation(X)
    assert np.array_equal(shuffled[draw_rows(source(shuffled.astype(float)), 100)], drawn)
    assert np.array_equal(shuffled[draw_rows(source(sparse.csr_array(shuffled)), 100)], drawn)
    assert not np.array_equal(X[draw_rows(RowSource(X), 100, seed=1)], drawn)
    if levels > 2:
        assert np.array_equal(X[draw_rows(source(X[:, ::-1]), 100)], drawn)


def test_copies_and_flags_are_drawn_fairly():
    X = np.repeat(np.eye(4), [8000, 1000, 500, 500], axis=0)
    assert X[draw_rows(RowSource(X), 2000)].mean(axis=0) == pytest.approx([0.8, 0.1, 0.05, 0.05], abs=0.03)


def test_weighted_draws_follow_the_weights():
    X, weights = np.arange(4.0)[:, None], np.array([0, 1, 3, 6])
    hits, times = draw_weighted(RowSource(X), 100, weights)
    assert dict(zip(hits, times, strict=True)) == {1: 10, 2: 30, 3: 60}


def test_random_states():
    assert seed_of(np.int8(7)) == 7
    assert seed_of(np.random.RandomState(1)) == seed_of(np.random.RandomState(1)) != seed_of(None)
    for bad in (-1, 1.5, "0", True):
        with pytest.raises(InputError, match="random_state"):
            seed_of(bad)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_copies_become_weights(form):
    distinct = merge_duplicates(form([[0.0, 1], [1, 0], [0, 1], [0, 0]]), CPU)
    assert distinct.weigh(None, CPU).tolist() == [2, 1, 1]
    assert distinct.weigh(np.array([0.5, 1, 2, 4]), CPU).tolist() == [2.5, 1, 4]


@pytest.mark.parametrize("space", [Space(), Space(exponent=400), Space("cosine"), Space("haversine")])
@pytest.mark.parametrize("radius", [0, 1e-200, 0.1, 3])
def test_the_limit_is_the_last_square_within_the_radius(space, radius):
    limit = space.squared_limit(radius)
    assert space.distance(limit) <= radius < space.distance(np.nextafter(limit, np.inf))


def test_the_origin_holds_no_value_of_a_row():
    X = np.random.default_rng(0).normal(1e9, 1, (101, 3))
    space = centered_space(X, "euclidean")
    assert abs(space.transform(X, CPU)).max() < 10
    assert not np.isin(space.origin, X).any()


def test_haversine_equals_scikit_learn_across_the_date_line(backend):
    X = np.radians(np.random.default_rng(0).uniform([-90, -180], [90, 180], (200, 2)))
    truth = haversine_distances(X) + np.diag(np.full(200, np.inf))
    distances, indices = nearest_neighbors(X, 5, metric="haversine", backend=backend)
    assert np.array_equal(indices, np.argsort(truth)[:, :5])
    assert distances == pytest.approx(np.sort(truth)[:, :5], rel=1e-12)
    assert radius_neighbors(X, 0.3, metric="haversine", backend=backend).nnz == (truth <= 0.3).sum()
    weights = minimum_spanning_tree(X, metric="haversine", backend=backend).weights
    assert weights.sum() == pytest.approx(sparse.csgraph.minimum_spanning_tree(truth).sum())


@pytest.mark.parametrize(("X", "message"), [([[48.0, 2], [51, 0]], "in radians"), (np.eye(3), "2 columns")])
def test_haversine_refuses_what_is_no_place(X, message):
    with pytest.raises(InputError, match=message):
        nearest_neighbors(X, 1, metric="haversine")


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e9), (1e-200, 0), (1e290, 0)])
@pytest.mark.parametrize("law", ["normal", "uniform", "exponential", "lognormal"])
def test_far_rows_are_flagged_and_no_others(source, law, scale, shift):
    train, new = getattr(np.random.default_rng(0), law)(size=(2, 300, 4))
    far = new.copy()
    far[:, 2] = 100 * abs(train).max()
    train[:3, 1] = [1e6, -1e9, 1e12]
    train, new, far = (rows * scale + shift for rows in (train, new, far))
    extent = measure_extent(source(train), "euclidean")
    flagged = [int(source(rows).collect(far_rows, extent).sum()) for rows in (train, new, far)]
    assert flagged == [0, 0, 300]
    assert not np.isin(extent.center, train).any()


def test_the_extent_of_sparse_and_alike_rows():
    X = sparse.random_array((200, 50), density=0.02, format="csr", rng=0)
    for fitted in (X, X.toarray()):
        extent = measure_extent(RowSource(fitted), "euclidean")
        assert not far_rows(X, extent, CPU).any()
        assert far_rows(sparse.csr_array(100 * np.eye(50)), extent, CPU).all()
    assert measure_extent(RowSource(np.full((50, 2), 0.1)), "euclidean") is None
    assert measure_extent(RowSource(X), "cosine") is None


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_svd_equals_lapack(form):
    random = np.random.default_rng(0)
    X = (random.normal(size=(120, 4)) * [8, 4, 2, 1]) @ random.normal(size=(4, 17_000)) + 1
    for found, rows in (
        (principal_components(form(X), 3), X - X.mean(axis=0)),
        (X @ singular_directions(form(X), 3), X),
    ):
        left, values, _ = np.linalg.svd(rows, full_matrices=False)
        assert abs(found) == pytest.approx(abs(left * values)[:, :3], abs=1e-4 * values[0])
    assert principal_components(form(np.zeros((5, 3))), 2).shape == (5, 0)


def test_rows_of_ratings_are_drawn_alike_whatever_the_order_of_the_columns(backend):
    X, workers = np.random.default_rng(0).integers(1, 6, (200, 5)).astype(float), Workers(select_backend(backend))
    drawn = [draw_rows(RowSource(rows, workers), 50) for rows in (X, X[:, ::-1].copy())]
    np.testing.assert_array_equal(X[drawn[0]], X[drawn[1]])
