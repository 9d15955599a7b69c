"""The paths that only the CUDA searches have: symmetry, the float32 product, pruning, and hard Morton orders."""

from dataclasses import replace

import numpy as np
import pytest

import gpuclust
from gpuclust.backends import select_backend, to_host
from gpuclust.backends.protocol.search import Components
from gpuclust.geometry.tiles import build_index
from tests import emulator
from tests.geometry import truth


@pytest.fixture
def engine(cuda, monkeypatch):
    """The CUDA backend, set to arrange even few rows."""
    monkeypatch.setattr("gpuclust.backends.cuda.direct_index._MOST_WORK", 0)
    return select_backend(cuda)


@pytest.fixture
def tile_index(engine, monkeypatch):
    """The launcher's module, set to use small tiles in any dimension."""
    from gpuclust.backends.cuda import tile_index

    monkeypatch.setattr(engine.search, "prefers_tree", lambda n, d: False)
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: 64)
    return tile_index


def pretend(monkeypatch, module, **facts):
    device = replace(module.current_device(), **facts)
    monkeypatch.setattr(module, "current_device", lambda: device)


def assert_exact(X, k=4):
    squared = truth.squared_distances(X)
    truth.assert_are_nearest(gpuclust.nearest_neighbors(X, k, backend="cuda")[1], squared)
    truth.assert_is_least_forest(gpuclust.minimum_spanning_tree(X, backend="cuda"), np.sqrt(squared))
    radius = truth.radius_between_distances(np.sqrt(squared), 0.05)
    truth.assert_is_radius_graph(gpuclust.radius_neighbors(X, radius, backend="cuda"), np.sqrt(squared), radius)


@pytest.mark.parametrize("kind", truth.KINDS)
@pytest.mark.parametrize(("d", "dtype"), [(5, np.float32), (40, np.float64)])
def test_a_sweep_that_serves_both_sides_is_exact(tile_index, monkeypatch, size, kind, d, dtype):
    monkeypatch.setattr(tile_index, "_FEWEST_TILES_FOR_SYMMETRY", 2)
    X = truth.sample(kind, size(3000, emulated=300), d, dtype=dtype)
    truth.assert_are_nearest(gpuclust.nearest_neighbors(X, 6, backend="cuda")[1], truth.squared_distances(X))


@pytest.mark.parametrize("kind", ["blobs", "heavy", "tight"])
@pytest.mark.parametrize("d", [7, 70])
def test_the_float32_product_of_older_cards_is_exact(tile_index, monkeypatch, kind, d):
    monkeypatch.setattr(tile_index, "_FEWEST_TILES_FOR_SYMMETRY", 2)
    pretend(monkeypatch, tile_index, capability=75, shared_bytes=64 * 1024)  # 70 dimensions then overflow
    assert_exact(truth.sample(kind, 150, d, dtype=np.float32))


def test_more_tiles_than_one_worklist_holds(tile_index, engine, monkeypatch):
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: 1)
    monkeypatch.setattr(tile_index, "_FEWEST_TILES_FOR_SYMMETRY", 10**6)
    X = truth.sample("uniform", 270, 2)
    truth.assert_are_nearest(gpuclust.nearest_neighbors(X, 1, backend="cuda")[1], truth.squared_distances(X))


def work_of(search, X, engine):
    """(share of all pairs that were filtered, float64 checks for each row)."""
    index = build_index(engine.arrays.asarray(X), engine).tiles
    search(index)
    filtered, decided = to_host(index.work)
    return filtered / len(X) ** 2, decided / len(X)


@pytest.mark.parametrize(("spread", "dtype"), [(1.0, np.float32), (1e-7, np.float64)])
def test_other_clusters_are_pruned_and_few_pairs_are_checked_again(tile_index, engine, monkeypatch, spread, dtype):
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: 512)
    random = np.random.default_rng(0)
    X = (np.repeat(random.uniform(-10, 10, (10, 32)), 512, axis=0) + spread * random.normal(size=(5120, 32))).astype(
        dtype
    )
    filtered, decided = work_of(lambda index: index.nearest(5), X, engine)
    assert filtered < 0.12  # a tenth of the pairs lie within a cluster
    assert decided < 100  # the first chunk's 64, then about 5 ln(512 / 64), of 511


def test_sorted_rows_do_not_each_enter_the_lists(tile_index, engine, monkeypatch):
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: 1024)
    _, decided = work_of(lambda index: index.nearest(2), np.outer(np.arange(1024.0), np.ones(9)), engine)
    assert decided < 150  # in the given order, 512


def test_a_far_outlier_does_not_blunt_the_filter_of_its_tile(engine):
    X = truth.sample("outlier", 1024, 16, dtype=np.float32)
    X[3] = 1e6
    assert work_of(lambda index: index.nearest(2), X, engine)[1] < 150  # in one tile with the others, 1,024
    truth.assert_are_nearest(gpuclust.nearest_neighbors(X, 2, backend="cuda")[1], truth.squared_distances(X))


@pytest.mark.parametrize("min_samples", [1, 3])
def test_tiles_of_several_clusters_are_laid_out_again_by_component(tile_index, monkeypatch, min_samples):
    random, layouts, subdivide = np.random.default_rng(0), [], tile_index.TileIndex._regrouped
    X = np.tile(random.uniform(-10, 10, (15, 12)), (20, 1)) + 0.3 * random.normal(size=(300, 12))
    monkeypatch.setattr(tile_index, "_PAIRS_WORTH_A_NEW_LAYOUT", 0)
    monkeypatch.setattr(
        tile_index.TileIndex, "_regrouped", lambda *given: layouts.append(subdivide(*given)) or layouts[-1]
    )
    tree = gpuclust.minimum_spanning_tree(X, min_samples=min_samples, backend="cuda")
    truth.assert_is_least_forest(tree, truth.reachability(np.sqrt(truth.squared_distances(X)), min_samples))
    assert len(layouts) == 1
    assert layouts[0].work[0] > 0


def test_a_radius_sweep_visits_each_pair_of_tiles_once(tile_index, engine, monkeypatch):
    monkeypatch.setattr(engine.search, "tile_rows", lambda n, d: 512)
    X = truth.sample("uniform", 3000, 32, dtype=np.float32)
    filtered, decided = work_of(lambda index: index.count_within(2.5), X, engine)
    wanted = (truth.squared_distances(X) <= 2.5).sum() / len(X)
    assert filtered < 0.8  # half, the diagonal, and padding; a sweep without symmetry takes over 1
    assert decided < wanted


def test_a_tree_resolves_clusters_within_clusters(engine):
    random = np.random.default_rng(0)
    X = np.vstack([scale * (1 + random.random((60, 3))) for scale in (1e12, 1.0, 1e-12, 1e-24)])
    assert_exact(X)


def test_a_tree_too_tall_to_walk_is_balanced(engine):
    X = np.stack([2.0 ** -np.arange(150), np.zeros(150)], axis=1)
    assert_exact(X, k=40)


@pytest.mark.parametrize("d", [2, 12])
def test_denormal_float32_values_keep_their_distances(engine, d):
    X = (np.random.default_rng(0).integers(0, 1000, (50, d)) * 2.0**-149).astype(np.float32)
    X[0] = 1
    distances, _ = gpuclust.nearest_neighbors(X, 3, backend="cuda")
    truth.assert_close(distances, np.sqrt(truth.nearest(truth.squared_distances(X), 3)[0]))


@pytest.mark.parametrize("kind", truth.KINDS)
@pytest.mark.parametrize(("d", "k"), [(9, 24), (70, 3)])
def test_few_rows_are_searched_without_tiles(cuda, size, kind, d, k):
    engine = select_backend(cuda)
    X, Y = (truth.sample(kind, n, d, seed=n, dtype=np.float32) for n in (size(5003, emulated=270), 35))
    index, queries = (build_index(engine.arrays.asarray(rows), engine) for rows in (X, Y))
    found = index.nearest(k), index.nearest(k, queries)
    assert "tiles" not in vars(index) | vars(queries)
    truth.assert_are_nearest(found[0].indices, truth.squared_distances(X))
    truth.assert_close(found[1].squared, truth.nearest(truth.squared_distances(Y, X), k, False)[0])
    np.testing.assert_array_equal(to_host(found[0].squared), to_host(index.tiles.nearest(k).squared))


@pytest.mark.emulated
def test_a_small_search_takes_few_launches_and_waits():
    X = truth.sample("uniform", 200, 32, dtype=np.float32)
    with emulator.tally() as counts:
        gpuclust.nearest_neighbors(X, 15, backend="cuda")
    assert counts["launches"] <= 4, counts


@pytest.mark.parametrize(
    ("kind", "d", "k"), [("uniform", 5, 105), ("lattice", 2, 48), ("heavy", 8, 60), ("copies", 3, 299)]
)
def test_long_lists_in_few_dimensions_are_exact(engine, size, kind, d, k):
    X = truth.sample(kind, size(5000, emulated=300), d, dtype=np.float32 if d == 5 else np.float64)
    index = build_index(engine.arrays.asarray(X), engine)
    truth.assert_are_nearest(index.nearest(k).indices, truth.squared_distances(X))
    found = index.nearest(k, build_index(engine.arrays.asarray(X[:9] * 2), engine))
    truth.assert_close(found.squared, truth.nearest(truth.squared_distances(X[:9] * 2, X), k, False)[0])


def test_small_clusters_cut_by_the_splits_get_one_tile_each(tile_index, engine, monkeypatch):
    from tests.backends.trials import even_tiling

    random = np.random.default_rng(0)
    component = (40 * random.random(600) ** 1.3).astype(np.int32)
    X = random.uniform(-10, 10, (40, 32))[component] + random.normal(size=(600, 32))
    monkeypatch.setattr(tile_index, "_PAIRS_WORTH_A_NEW_LAYOUT", 0)
    index = tile_index.TileIndex(engine.arrays.asarray(X), even_tiling(600, 8))
    assert index._laid_out_by(Components(engine.arrays.asarray(component), None), 600, 40)._count == 40


@pytest.mark.parametrize("d", [3, 20])
def test_a_radius_search_for_new_rows_is_exact(engine, d):
    X, Y = (truth.sample("uniform", n, d, seed=n) for n in (150, 30))
    distances = np.sqrt(truth.squared_distances(Y, X))
    radius = float(np.median(distances))
    found = gpuclust.NearestNeighbors(radius=radius, backend="cuda").fit(X).radius_neighbors_graph(Y, mode="distance")
    np.testing.assert_allclose(found.toarray(), np.where(distances <= radius, distances, 0))


@pytest.mark.emulated
@pytest.mark.parametrize(("room", "sweeps"), [(4000, 1), (100, 2)])
@pytest.mark.parametrize("has_queries", [False, True])
def test_a_radius_search_sweeps_once_if_its_pairs_fit(tile_index, engine, monkeypatch, room, sweeps, has_queries):
    X = truth.sample("uniform", 130, 20, dtype=np.float32)
    Y = X[:50] + 0.1 if has_queries else None
    model = gpuclust.NearestNeighbors(radius=1.5, backend="cuda").fit(X)
    monkeypatch.setattr(tile_index, "_RECORDS_PER_ROW", 0)
    monkeypatch.setattr(tile_index, "_LEAST_RECORDS", room)
    with emulator.tally() as counts:
        found = model.radius_neighbors_graph(Y, mode="distance")
    distances = np.sqrt(truth.squared_distances(X if Y is None else Y, X))
    np.testing.assert_allclose(found.toarray(), np.where(distances <= 1.5, distances, 0))
    assert counts["sweep"] == sweeps
