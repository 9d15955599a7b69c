"""The steps that run on the host."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from gpuclust.ants.carry import carry_down_to, carry_heaps
from gpuclust.ants.classic import collect
from gpuclust.ants.measures import adjusted_rand, effective_dimensions, modularity, silhouette
from gpuclust.ants.memory import draw_landmarks
from gpuclust.backends import CPU
from gpuclust.backends.protocol.ants import MAX_LANDMARKS, POINT_RADIUS
from gpuclust.selection.quantise import choose_frame

TWO_PAIRS = np.array([[10, 1, 8, 0], [1, 10, 0, 8], [8, 0, 10, 1], [0, 8, 1, 10]])


@pytest.mark.parametrize(("resolution", "numbers"), [(2, [0, 1, 2, 3]), (1, [0, 1, 0, 1]), (0.1, [0, 0, 0, 0])])
def test_heaps_merge_while_their_adjacency_beats_chance(resolution, numbers):
    # Chance puts 4.75 in each entry, so the pairs have 1.68 times that, and then 0.105 times between them.
    assert carry_heaps(TWO_PAIRS, resolution).tolist() == numbers


@pytest.mark.parametrize("seed", range(5))
def test_no_gain_is_left_after_carrying(seed):
    random = np.random.default_rng(seed)
    adjacency = random.integers(50, size=(40, 40)) * (random.random((40, 40)) < 0.2) + np.diag(np.full(40, 30))
    numbers = carry_heaps(adjacency, 1.5)
    merged = np.eye(numbers.max() + 1)[numbers].T @ adjacency @ np.eye(numbers.max() + 1)[numbers]
    gains = merged - 1.5 * np.outer(merged.sum(axis=1), merged.sum(axis=0)) / merged.sum()
    assert 1 < len(merged) < 40
    assert np.triu(gains + gains.T, 1).max() <= 0


@pytest.mark.parametrize("target", [1, 2, 7, 12])
def test_carrying_reaches_any_count_even_without_adjacency(target):
    assert set(carry_down_to(np.diag(np.arange(1, 13)), target)) == set(range(target))


def test_carrying_down_takes_the_closest_pairs():
    assert carry_down_to(TWO_PAIRS, 2).tolist() == [0, 1, 0, 1]


def test_adjusted_rand_is_the_adjusted_rand_index():
    random = np.random.default_rng(0)
    first = random.integers(6, size=200)
    for second in (first, first // 2, random.integers(9, size=200), np.arange(200), first * 0):
        assert adjusted_rand(first, second) == pytest.approx(adjusted_rand_score(first, second))


def test_modularity_runs_from_chance_to_closed_heaps():
    assert modularity(np.outer([1, 3], [1, 3])) == pytest.approx(0)
    assert modularity(np.array([[3, 1], [1, 3]])) == pytest.approx(0.5)
    assert modularity(np.diag([5, 9])) == pytest.approx(1)


def test_silhouette_of_a_worked_example():
    points = np.array([[0.0], [20], [100], [120]])
    assert silhouette(points, np.array([0, 0, 1, 1])) == pytest.approx((90 / 110 + 70 / 90) / 2)


def test_effective_dimensions_count_the_directions_in_use():
    points = np.rint(np.random.default_rng(0).normal(5000, 1000, (500, 60)))
    points[:, 20:] = 7
    assert effective_dimensions(points) == pytest.approx(20, rel=0.1)


def test_collecting_follows_chains():
    assert collect(np.array([[0, 0], [30, 0], [3, 4], [6, 8], [6, 14]]), 5).tolist() == [0, 1, 0, 0, 2]


def test_landmarks_are_spread_over_the_rows_and_keep_their_own_places():
    objects = draw_landmarks(100_000, seed=1)
    assert len(set(objects)) == MAX_LANDMARKS
    assert ((objects == np.arange(MAX_LANDMARKS)) | (objects >= MAX_LANDMARKS)).all()
    assert np.histogram(objects, 10, (0, 100_000))[0].min() > 1500


@pytest.mark.parametrize("d", [1, 3, 500])
def test_points_stay_within_exact_arithmetic_and_keep_their_distances(d):
    rows = np.random.default_rng(d).normal(1e6, 3, (300, d))
    rows[0] = 1e300
    frame = choose_frame(rows, "euclidean", CPU)
    points = frame.quantise(rows, CPU)
    assert np.linalg.norm(points, axis=1).max() <= POINT_RADIUS
    assert abs((points[2:] - points[1]) * frame.step_length - (rows[2:] - rows[1])).max() <= frame.step_length < 0.01
