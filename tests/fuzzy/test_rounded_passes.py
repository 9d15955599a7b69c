"""Float64 rows may start in float32, and must end where they would have."""

import numpy as np
import pytest

from gpuclust.backends import CPU
from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.fuzzy.iteration import State, iterate
from gpuclust.fuzzy.points import WeightedPoints


def textbook(X, centers, m):
    for _ in range(200):
        closeness = ((X[:, None] - centers) ** 2).sum(axis=2) ** (-1 / (m - 1))
        pulls = (closeness / closeness.sum(axis=1, keepdims=True)) ** m
        centers = pulls.T @ X / pulls.sum(axis=0)[:, None]
    return centers


def groups(centers, spread):
    return np.repeat(centers, 100, axis=0) + spread * np.random.default_rng(0).normal(size=(100 * len(centers), 3))


def run(X, start, m, tolerance, max_iter=200):
    sums = WeightedPoints.of(X, np.ones(len(X)), CPU).center_sums
    return iterate(sums, State(Model(start, m)), tolerance, max_iter, "euclidean", starts_rounded=True)


@pytest.mark.parametrize("m", [1.1, 2])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (100, 1), (0, 1e-25)])
@pytest.mark.parametrize("spread", [0.01, 0.2])
def test_a_fine_tolerance_ends_at_float64_accuracy(spread, shift, scale, m):
    X, start = groups(np.eye(3), spread) + shift, np.eye(3) + 0.1 + shift
    last = run(X * scale, start * scale, m, 1e-11 * scale)
    assert last.converged
    assert abs(last.model.centers / scale - textbook(X, start, m)).max() < 1e-10


def test_the_first_pass_is_rounded():
    X, start = groups(np.eye(3), 0.2), np.eye(3) + 0.1
    exact = iterate(WeightedPoints.of(X, np.ones(300), CPU).center_sums, State(Model(start, 2)), 0, 1, "euclidean")
    assert 1e-10 < abs(run(X, start, 2, 0, 1).model.centers - exact.model.centers).max() < 1e-6


def test_centres_that_float32_cannot_tell_apart_stay_apart():
    true = np.array([[0, 0, 0], [-1, 0, 0], [1, 0, 0], [1, 1e-9, 0]])
    assert abs(run(groups(true, 1e-12), true + 1e-10, 2, 1e-4).model.centers - true).max() < 1e-10
