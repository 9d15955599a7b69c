import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust.api import auto


@pytest.mark.parametrize("trial_rows", [600, 5000])
def test_gaps_go_to_the_tree(monkeypatch, trial_rows):
    monkeypatch.setattr(auto, "_TRIAL_ROWS", trial_rows)
    rows, truth = make_circles(1000, factor=0.4, noise=0.04, random_state=0)
    result = gpuclust.cluster(rows)
    assert result.method == "mst" and "clean gaps" in result.summary()["method_reason"]
    assert adjusted_rand_score(truth, result.labels) > 0.97


def test_a_shape_keeps_its_gaps_among_more_columns():
    random = np.random.default_rng(0)
    plane, truth = make_moons(900, noise=0.06, random_state=0)
    rows = plane @ np.linalg.qr(random.normal(size=(24, 2)))[0].T + random.normal(0, 0.01, (900, 24))
    assert adjusted_rand_score(truth, gpuclust.cluster(rows, scale="none").labels) > 0.97


@pytest.mark.parametrize("trial_rows", [300, 5000])
def test_crossed_categories_give_few_segments(monkeypatch, trial_rows):
    monkeypatch.setattr(auto, "_TRIAL_ROWS", trial_rows)
    random = np.random.default_rng(0)
    kinds = random.integers(30, size=600)
    frame = pd.DataFrame({name: [f"k{kind}" for kind in kinds] for name in "ab"} | {"x": random.normal(size=600)})
    assert 2 <= len(gpuclust.cluster(frame).names) <= 12


def test_a_skewed_cloud_is_sliced_around_centres():
    rows = np.random.default_rng(0).gamma(8, size=(800, 20)) * 0.9 ** np.arange(20)
    assert gpuclust.cluster(rows, scale="none").method == "fuzzy"


def test_of_distinct_groups_the_more_separate_are_taken():
    """The ants' liking for equal heaps merges the small groups. Yet they do better on many columns of real data."""
    random, truth = np.random.default_rng(10), np.repeat(np.arange(5), [150, 60, 30, 20, 15])
    rows = 2.2 * random.normal(size=(5, 6))[truth] + random.normal(size=(275, 6))
    assert adjusted_rand_score(truth, gpuclust.cluster(rows, scale="none").labels) > 0.9
    assert gpuclust.cluster(np.c_[rows, random.normal(0, 0.3, (275, 10))], scale="none").method == "ants"


def test_a_long_bar_beside_a_blob_needs_no_second_opinion(monkeypatch):
    monkeypatch.delattr(gpuclust.AntClustering, "fit")
    random, truth = np.random.default_rng(0), np.arange(500) % 2
    rows = np.where(truth[:, None], random.uniform([0, 0], [6, 1], (500, 2)), random.normal([3, 3.5], 0.4, (500, 2)))
    result = gpuclust.cluster(rows, scale="none")
    assert "clean gaps" in result.summary()["method_reason"] and adjusted_rand_score(truth, result.labels) > 0.97


def test_rings_in_many_dimensions_are_not_sliced():
    random, truth = np.random.default_rng(0), np.arange(600) % 2
    angles = random.uniform(0, 2 * np.pi, 600)[:, None] * [1, 1, 2, 2] + [0, np.pi / 2] * 2
    rows = np.cos(angles) * (1 + truth[:, None]) + random.normal(0, 0.03, (600, 4))
    assert adjusted_rand_score(truth, gpuclust.cluster(rows, scale="none").labels) > 0.97


def test_touching_groups_are_found_without_gaps():
    truth = np.arange(1200) % 4
    rows = 3.4 * np.eye(4, 6)[truth] + np.random.default_rng(0).normal(size=(1200, 6))
    assert adjusted_rand_score(truth, gpuclust.cluster(rows, scale="none").labels) > 0.85


@pytest.mark.parametrize("columns", [1, 10])
def test_even_noise_gets_slices_that_are_called_that(columns):
    rows = np.random.default_rng(0).normal(size=(600, columns))
    result = gpuclust.cluster(rows)
    summary = result.summary()
    assert 2 <= summary["n_clusters"] <= 12 and np.bincount(result.labels).max() <= 0.7 * 600
    assert "slices" in summary["method_reason"] and "a convenience" in summary["count"]["reason"]
    assert "given" not in summary["count"]["reason"]


@pytest.mark.parametrize("count", [1, 5])
def test_a_given_count_is_kept(count):
    rows = np.random.default_rng(0).normal(size=(300, 3))
    assert np.unique(gpuclust.cluster(rows, n_clusters=count).labels).size == count


@pytest.mark.parametrize("rows", [np.ones((1, 2)), np.ones((30, 2)), np.arange(6.0).reshape(3, 2)])
def test_rows_too_few_to_slice_are_no_error(rows):
    assert gpuclust.cluster(rows).labels.min() == 0
