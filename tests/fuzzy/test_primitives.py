"""The kernels and their twins against the textbook formulas."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import entr

from gpuclust.backends import select_backend, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.fuzzy import Model
from tests import emulator
from tests.fuzzy import reference

# (rows, columns, centres): narrow and wide, aligned and not, one warp, several, and several blocks of centres.
SHAPES = [(1, 1, 1), (70, 2, 3), (200, 32, 16), (150, 7, 20), (130, 36, 9), (70, 131, 30), (90, 264, 5), (66, 3, 300)]


def problem(n, d, k, dtype):
    random = np.random.default_rng(n + d + k)
    centers = random.standard_normal((k, d)).astype(dtype).astype(float)
    X = centers[random.integers(k, size=n)] + 0.5 * random.standard_normal((n, d))
    return X.astype(dtype), centers, random.random(n).astype(dtype)


def run(backend, X, model, weights=None):
    """(sums, labels, squared, top membership, memberships, measures), on the host."""
    engine = select_backend(backend)
    rows = engine.streams.open_stream(X, X.dtype.type, lambda first, batch: batch)
    weights = None if weights is None else engine.arrays.asarray(weights)
    parts = [
        [to_host(array) for array in (p.labels, p.squared, p.membership, p.memberships, p.measures.T)]
        for p in engine.fuzzy.assign(rows, weights, model, keep_memberships=True)
    ]
    *per_row, measures = map(np.concatenate, zip(*parts, strict=True))
    return engine.fuzzy.center_sums(rows, weights, model), *per_row, np.ascontiguousarray(measures).sum(axis=0)


def check(backend, X, centers, m, weights, tolerance):
    sums, labels, squared, top, memberships, measures = run(backend, X, Model(centers, m), weights)
    X = X.toarray() if sparse.issparse(X) else X
    u, distances = reference.memberships(X, centers, m), reference.squared_distances(X, centers)
    w = np.ones(len(X)) if weights is None else weights.astype(float)
    close = {"rtol": tolerance, "atol": tolerance}
    np.testing.assert_allclose(sums, (u.T**m * w) @ np.column_stack([X, np.ones(len(X))]), **close)
    np.testing.assert_allclose(memberships, u, **close)
    np.testing.assert_allclose(top, u.max(axis=1), **close)
    np.testing.assert_allclose(squared, distances.min(axis=1), **close)
    np.testing.assert_allclose(distances[np.arange(len(X)), labels], distances.min(axis=1), **close)
    expected = [w @ per_pair.sum(axis=1) for per_pair in (u**m * distances, u**2, entr(u))]
    np.testing.assert_allclose(measures, [*expected, 0], **close)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-4), (np.float64, 1e-9)])
def test_passes_match_the_formulas(backend, shape, dtype, tolerance):
    X, centers, weights = problem(*shape, dtype)
    check(backend, X, centers, 2.0, None, tolerance)
    check(backend, X, centers, 1.3, weights, tolerance)


@pytest.mark.parametrize("m", [1, 1.02, 3.5, 20.0])
def test_any_fuzzifier(backend, m):
    X, centers, weights = problem(100, 5, 19, np.float64)
    check(backend, X, centers, m, weights, 1e-9)


def test_many_slabs_and_blocks(backend, size):
    X, centers, weights = problem(size(60_000, emulated=27_000), 4, 3, np.float32)
    sums = run(backend, X, Model(centers, 2.0), weights)[0]
    pulls = (1 / reference.squared_distances(X, centers)).T
    pulls = (pulls / pulls.sum(axis=0)) ** 2 * weights
    np.testing.assert_allclose(sums, pulls @ np.column_stack([X, np.ones(len(X))]), rtol=1e-5, atol=1e-2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [1.0001, 2.0, 10.0])
def test_rows_on_centres(backend, dtype, m):
    centers = np.array([[0.125, 0.25], [0.5, 0.75], [0.5, 0.75], [0.375, 0.0]])
    memberships = run(backend, centers.astype(dtype), Model(centers, m))[4]
    expected = [[1, 0, 0, 0], [0, 0.5, 0.5, 0], [0, 0.5, 0.5, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(memberships, expected, atol=1e-20, rtol=0)


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 1e3), (np.float64, 1e9)])
def test_close_centres_far_from_the_others(backend, dtype, far):
    centers = np.array([[far, far], [far + 1, far], [0, 0], [0, 1], [1, 1]])
    X = (np.repeat(centers, 20, axis=0) + 0.3 * np.random.default_rng(0).standard_normal((100, 2))).astype(dtype)
    np.testing.assert_allclose(
        run(backend, X, Model(centers, 1.5))[4], reference.memberships(X, centers, 1.5), atol=1e-5
    )


def test_rows_out_of_reach_pull_nothing(backend):
    X, centers, _ = problem(100, 3, 4, np.float32)
    sums, *_, measures = run(backend, np.vstack([X, np.full((2, 3), 1e12, np.float32)]), Model(centers, 1.7, 1e4))
    plain_sums, *_, plain_measures = run(backend, X, Model(centers, 1.7))
    np.testing.assert_allclose(sums, plain_sums, rtol=1e-5)
    assert measures[0] == pytest.approx(plain_measures[0], rel=1e-5)
    assert measures[3] == 2


def test_sparse_rows(backend):
    X, centers, weights = problem(120, 12, 5, np.float64)
    check(backend, sparse.csr_array(X * (abs(X) > 1)), centers, 1.5, weights, 1e-9)


@pytest.mark.parametrize(("d", "k"), [(8, 5), (6, 250)])
def test_the_memory_limit_changes_no_bit(backend, d, k, size):
    X, centers, weights = problem(size(400_000, emulated=12_000) * 5 // k, d, k, np.float32)
    free = run(backend, X, Model(centers, 1.6), weights)
    with limited_to(max(X.nbytes * 4 // 5, 150_000)):
        limited = run(backend, X, Model(centers, 1.6), weights)
    for a, b in zip(free, limited, strict=True):
        np.testing.assert_array_equal(a, b)


def test_device_rows_off_the_16_byte_grid(cuda):
    X, centers, _ = problem(130, 40, 6, np.float32)
    shifted = select_backend(cuda).arrays.asarray(np.append(np.float32(0), X))[1:].reshape(X.shape)
    np.testing.assert_array_equal(run(cuda, shifted, Model(centers, 2.0))[0], run(cuda, X, Model(centers, 2.0))[0])


@pytest.mark.emulated
@pytest.mark.parametrize("capability", [75, 86])
def test_a_card_with_little_shared_memory(capability):
    X, centers, weights = problem(70, 33, 150, np.float32)
    with emulator.capability(capability):
        check("cuda", X, centers, 1.5, weights, 3e-4)
