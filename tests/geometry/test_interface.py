import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gpuclust import minimum_spanning_tree, nearest_neighbors, radius_neighbors
from gpuclust.backends import is_on_device
from gpuclust.backends.memory import limited_to
from gpuclust.errors import InputError
from tests.geometry.truth import assert_equal, sample

ROWS = np.arange(12.0).reshape(6, 2)


def every_result(X, backend, radius=4):
    tree = minimum_spanning_tree(X, min_samples=3, backend=backend)
    graph = radius_neighbors(X, radius, backend=backend)
    lists = nearest_neighbors(X, 4, backend=backend)
    return [tree.edges, tree.weights, *lists, graph.data, graph.indices, graph.indptr]


def assert_same_bits(results, expected):
    for result, other in zip(results, expected, strict=True):
        assert_equal(result, other)


def read_only(X):
    X.flags.writeable = False
    return X


@pytest.mark.parametrize("dimension", [2, 10])
@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        read_only,
        lambda X: X.astype(np.int64),
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(">f8"),
    ],
    ids=["fortran", "strided", "read-only", "int64", "int8", "float16", "big-endian"],
)
def test_any_layout_acts_as_its_float_copy(disguise, dimension, backend):
    plain = sample("blobs", 40, dimension).round()
    X = disguise(plain.copy())
    assert_same_bits(every_result(X, backend), every_result(plain, backend))
    assert_equal(X, plain)


@pytest.mark.parametrize("dimension", [2, 10])
def test_output_lives_where_the_input_does(dimension, engine, backend):
    X = sample("blobs", 60, dimension, dtype=np.float32)
    from_host, from_backend = every_result(X, backend), every_result(engine.arrays.asarray(X), backend)
    assert all(isinstance(result, np.ndarray) for result in from_host)
    assert all(is_on_device(result) == (backend == "cuda") for result in from_backend)
    assert_same_bits(from_backend, from_host)


def test_backends_agree_on_every_tie(d, backend):
    X = sample("lattice", 120, d)
    assert_same_bits(every_result(X, backend, 2), every_result(X, "cpu", 2))


def test_tiles_and_tree_give_the_same_bits(n, use_index, backend):
    X = sample("blobs", n, 3)
    use_index("tree")
    expected = every_result(X, backend, 1)
    for tile_rows in (10, 64):
        use_index("tiles", tile_rows)
        assert_same_bits(every_result(X, backend, 1), expected)


def test_a_memory_limit_changes_no_bit(n, d, backend):
    X = sample("blobs", n, d)
    with limited_to("1MB"):
        limited = every_result(X, backend, 1 + d / 5)
    assert_same_bits(limited, every_result(X, backend, 1 + d / 5))


@pytest.mark.parametrize("dimension", [2, 24])
def test_the_thread_count_changes_no_bit(dimension):
    X = sample("blobs", 6000, dimension)
    runs = []
    for threads in (1, 4):
        with threadpool_limits(threads):
            runs.append(every_result(X, "cpu", dimension / 5))
    assert_same_bits(*runs)


@pytest.mark.parametrize(
    ("function", "name", "values"),
    [
        (nearest_neighbors, "k", [0, -1, 6, 2.0, "3", True, None]),
        (radius_neighbors, "radius", [-1, np.nan, np.inf, "1", None]),
        (minimum_spanning_tree, "radius", [-1, np.nan, "auto"]),
        (minimum_spanning_tree, "min_samples", [0, 7, 1.5, None]),
        (minimum_spanning_tree, "metric", ["manhattan", None]),
        (minimum_spanning_tree, "backend", ["gpu", None]),
    ],
)
def test_a_bad_parameter_is_named(function, name, values):
    for value in values:
        with pytest.raises(InputError, match=f"^{name} must"):
            function(ROWS, **{name: value})


@pytest.mark.parametrize(
    "X", [np.empty((0, 3)), np.empty((3, 0)), np.arange(5.0), np.ones((2, 2, 2)), [["a", "b"]], ROWS * 1j]
)
def test_what_is_no_matrix_of_numbers_is_refused(X, backend):
    with pytest.raises(InputError):
        minimum_spanning_tree(X, backend=backend)


def test_categories_dates_and_masked_cells_are_named():
    import pandas as pd

    for values, words in ((pd.Categorical(list("abcabc")), "text"), (pd.Timestamp("2020"), "a date")):
        with pytest.raises(InputError, match=f"{words} .* at row 0, column 2"):
            minimum_spanning_tree(pd.DataFrame(ROWS).assign(more=values))
    with pytest.raises(InputError, match="row 3, column 1"):
        minimum_spanning_tree(np.ma.masked_equal(ROWS, 7))
