import os
import re
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import MSTClustering, progress
from gpuclust.backends import is_on_device, select_backend, to_host
from gpuclust.errors import InputError, TooLargeError
from tests.mst.samples import blobs, fit, same_partition, single_linkage

X, TRUTH, CENTRES = blobs([60, 40, 20], d=3)
CLOUD = np.random.default_rng(0).random((150, 2))


@parametrize_with_checks([MSTClustering()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), MSTClustering(radius=None))
    assert np.array_equal(pipeline.fit_predict(X[:, :2]), TRUTH)
    assert pipeline.predict(CENTRES[:, :2]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("count", [None, 3])
@pytest.mark.parametrize("cut", ["graph", "local", "length"])
def test_every_cut_numbers_clusters_from_the_largest(backend, cut, count):
    model = fit(X, backend, count, cut=cut)
    assert np.array_equal(model.labels_, TRUTH) and model.labels_.dtype == np.int32
    assert (model.n_clusters_, model.backend_) == (3, backend)
    assert model.candidate_counts_[model.count_scores_.argmax()] == 3
    assert len(model.cut_scores_) == len(model.count_scores_)


def test_cut_scores_jump_after_the_true_count():
    scores = fit(X, "cpu").cut_scores_
    assert scores[:3].max() < scores[3] / 100


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_single_linkage_equals_scipy(backend, metric):
    rows = np.random.default_rng(1).normal(size=(90, 4))
    expected = hierarchy.linkage(rows, "single", metric)
    for count in (2, 17, 89):
        model = fit(rows, backend, count, cut="length", prune=0, min_cluster_size=1, metric=metric)
        assert same_partition(model.labels_, hierarchy.fcluster(expected, count, "maxclust"))
    assert model.linkage_matrix() == pytest.approx(expected)


def test_linkage_matrix_covers_copies_and_refuses_a_forest():
    rows = np.repeat(CLOUD[:20], 3, axis=0)
    matrix = single_linkage(rows, 2, "cpu").linkage_matrix()
    assert hierarchy.cophenet(matrix) == pytest.approx(hierarchy.cophenet(hierarchy.linkage(rows, "single")))
    with pytest.raises(InputError, match="the rows form 3"):
        fit(X, "cpu", radius=5).linkage_matrix()


@pytest.mark.parametrize("min_size", [1, 5])
@pytest.mark.parametrize("cut", ["graph", "local", "length"])
def test_a_radius_keeps_its_large_trees_and_warns(backend, cut, min_size):
    trees = connected_components(cdist(CLOUD, CLOUD) <= 0.07)[1]
    is_noise = np.bincount(trees)[trees] < max(min_size, 2)
    with pytest.warns(UserWarning, match="n_clusters is 2, but the tree gives .* no edge within the radius"):
        model = fit(CLOUD, backend, 2, radius=0.07, cut=cut, prune=0, min_cluster_size=min_size)
    assert np.array_equal(model.labels_ == -1, is_noise) and is_noise.any()
    assert same_partition(model.labels_[~is_noise], trees[~is_noise])
    assert model.n_clusters_ == len(set(trees[~is_noise]))


def test_trees_within_a_radius_are_cut_further(backend):
    rows, truth, _ = blobs([70, 60, 50], apart=6)
    rows[truth == 2] += 100
    labels = fit(np.vstack([rows, [-50, -50]]), backend, radius=5).labels_
    assert labels[-1] == -1 and (labels[:-1] == truth).mean() > 0.98


def test_a_radius_that_joins_nothing_gives_only_noise(backend):
    model = fit(CLOUD, backend, radius=0)
    assert model.n_clusters_ == 0 and (model.labels_ == -1).all()


def test_the_forest_is_that_of_the_subtrees_of_overlapping_spheres(backend):
    distances = cdist(CLOUD, CLOUD)
    distances[distances > 0.1] = 0
    union = np.zeros_like(distances)
    for centre, reach in enumerate(distances):
        sphere = np.ix_(*[np.append(np.flatnonzero(reach), centre)] * 2)
        union[sphere] = np.maximum(union[sphere], minimum_spanning_tree(distances[sphere]).toarray())
    assert fit(CLOUD, backend, radius=0.1).tree_.weights == pytest.approx(np.sort(minimum_spanning_tree(union).data))


def test_a_pruned_leaf_is_not_cut_off(backend):
    line = np.array([0, 1, 2, 3, 6, 7, 8, 9, 30.0])[:, None]
    settings = {"cut": "length", "min_cluster_size": 1}
    assert fit(line, backend, 2, prune=0, **settings).labels_.tolist() == [0] * 8 + [1]
    assert fit(line, backend, 2, prune=1, **settings).labels_.tolist() == [1] * 4 + [0] * 5


@pytest.mark.parametrize("cut", ["graph", "local", "length"])
def test_clusters_keep_their_least_size_and_a_shortfall_warns(cut):
    assert np.bincount(fit(CLOUD, "cpu", 7, cut=cut, min_cluster_size=12).labels_).min() >= 12
    with pytest.warns(UserWarning, match="lower min_cluster_size"):
        assert fit(CLOUD, "cpu", 40, cut=cut).n_clusters_ <= 30


def test_outliers_are_past_the_fence_of_their_own_cluster(backend):
    rows = np.vstack([X, CENTRES + 14 * np.eye(3)[2]])
    labels, plain = fit(rows, backend, radius="auto").labels_, fit(rows, "cpu").labels_
    assert np.array_equal(labels, np.append(plain[:-3], [-1] * 3))


def test_predict_gives_the_nearest_training_rows_label(backend):
    rows, new = CLOUD.copy(), np.random.default_rng(1).uniform(-0.3, 1.3, (100, 2))
    model = fit(rows, backend, 4, radius=0.2)
    rows[:] = 0
    distances = cdist(new, CLOUD)
    expected = np.where(distances.min(axis=1) <= 0.2, model.labels_[distances.argmin(axis=1)], -1)
    assert set(expected) == {-1, 0, 1, 2, 3}
    assert np.array_equal(model.predict(new), expected)
    assert np.array_equal(model.set_params(memory_limit="80KB").predict(new), expected)


def test_predict_reads_a_memory_mapped_file_in_batches(tmp_path):
    wide = np.tile(X, 20)
    model = fit(wide, "cpu", memory_limit="16MB")
    np.save(tmp_path / "rows.npy", np.tile(wide, (500, 1)))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    labels = model.predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(labels, np.tile(TRUTH, 500)) and peak < 0.4 * mapped.nbytes


def test_device_input_gives_device_output(cuda):
    rows = select_backend(cuda).arrays.asarray(X)
    model = fit(rows, cuda)
    for result in (model.labels_, model.predict(rows)):
        assert is_on_device(result) and np.array_equal(to_host(result), TRUTH)
    assert is_on_device(model.tree_.edges) and len(model.linkage_matrix()) == len(X) - 1
    assert np.array_equal(model.set_params(backend="cpu").predict(X), TRUTH)


def test_work_that_cannot_fit_is_refused(backend):
    with pytest.raises(TooLargeError, match="120 rows needs"):
        fit(X, backend, memory_limit="10KB")


def test_the_size_that_a_refusal_names_is_enough():
    with pytest.raises(TooLargeError) as refusal:
        fit(X, "cpu", memory_limit="10KB")
    assert np.array_equal(fit(X, "cpu", memory_limit=re.search("needs (.*) of", str(refusal.value))[1]).labels_, TRUTH)


@pytest.mark.parametrize("kept_bytes", [0, 200])
def test_a_damaged_checkpoint_is_named_and_can_be_deleted(tmp_path, kept_bytes):
    fit(X, "cpu", checkpoint=tmp_path)
    os.truncate(tmp_path / "gpuclust-lists.npz", kept_bytes)
    with pytest.raises(InputError, match=r"gpuclust-lists\.npz is damaged"):
        fit(X, "cpu", checkpoint=tmp_path)
    (tmp_path / "gpuclust-lists.npz").unlink()
    assert np.array_equal(fit(X, "cpu", checkpoint=tmp_path).labels_, TRUTH)


def test_the_reason_tells_what_set_the_count():
    with pytest.warns(UserWarning):
        assert "no further cut is allowed" in fit(X, "cpu", 100).count_reason_
    assert "The radius parts the rows" in fit(X, "cpu", radius=5).count_reason_
    assert "The radius joins no group" in fit(X, "cpu", radius=0).count_reason_


def test_a_checkpoint_spares_the_search_and_belongs_to_its_input(backend, tmp_path):
    fit(X, backend, 2, checkpoint=tmp_path)
    seen = []
    with progress.reporting_to(lambda label, total: seen.append(label) or nullcontext(lambda amount: None)):
        assert np.array_equal(fit(X, backend, checkpoint=tmp_path).labels_, TRUTH)
    assert "Cutting the tree" in seen and "Finding neighbours" not in seen
    with pytest.raises(InputError, match="other input or settings"):
        fit(X + 1, backend, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_clusters", value) for value in (0, 2.5, "3", True)],
        *[("radius", value) for value in (-1, "wide", np.nan, [1])],
        ("cut", "widest"),
        ("prune", -1),
        ("min_cluster_size", 0),
        ("balance", -0.1),
        ("side_edges", 0),
        ("metric", "manhattan"),
        ("backend", "tpu"),
        ("memory_limit", "plenty"),
        *[("checkpoint", value) for value in (5, "", __file__)],
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name}"):
        MSTClustering(**{name: value}).fit(X)
