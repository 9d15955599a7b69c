"""The int8 filter for wide rows, and rows of 16 bits."""

from importlib import import_module
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.base import clone

import gpuclust
from gpuclust.backends import select_backend, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.search import Components
from gpuclust.core.space import Space
from gpuclust.geometry.index import NeighborIndex
from gpuclust.geometry.tiles import build_index
from tests import emulator
from tests.geometry import truth


@pytest.fixture
def engine(cuda, monkeypatch):
    """The CUDA backend, set to try the filter at any size, on small tiles."""
    from gpuclust.backends.cuda import direct_index, wide_index

    engine = select_backend(cuda)
    if not wide_index.wide_sweep.FILTER_CODES.can_run():
        pytest.skip("needs sm_80")
    monkeypatch.setattr(direct_index, "_MOST_WORK", 0)
    monkeypatch.setattr(wide_index, "_LEAST_WORK", 0)
    monkeypatch.setattr(wide_index, "_FEWEST_ROWS_A_TILE", 0)
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: max(200, n // 12))
    return engine


@pytest.fixture
def unconditional(engine, monkeypatch):
    """The filter must be exact on the data that it would be spared, too."""
    monkeypatch.setattr("gpuclust.backends.cuda.wide_sweep.Sweep.is_sharp", lambda sweep: True)


def cloud(n, d, seed=0, dtype=np.float32):
    turn = np.random.default_rng(0).normal(size=(16, d))
    return (np.random.default_rng(seed + 1).normal(size=(n, 16)) @ turn).astype(dtype)


def topics(n, count, d, spread):
    random = np.random.default_rng(0)
    return (random.normal(size=(count, d))[np.arange(n) % count] + spread * random.normal(size=(n, d))).astype("f4")


def indexed(X, engine):
    return build_index(engine.arrays.asarray(X), engine).tiles


def assert_used_codes_alone(index):
    assert index.decided_from_codes > 0
    assert to_host(index.work)[0] == 0


def pairs_within(index, limit, engine, *queries):
    """The result as a dense matrix, with -1 for the pairs left out."""
    counts = to_host(index.count_within(limit, *queries))
    row_starts = engine.arrays.asarray(np.concatenate([[0], counts.cumsum()]))
    squared, columns = map(to_host, index.fill_within(limit, row_starts, *queries))
    found = np.full((len(counts), len(index.points)), -1.0)
    found[np.repeat(np.arange(len(counts)), counts), columns] = squared
    assert (found >= 0).sum() == len(columns)
    return found


@pytest.mark.parametrize("kind", truth.KINDS)
def test_every_search_is_exact_on_hard_rows(unconditional, size, kind):
    dtype = np.float64 if kind in ("tight", "shifted") else np.float32
    X = truth.sample(kind, size(3000, emulated=260), 70, dtype=dtype)
    squared = truth.squared_distances(X)
    truth.assert_are_nearest(gpuclust.nearest_neighbors(X, 4, backend="cuda")[1], squared)
    tree = gpuclust.minimum_spanning_tree(X, min_samples=3, backend="cuda")
    truth.assert_is_least_forest(tree, truth.reachability(np.sqrt(squared), 3))
    radius = truth.radius_between_distances(np.sqrt(squared), 0.02)
    truth.assert_is_radius_graph(gpuclust.radius_neighbors(X, radius, backend="cuda"), np.sqrt(squared), radius)


@pytest.mark.parametrize(("d", "k"), [(128, 1), (300, 5), (400, 20), (65, 60)])
def test_few_pairs_pass_on_a_cloud(engine, size, d, k):
    X = cloud(size(5000, emulated=450), d)
    index = indexed(X, engine)
    truth.assert_are_nearest(index.nearest(k).indices, truth.squared_distances(X))
    assert_used_codes_alone(index)
    assert index.decided_from_codes < (8 * k + 16) * len(X)


@pytest.mark.emulated
def test_a_card_with_little_shared_memory_takes_two_stages(engine):
    X = cloud(300, 130)
    with emulator.capability(86):
        index = indexed(X, engine)
        truth.assert_are_nearest(index.nearest(3).indices, truth.squared_distances(X))
    assert_used_codes_alone(index)


def test_queries_far_outside_the_grid_are_exact(engine, unconditional):
    X, Y = cloud(300, 80), cloud(150, 80, seed=1) * np.repeat(np.float32([1, 3, 1e6]), 50)[:, None]
    index, queries, squared = indexed(X, engine), indexed(Y, engine), truth.squared_distances(Y, X)
    np.testing.assert_array_equal(to_host(index.nearest(3, queries).indices), truth.nearest(squared, 3, False)[1])
    limit = np.quantile(squared, 0.4)
    np.testing.assert_allclose(pairs_within(index, limit, engine, queries), np.where(squared <= limit, squared, -1))
    assert_used_codes_alone(index)


def test_a_pair_on_the_limit_passes_when_both_roundings_lengthen_it(engine, unconditional, monkeypatch):
    from gpuclust.backends.cuda import wide_index

    monkeypatch.setattr(wide_index, "fit_grid", lambda _: wide_index.Grid(engine.xp.zeros(128), 1.0))
    X = np.float32([[7.49], [10.51], [50], [-100]]) * np.ones(128, np.float32)
    index = indexed(X, engine)
    assert to_host(index.count_within(truth.squared_distances(X)[0, 1] * (1 + 1e-12))).tolist() == [1, 1, 0, 0]
    assert_used_codes_alone(index)


@pytest.mark.emulated
@pytest.mark.parametrize(("memory", "sweeps"), [(None, 0), (1_000_000, 1)])
def test_a_radius_search_is_one_pass_and_a_flood_stays_within_the_memory(engine, monkeypatch, memory, sweeps):
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: n)
    X = cloud(400, 66)
    index, squared = indexed(X, engine), truth.squared_distances(X)
    limit = np.quantile(squared, 0.6)
    with limited_to(memory), emulator.tally() as counts:
        found = pairs_within(index, limit, engine)
    np.testing.assert_allclose(found, np.where((squared <= limit) & (squared > 0), squared, -1))
    assert counts["sweep"] == sweeps  # the pairs were kept, unless there was no room
    assert index.decided_from_codes < 0.65 * len(X) ** 2 / 2
    assert (counts["filter_codes"] > 2) == bool(memory)


@pytest.mark.parametrize("has_cores", [False, True])
def test_each_component_gets_its_least_edge_from_an_infinite_bound(engine, unconditional, has_cores):
    X, asarray = cloud(500, 70), engine.arrays.asarray
    component = np.digitize(X[:, 0], [-5, 4]).astype(np.int32)
    weights = truth.reachability(truth.squared_distances(X), 4 if has_cores else 1)
    core = asarray(np.sort(truth.squared_distances(X))[:, 3].copy()) if has_cores else None
    index, rows = indexed(X, engine), np.arange(0, 500, 5, dtype=np.int32)
    found = index.nearest_foreign(asarray(rows), Components(asarray(component), core), asarray(np.full(3, np.inf)))
    crossing = np.where(component[rows, None] != component, weights[rows], np.inf)
    for own in component[rows] == np.arange(3)[:, None]:
        truth.assert_close(to_host(found[0])[own].min(), crossing[own].min())
    assert_used_codes_alone(index)


@pytest.mark.parametrize("kind", ["tight", "sparse"])
def test_rows_that_one_scale_cannot_resolve_keep_the_float16_tiles(engine, kind):
    X = truth.sample("tight", 500, 70) if kind == "tight" else np.eye(128, 2000) * np.arange(1.0, 129)[:, None]
    index = indexed(X, engine)
    truth.assert_are_nearest(index.nearest(2).indices, truth.squared_distances(X))
    assert index.decided_from_codes == 0


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rows_of_16_bits_are_searched_as_they_lie(engine, dtype):
    if dtype == "bfloat16":
        import_module("ml_dtypes")
    X = cloud(260, 75, dtype=dtype)
    assert engine.search.reads_as_is(X.dtype, 75) and not engine.search.reads_as_is(X.dtype, 20)
    index = indexed(X, engine)
    found, expected = index.nearest(3), truth.nearest(truth.squared_distances(X.astype(float)), 3)
    np.testing.assert_array_equal(to_host(found.indices), expected[1])
    truth.assert_close(found.squared, expected[0])
    assert index.points.dtype == dtype
    assert_used_codes_alone(index)


@pytest.mark.emulated
def test_float16_input_gets_no_wider_copy(engine):
    X = engine.arrays.asarray(cloud(200, 128, dtype=np.float16))
    with patch.object(engine.search, "tile_index", wraps=engine.search.tile_index) as spy:
        gpuclust.nearest_neighbors(X, 3, backend="cuda")
        gpuclust.radius_neighbors(X, 30, backend="cuda")
        gpuclust.HDBSCAN(backend="cuda").fit(X)
    assert [call.args[0].data.ptr for call in spy.call_args_list] == [X.data.ptr] * 3


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_cosine_reads_the_rows_as_they_lie_and_gives_the_bits_of_a_copy(engine, dtype):
    import_module("ml_dtypes")
    scales = 2.0 ** np.random.default_rng(0).integers(-8, 8, (120, 1))
    X = engine.arrays.asarray((cloud(120, 75) * scales).astype(dtype))
    new, copy = engine.arrays.asarray(cloud(20, 75, 1, np.float64)), engine.rows.unit_rows(X)
    assert engine.search.scales_on_reading(X.dtype, 75)
    with patch.object(engine.rows, "unit_rows", side_effect=AssertionError):
        index = NeighborIndex(X, "cosine", engine)
        found = [index.nearest(3)]
    found.append(index.nearest(3, new))
    plain = build_index(copy, engine)
    for (distances, indices), queries in zip(found, (None, engine.rows.unit_rows(new)), strict=True):
        expected = plain.nearest(3, None if queries is None else build_index(queries, engine))
        np.testing.assert_array_equal(to_host(2 * distances), to_host(expected.squared))
        np.testing.assert_array_equal(to_host(indices), to_host(expected.indices))
    np.testing.assert_array_equal(engine.search.unit_points(X)[::7].get(), to_host(copy)[::7])


def test_cosine_finds_rows_of_one_direction_equal_as_the_cpu_does(engine):
    X = np.random.default_rng(0).poisson(1, (50, 70)).astype(np.float32)
    X = np.vstack([X, 49 * X[:9], 3 * X[:9]])
    found, expected = (
        gpuclust.minimum_spanning_tree(X, metric="cosine", backend=backend) for backend in ("cuda", "cpu")
    )
    assert (found.weights == 0).sum() == 18
    np.testing.assert_array_equal(found.edges, expected.edges)
    truth.assert_close(found.weights, expected.weights)


@pytest.mark.parametrize(
    "estimator",
    [gpuclust.MSTClustering(3), gpuclust.HDBSCAN(), gpuclust.DBSCAN(0.2)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimators_take_scaled_rows(cuda, estimator):
    X = topics(90, 3, 66, spread=0.3)
    X[5], X[7] = 0, X[8]
    fits = [clone(estimator).set_params(metric="cosine", backend=name).fit(X) for name in (cuda, "cpu")]
    np.testing.assert_array_equal(fits[0].labels_, fits[1].labels_)
    np.testing.assert_array_equal(fits[0].predict(X[:9]), fits[1].predict(X[:9]))


@pytest.mark.parametrize("min_samples", [1, 3])
def test_separate_topics_take_one_whole_search_for_other_components(engine, monkeypatch, min_samples):
    from gpuclust.backends.cuda.wide_index import WideIndex

    X = topics(360, 30, 100, spread=0.7)
    monkeypatch.setattr("gpuclust.backends.cuda.wide_sweep.Sweep.is_sharp", lambda sweep: True)
    spies = {
        name: patch.object(WideIndex, name, autospec=True, side_effect=getattr(WideIndex, name))
        for name in ("nearest_foreign", "_search_anew")
    }
    with spies["nearest_foreign"] as asked, spies["_search_anew"] as searched:
        tree = gpuclust.minimum_spanning_tree(X, min_samples=min_samples, backend="cuda")
    truth.assert_is_least_forest(tree, truth.reachability(np.sqrt(truth.squared_distances(X)), min_samples))
    later_rows = [sum(len(call.args[1]) for call in spy.call_args_list[1:]) for spy in (asked, searched)]
    assert 3 * later_rows[1] < later_rows[0]


def test_floors_are_dropped_when_components_split(engine, unconditional):
    X, asarray = cloud(200, 70), engine.arrays.asarray
    index, rows, squared = indexed(X, engine), np.arange(200, dtype=np.int32), truth.squared_distances(X)
    for component in (rows // 100, rows % 2):
        found = index.nearest_foreign(asarray(rows), Components(asarray(component), None), asarray(np.full(2, np.inf)))
        truth.assert_close(found[0], np.where(component[:, None] != component, squared, np.inf).min(axis=1))


def test_float32_points_are_scaled_a_block_at_a_time(backend, monkeypatch):
    monkeypatch.setattr("gpuclust.core.space._BLOCK_VALUES", 500)
    engine, X = select_backend(backend), cloud(50, 70)
    with patch.object(engine.rows, "unit_rows", wraps=engine.rows.unit_rows) as spy:
        points = to_host(Space("cosine").transform(engine.arrays.asarray(X), engine))
    assert points.dtype == np.float32 and max(len(call.args[0]) for call in spy.call_args_list) == 8
    np.testing.assert_allclose(points, X / np.linalg.norm(X, axis=1, keepdims=True), rtol=1e-6)
