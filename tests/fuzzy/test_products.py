"""The iteration on tensor cores, against the textbook in float64."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.backends import select_backend
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.fuzzy import Model


def problem(n, d, k, spread):
    random = np.random.default_rng(n + d + k)
    centers = (5 + random.standard_normal((k, d))).astype(np.float32).astype(float)
    rows = centers[np.arange(n) % k] + spread * random.standard_normal((n, d))
    return rows.astype(np.float32), centers, random.uniform(0.1, 1, n).astype(np.float32)


def stream_of(cuda, rows):
    return select_backend(cuda).streams.open_stream(rows, np.float32, lambda _, batch: batch)


def product_sums(cuda, rows, model, weights=None):
    from gpuclust.backends.cuda import fuzzy_products

    weights = None if weights is None else select_backend(cuda).arrays.asarray(weights)
    return fuzzy_products.center_sums(stream_of(cuda, rows), weights, model)


def assert_textbook(sums, rows, model, weights=1):
    squared = cdist(model.centers, rows, "sqeuclidean")
    shares = (squared.min(axis=0) / squared) ** (1 / (model.m - 1)) if model.m > 1 else squared == squared.min(axis=0)
    pulls = (shares / shares.sum(axis=0)) ** model.m * weights
    np.testing.assert_allclose(sums[:, -1], pulls.sum(axis=1), rtol=2e-5)
    np.testing.assert_allclose(
        sums[:, :-1] / sums[:, -1:], pulls @ rows / pulls.sum(axis=1)[:, None], rtol=0, atol=1e-5
    )


@pytest.mark.parametrize(("m", "spread"), [(1.04, 2), (2, 1), (1.3, 1e-3), (1, 0.5)])
def test_float32_accuracy(cuda, size, m, spread):
    rows, centers, weights = problem(
        size(20_000, emulated=270), size(384, emulated=70), size(1000, emulated=130), spread
    )
    assert_textbook(product_sums(cuda, rows, Model(centers, m), weights), rows, Model(centers, m), weights)


def test_a_memory_limit_changes_no_bit(cuda, size):
    rows, centers, weights = problem(size(200_000, emulated=1100), 64, 128, 1)
    free = product_sums(cuda, rows, Model(centers, 1.2), weights)
    with limited_to(size("30MB", emulated="1.4MB")):
        np.testing.assert_array_equal(product_sums(cuda, rows, Model(centers, 1.2), weights), free)
    assert_textbook(free, rows, Model(centers, 1.2), weights)


def test_a_row_beyond_float16(cuda):
    rows, centers, _ = problem(140, 64, 128, 1)
    rows[-1] = 1e6
    assert_textbook(product_sums(cuda, rows, Model(centers, 1.2, reach=1e4)), rows[:-1], Model(centers, 1.2))
    assert product_sums(cuda, rows, Model(centers, 1.2)) is None


def test_pulls_too_small_for_float16_go_to_the_fused_kernel(cuda):
    rows, centers, _ = problem(130, 64, 128, 1)
    assert product_sums(cuda, rows, Model(centers, 6)) is None
    sums = select_backend(cuda).fuzzy.center_sums(stream_of(cuda, rows), None, Model(centers, 6))
    assert_textbook(sums, rows, Model(centers, 6))


def test_a_default_call_uses_the_products(cuda):
    rows, centers, _ = problem(130, 64, 128, 1)
    sums = select_backend(cuda).fuzzy.center_sums(stream_of(cuda, rows), None, Model(centers, 1.2))
    np.testing.assert_array_equal(sums, product_sums(cuda, rows, Model(centers, 1.2)))
