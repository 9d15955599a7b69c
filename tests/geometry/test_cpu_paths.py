"""The CPU's shortcuts, at sizes where they switch on, and how much work they leave."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from threadpoolctl import threadpool_limits

from gpuclust import minimum_spanning_tree, nearest_neighbors
from gpuclust.backends import CPU
from gpuclust.backends.cpu import frames, pairs, projection, tile_foreign, tile_index
from gpuclust.backends.cpu.tiles import Planes, Tiles
from gpuclust.geometry.index import NeighborIndex
from gpuclust.geometry.tiles import partition, suits_tree
from tests.geometry import truth
from tests.geometry.truth import KINDS, assert_close, assert_equal, sample


def clumps(n, d, size, spread=0.01):
    random = np.random.default_rng(0)
    return random.random((n // size, d))[random.integers(0, n // size, n)] + spread * random.normal(size=(n, d))


def check_against_brute_force(X):
    assert_close(minimum_spanning_tree(X, backend="cpu").weights, linkage(X, "single")[:, 2])
    some = np.arange(0, len(X), 23)
    squared = truth.squared_distances(X[some], X)
    squared[np.arange(len(some)), some] = np.inf
    assert_equal(nearest_neighbors(X, 12, backend="cpu")[1][some], truth.nearest(squared, 12, False)[1])


@pytest.mark.parametrize("dimension", [2, 12])
@pytest.mark.parametrize("kind", KINDS)
def test_thousands_of_rows_on_threads(kind, dimension, monkeypatch):
    monkeypatch.setattr(CPU.search, "tile_rows", lambda n, d: 200)
    with threadpool_limits(3):
        check_against_brute_force(sample(kind, 2500, dimension, dtype=np.float32))


@pytest.mark.parametrize(("size", "spread"), [(14, 0.01), (70, 0.01), (30, 1e-7), (200, 1e-7)])
def test_tiles_that_hold_several_clumps(size, spread, monkeypatch):
    monkeypatch.setattr(CPU.search, "tile_rows", lambda n, d: 500)
    check_against_brute_force(clumps(2500, 12, size, spread))


@pytest.mark.parametrize("min_samples", [1, 4])
def test_floors_spare_most_pairs_of_close_clusters(min_samples, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(30, 90)).repeat(50, axis=0) + random.random((1500, 1)) * random.normal(size=(1500, 90))
    compared, compare = [], tile_foreign.ForeignSearch._compare

    def counting(search, frame, placed, columns, masked):
        compared.append(len(placed.positions) * len(columns))
        return compare(search, frame, placed, columns, masked)

    monkeypatch.setattr(CPU.search, "tile_rows", lambda n, d: 200)
    monkeypatch.setattr(tile_foreign.ForeignSearch, "_compare", counting)
    with threadpool_limits(3):
        tree = minimum_spanning_tree(X, min_samples=min_samples, backend="cpu")
    truth.assert_is_least_forest(tree, truth.reachability(np.sqrt(truth.squared_distances(X)), min_samples))
    assert 0 < sum(compared) < 0.5 * len(X) ** 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [2.0**-540, 2.0**-70, 1.0, 2.0**8])
@pytest.mark.parametrize("kind", KINDS)
def test_products_and_gaps_bound_the_measured_distances(kind, scale, dtype):
    X = sample(kind, 120, 7) * scale
    tiles = Tiles.of(X, partition(X, 30, CPU))
    rows, partners = np.meshgrid(tiles.rows, tiles.rows, indexing="ij")
    measured = pairs.measure(X, rows.ravel(), X, partners.ravel()).squared.reshape(120, 120)
    planes, every = Planes.between(tiles, tiles), np.arange(len(tiles.centres))
    for tile in every:
        frame, exact = frames.TileFrame(tiles, tile, dtype), measured[:, tiles.span(tile)]
        placed = frame.place(tiles, every)
        lower = placed.terms.T @ frame.own_terms
        assert (lower <= exact).all() and (exact <= frame.upper_bounds(lower, frame.own_terms[-1])).all()
        assert frame.in_reach(placed, tiles, every, planes, exact.min(axis=1)).all()
        assert (np.repeat(planes.gaps[tile], tiles.sizes) <= np.sqrt(exact.min(axis=1))).all()


@pytest.mark.parametrize("dimension", [2, 16])
@pytest.mark.parametrize(
    ("kind", "scale"), [("blobs", 1), ("tight", 1), ("outlier", 1), ("shifted", 1), ("blobs", 1e-25)]
)
def test_few_pairs_are_measured(kind, scale, dimension, monkeypatch):
    X = np.vstack([sample(kind, 8000, dimension) * scale, np.ones(dimension)])
    measured, squared_lengths = [], pairs.squared_lengths
    monkeypatch.setattr(pairs, "squared_lengths", lambda rows: measured.append(len(rows)) or squared_lengths(rows))
    minimum_spanning_tree(X, backend="cpu")
    assert 0 < sum(measured) < 40 * len(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("kind", "noise"), [*((kind, 0) for kind in KINDS), ("blobs", 0.5)])
def test_a_projection_changes_no_result(kind, noise, dtype, monkeypatch):
    """Without noise the projection keeps all of each distance, so only its error bound keeps the ties."""
    random = np.random.default_rng(0)
    X = sample(kind, 700, 4) @ np.linalg.qr(random.normal(size=(48, 4)))[0].T + noise * random.normal(size=(700, 48))
    X, new = np.split(X.astype(dtype), [400])
    monkeypatch.setattr(CPU.search, "tile_rows", lambda n, d: 25)

    def search():
        index, tree = NeighborIndex(X, "euclidean", CPU), minimum_spanning_tree(X, min_samples=3, backend="cpu")
        radius = np.median(index.nearest(30)[0])
        trees = *vars(tree).values(), *vars(minimum_spanning_tree(X, backend="cpu")).values()
        return [*trees, *index.nearest(30), *index.nearest(9, new), *index.within(radius, new)]

    expected = search()
    centre, axes = X[0].astype(float), np.linalg.svd(X - X[0].astype(float))[2][:4].T
    monkeypatch.setattr(tile_index, "may_pay", lambda *_: True)
    monkeypatch.setattr(tile_index, "_SEED_ROWS", (1, 1))
    monkeypatch.setattr(tile_index, "choose_projection", lambda *_: projection.Projection(centre, axes))
    for found, wanted in zip(search(), expected, strict=True):
        assert_equal(found, wanted)


@pytest.mark.parametrize(("decay", "is_chosen"), [(0.9, True), (1, False)])
def test_a_projection_is_chosen_where_the_spectrum_falls(decay, is_chosen):
    X = np.random.default_rng(0).normal(size=(3000, 96)) * decay ** np.arange(96)
    tiles, limits = Tiles.of(X, partition(X, 3000, CPU)), nearest_neighbors(X, 5)[0][:, -1] ** 2
    assert bool(projection.choose_projection(tiles, tiles, np.ones((1, 1), bool), limits)) == is_chosen


def test_lists_for_a_tree_are_complete_as_far_as_they_reach(monkeypatch):
    monkeypatch.setattr(tile_index, "may_pay", lambda *_: True)
    X = sample("uniform", 1500, 30)
    lists = CPU.search.lists_for_tree(CPU.search.tile_index(X, partition(X, 50, CPU)), 8)
    squared, indices = truth.nearest(truth.squared_distances(X), 8)
    is_cut = lists.indices == np.arange(len(X))[:, None]
    assert is_cut.mean() > 0.5
    assert_equal(lists.indices[~is_cut], indices[~is_cut])
    assert (lists.squared[is_cut] <= squared[is_cut] * (1 + 1e-12)).all()


def test_rows_that_fill_few_of_their_dimensions_get_a_tree():
    X = np.random.default_rng(0).random((40_000, 8))
    assert not suits_tree(X, CPU)
    assert suits_tree(X * [1, 1, 1, *[0.01] * 5], CPU)


def test_rows_that_2_means_would_peel_one_by_one_make_few_tiles():
    assert len(partition(np.eye(600), 100, CPU).starts) < 20


def test_a_long_row_has_the_same_bits_from_either_end():
    distances, indices = nearest_neighbors(sample("uniform", 12, 20_011), 11, backend="cpu")
    table = np.zeros((12, 12))
    np.put_along_axis(table, indices, distances, axis=1)
    assert_equal(table, table.T)


def test_searches_may_run_side_by_side():
    X = sample("blobs", 1500, 9)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: minimum_spanning_tree(X, backend="cpu").edges, range(3))
    for edges in others:
        assert_equal(edges, first)
