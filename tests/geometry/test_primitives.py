"""Each primitive against its contract in `backends/protocol`."""

import numpy as np
import pytest

from gpuclust.backends import to_host
from gpuclust.backends.protocol.boruvka import Edges
from gpuclust.backends.protocol.search import Components, Neighbors
from gpuclust.geometry.tiles import build_index, partition
from tests.geometry import truth
from tests.geometry.truth import KINDS, assert_close, assert_equal, sample

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
some_dimensions = pytest.mark.parametrize("dimension", [1, 3, 40])


@pytest.fixture
def put(engine):
    return lambda array: None if array is None else engine.arrays.asarray(array)


@both_types
def test_all_finite(dtype, engine, put):
    X = np.full((300, 3), np.finfo(dtype).max, dtype)
    assert engine.rows.all_finite(put(X))
    for value in (np.nan, np.inf, -np.inf):
        X[-1, -1] = value
        assert not engine.rows.all_finite(put(X))


@both_types
@some_dimensions
def test_magnitudes_and_unit_rows(dimension, dtype, engine, put):
    X = sample("blobs", 70, dimension, dtype=dtype)
    expected = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    X[0] *= dtype(2.0 ** (np.finfo(dtype).maxexp - 6))
    X[1] *= dtype(2.0 ** (np.finfo(dtype).minexp + 20))
    X[2] = expected[2] = 0
    sizes, units = engine.rows.magnitudes(put(X)), engine.rows.unit_rows(put(X))
    assert sizes.dtype == units.dtype == np.float64
    assert_equal(sizes, np.abs(X).max(axis=1))
    assert_close(units, expected)


@both_types
@some_dimensions
@pytest.mark.parametrize("kind", ["copies", "lattice", "uniform"])
def test_first_copies(kind, dimension, dtype, engine, put):
    X = sample(kind, 300, dimension, dtype=dtype)
    X[5], X[9], X[11] = -0.0, 0.0, X[0]
    X[11, -1] = np.nextafter(X[0, -1], dtype(np.inf))
    firsts = engine.rows.first_copies(put(X))
    assert firsts.dtype == np.int32
    assert_equal(firsts, (X[:, None] == X).all(axis=2).argmax(axis=1))


@both_types
@pytest.mark.parametrize("dimension", [2, 40])
def test_split_sides_parts_two_blobs_in_open_parts_only(dimension, dtype, engine, put):
    random = np.random.default_rng(0)
    is_far = random.random(500) < 0.4
    X = (random.normal(size=(500, dimension)) + 50 * is_far[:, None] + 1e4).astype(dtype)
    order, starts = random.permutation(500).astype(np.int32), np.int32([0, 300, 400, 500])
    sides = to_host(engine.rows.split_sides(put(X), put(order), put(starts), put(np.array([True, False, True]))))
    assert sides.dtype == bool and not sides[300:400].any()
    for part in (slice(0, 300), slice(400, 500)):
        assert len(set(sides[part] ^ is_far[order[part]])) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_partition_holds_each_row_once_in_small_tiles(kind, engine, put):
    tiles = partition(put(sample(kind, 300, 7)), 32, engine)
    sizes = np.diff(to_host(tiles.starts))
    assert_equal(np.sort(to_host(tiles.order)), np.arange(300))
    assert sizes.sum() == 300 and sizes.min() >= 1 and sizes.max() <= 32


def test_a_pair_has_the_same_bits_from_either_end_and_in_every_search(d, engine, put):
    X = put(sample("blobs", 60, d))
    index = build_index(X, engine)
    lists = index.nearest(60, build_index(X, engine))
    table = np.empty((60, 60))
    np.put_along_axis(table, to_host(lists.indices), to_host(lists.squared), axis=1)
    assert_equal(table, table.T)
    assert_equal(index.nearest(5).squared, truth.nearest(table, 5)[0])
    limit = float(np.sort(table, axis=None)[700])
    inside = (table <= limit) & ~np.eye(60, dtype=bool)
    counts = index.count_within(limit)
    assert counts.dtype == np.int64
    assert_equal(counts, inside.sum(axis=1))
    squared, columns = index.fill_within(limit, put(np.append(0, inside.sum(axis=1).cumsum())))
    assert (squared.dtype, columns.dtype) == (np.float64, np.int32)
    assert_equal(squared, table[inside])
    assert_equal(columns, np.nonzero(inside)[1])


def test_an_index_searches_copies_too(d, engine, put):
    X = sample("copies", 120, d)
    assert_equal(build_index(put(X), engine).nearest(3).indices, truth.nearest(truth.squared_distances(X), 3)[1])


def components_of(X, sites, scattered, seed):
    if scattered:
        return np.random.default_rng(seed).integers(0, len(sites), len(X)).astype(np.int32)
    return truth.squared_distances(X, sites).argmin(axis=1).astype(np.int32)


@pytest.mark.parametrize(
    ("kind", "count", "scattered", "with_cores"),
    [
        ("blobs", 5, False, False),
        ("blobs", 4, False, True),
        ("uniform", 30, True, False),
        ("lattice", 2, False, False),
        ("lattice", 9, False, True),
        ("lattice", 6, True, True),
        ("uniform", 1, False, False),
    ],
)
def test_nearest_foreign(kind, count, scattered, with_cores, n, d, engine, put):
    random = np.random.default_rng(1)
    X = sample(kind, n, d)
    weights, component, core = truth.squared_distances(X), components_of(X, X[:count], scattered, 0), None
    if with_cores:
        core = random.choice(np.quantile(weights, [0.01, 0.1, 0.3]).round(3), len(X))
        weights = np.maximum(weights, np.maximum.outer(core, core))
    weights[component[:, None] == component] = np.inf
    rows = np.flatnonzero(random.random(len(X)) < 0.8).astype(np.int32)
    weights, owner = weights[rows], component[rows]
    least = np.array([weights[owner == c].min(initial=np.inf) for c in range(count)])
    on_the_edge = 1.0 if kind == "lattice" else 1 + 1e-12
    bound = least * np.resize([np.inf, on_the_edge, 1.5, 0.5], count).clip(max=1e30)
    bound[0] = np.inf

    index = build_index(put(X), engine)
    given = put(bound.copy())
    found = index.nearest_foreign(put(rows), Components(put(component), put(core)), given)
    weight, partner = map(to_host, found)

    assert (weight.dtype, partner.dtype) == (np.float64, np.int32)
    assert_equal(given, bound)
    assert_close(weight, np.where(partner >= 0, weights[np.arange(len(rows)), partner], np.inf))
    assert np.isfinite(weight[partner >= 0]).all()
    must_find = (weights.min(axis=1) == least[owner]) & ((least <= bound) & np.isfinite(least))[owner]
    assert must_find.any() == (count > 1)
    assert_equal(partner[must_find], weights.argmin(axis=1)[must_find])


@pytest.mark.parametrize("k", [1, 6, 40])
@pytest.mark.parametrize("with_cores", [False, True])
def test_lightest_listed(with_cores, k, engine, put):
    random = np.random.default_rng(0)
    X = sample("lattice", 200, 2)
    squared, indices = truth.nearest(truth.squared_distances(X), k)
    component = (X[:, 0] // 10).astype(np.int32)
    core = random.integers(0, 12, 200).astype(float) * with_cores
    rows = np.arange(1, 200, 2, dtype=np.int32)
    lists = Neighbors(put(np.ascontiguousarray(squared)), put(indices.astype(np.int32)))
    membership = Components(put(component), put(core) if with_cores else None)
    edges = engine.boruvka.lightest_listed(lists, membership, put(rows))
    expected = [
        min(
            (
                (max(distance, core[i], core[j]), j)
                for distance, j in zip(squared[i], indices[i], strict=True)
                if component[i] != component[j]
            ),
            default=(np.inf, -1),
        )
        for i in rows
    ]
    assert edges.partner.dtype == np.int32
    assert_equal(edges.row, rows)
    assert list(zip(edges.weight.tolist(), edges.partner.tolist(), strict=True)) == expected


@pytest.mark.parametrize("size", [0, 1, 700])
def test_best_edges(size, engine, put):
    random = np.random.default_rng(0)
    component = random.integers(0, 40, 300).astype(np.int32)
    row, partner = random.integers(0, 300, (2, size)).astype(np.int32)
    weight = random.integers(0, 4, size).astype(float)
    is_empty = (component[row] == component[partner]) | (component[row] == 7)
    weight[is_empty], partner[is_empty] = np.inf, -1
    best = engine.boruvka.best_edges(Edges(put(row), put(partner), put(weight)), put(component), 42)
    for c, found in enumerate(zip(best.weight.tolist(), best.row.tolist(), best.partner.tolist(), strict=True)):
        slots = np.flatnonzero((component[row] == c) & ~is_empty)
        if slots.size:
            slot = min(slots, key=lambda s: (weight[s], *sorted([row[s], partner[s]])))
            assert found == (weight[slot], row[slot], partner[slot])
        else:
            assert (found[0], found[2]) == (np.inf, -1) and 0 <= found[1] < 300


@pytest.mark.parametrize("longest_step", [1, 5, 500])
def test_merge(longest_step, engine, put):
    random = np.random.default_rng(0)
    parent = np.maximum(np.arange(600) - random.integers(1, longest_step + 1, 600), 0)
    parent[[100, 550]] = [100, 550]
    roots = parent.copy()
    for c in range(600):
        roots[c] = roots[parent[c]]
    names = random.permutation(600).astype(np.int32)
    target = np.empty(600, np.int32)
    target[names] = names[parent]
    assert_equal(to_host(engine.boruvka.merge(put(target)))[names], names[roots])
