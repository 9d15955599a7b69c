"""NearestNeighbors and KNeighborsTransformer against scikit-learn's, and the index behind every predict."""

import gc
import pickle

import ml_dtypes
import numpy as np
import pytest
from sklearn import neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust import KNeighborsTransformer, MSTClustering, NearestNeighbors
from gpuclust.backends import is_on_device, select_backend, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.errors import InputError, TooLargeError
from gpuclust.geometry import index, predict


@parametrize_with_checks([NearestNeighbors(), KNeighborsTransformer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_same_graph(found, expected):
    assert found.shape == expected.shape
    assert np.array_equal(to_host(found.indptr), expected.indptr)
    assert np.array_equal(to_host(found.indices), expected.indices)
    np.testing.assert_allclose(to_host(found.data), expected.data, atol=1e-7)


@pytest.mark.parametrize("memory_limit", [None, "150KB"])
@pytest.mark.parametrize(("metric", "d"), [("minkowski", 2), ("l2", 12), ("cosine", 12), ("haversine", 2)])
def test_every_search_equals_scikit_learn(metric, d, memory_limit, backend, size):
    X, new = np.split(np.random.default_rng(0).uniform(-1.5, 1.5, (size(330, emulated=170), d)), [-30])
    theirs = neighbors.NearestNeighbors(n_neighbors=4, metric=metric).fit(X)
    radius = float(np.median(theirs.kneighbors()[0][:, -1])) * 1.001
    ours = NearestNeighbors(4, metric=metric, backend=backend, memory_limit=memory_limit).fit(X)
    for rows in (None, new):
        assert_same_graph(*(model.kneighbors_graph(rows, mode="distance") for model in (ours, theirs)))
        assert_same_graph(*(model.radius_neighbors_graph(rows, radius, "distance", True) for model in (ours, theirs)))
    assert list(map(list, ours.radius_neighbors(new, radius)[1])) == list(
        map(sorted, theirs.radius_neighbors(new, radius)[1])
    )


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("k", [1, 6])
def test_the_transformer_equals_scikit_learn(mode, k):
    X, new = np.random.default_rng(0).normal(size=(2, 80, 5))
    ours, theirs = KNeighborsTransformer(k, mode=mode), neighbors.KNeighborsTransformer(n_neighbors=k, mode=mode)
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(new), theirs.transform(new))
    assert len(ours.get_feature_names_out()) == 80


@pytest.mark.parametrize("memory_limit", [None, "40KB"])
def test_a_row_comes_first_among_its_copies(memory_limit):
    X = np.tile([[0.0], [1.0]], (100, 1))
    lists = KNeighborsTransformer(3, memory_limit=memory_limit).fit_transform(X).indices.reshape(200, 4)
    assert lists[[0, 3, 199]].tolist() == [[0, 2, 4, 6], [3, 1, 5, 7], [199, 1, 3, 5]]


def test_a_radius_search_needs_no_count_of_neighbours():
    searcher = NearestNeighbors(n_neighbors=None, radius=1).fit([[0], [1], [3]])
    assert searcher.radius_neighbors_graph().indices.tolist() == [1, 0]
    with pytest.raises(InputError, match="n_neighbors"):
        searcher.kneighbors()


def test_device_rows_give_device_results(cuda):
    asarray = select_backend(cuda).arrays.asarray
    model = KNeighborsTransformer(1, backend=cuda)
    graph = model.fit_transform(asarray(np.array([[0.0], [1], [3]])))
    assert is_on_device(graph.indices) and graph.indices.tolist() == [0, 1, 1, 0, 2, 1]
    assert all(map(is_on_device, model.kneighbors(asarray(np.array([[2.5]])))))
    assert model.kneighbors([[2.5]], return_distance=False).tolist() == [[2]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_rows_are_searched_as_they_lie(cuda, dtype, monkeypatch, tmp_path):
    engine = select_backend(cuda)
    X = np.random.default_rng(0).normal(size=(60, 128)).astype(dtype)
    types, build = set(), engine.search.tile_index
    engine.search.reads_as_is(X.dtype, 128)  # whose first call searches too
    monkeypatch.setattr(
        engine.search, "tile_index", lambda points, tiles: types.add(points.dtype) or build(points, tiles)
    )
    rows, wide = engine.arrays.asarray(X), X.astype(np.float32)
    model, expected = NearestNeighbors(backend=cuda).fit(rows), NearestNeighbors().fit(wide)
    assert np.array_equal(to_host(model.kneighbors()[1]), expected.kneighbors()[1])
    assert np.array_equal(to_host(model.kneighbors(rows[:5])[1]), expected.kneighbors(wide[:5])[1])
    tree = gpuclust.minimum_spanning_tree(rows, backend=cuda)
    assert np.array_equal(to_host(tree.edges), gpuclust.minimum_spanning_tree(wide).edges)
    assert types == {X.dtype}
    gpuclust.save(model, tmp_path / "model")
    assert np.array_equal(gpuclust.load(tmp_path / "model").kneighbors()[1], expected.kneighbors()[1])


@pytest.mark.parametrize("estimator", [NearestNeighbors, KNeighborsTransformer])
def test_a_saved_model_searches_alike(estimator, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = estimator(metric="cosine").fit(X)
    size, expected = len(pickle.dumps(model)), model.kneighbors(X[:5] + 1)
    assert len(pickle.dumps(model)) == size
    gpuclust.save(model, tmp_path / "model")
    assert np.array_equal(gpuclust.load(tmp_path / "model").kneighbors(X[:5] + 1), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "precomputed"}, "precomputed"),
        ({"p": 1}, "p=1"),
        ({"metric_params": {"w": [1, 2]}}, "'w'"),
        ({"metric": "cosine"}, "row 1 of X is all zeros"),
        ({"metric": "haversine"}, "radians"),
        ({"n_neighbors": 3}, "n_neighbors < n_samples_fit"),
    ],
)
def test_what_is_lacking_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        NearestNeighbors(**settings).fit([[1, 2], [0, 0], [50, 3]]).kneighbors()


def test_an_answer_that_cannot_fit_is_refused():
    X = np.random.default_rng(0).random((600, 2))
    with pytest.raises(TooLargeError, match="pairs of rows"):
        NearestNeighbors(radius=np.inf, memory_limit="2MB").fit(X).radius_neighbors(X)


def test_the_index_is_built_once_for_each_fit_and_goes_with_its_estimator(monkeypatch):
    sizes, build = [], index.build_index
    monkeypatch.setattr(
        index, "build_index", lambda points, *a, **k: sizes.append(len(points)) or build(points, *a, **k)
    )
    X = np.repeat([[0.0] * 9, [9.0] * 9], [30, 20], axis=0) + np.random.default_rng(0).random((50, 9))
    model = MSTClustering(2).fit(X)
    assert [model.predict(X[[row]]).item() for row in (0, 49, 1)] == [0, 1, 0]
    assert model.fit(X[20:]).predict(X[[0]]).item() == 1
    assert [size for size in sizes if size > 1] == [50, 30]
    gc.collect()
    held = len(predict._CACHE)
    del model
    assert len(predict._CACHE) == held - 1


@pytest.mark.parametrize("memory_limit", [None, "40KB"])
def test_a_search_among_some_training_rows(memory_limit):
    X = np.arange(300.0)[:, None]
    model = NearestNeighbors().fit(X)
    with limited_to(memory_limit):
        distances, numbers = predict.TrainingSearch(model, "euclidean", X[[0, 150]], np.array([7, 290])).nearest(3)
    assert (distances.tolist(), numbers.tolist()) == (
        [[7, 290, np.inf], [140, 143, np.inf]],
        [[7, 290, -1], [290, 7, -1]],
    )
