import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn import cluster, datasets
from sklearn.cluster._hdbscan._tree import tree_to_labels
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust import HDBSCAN
from gpuclust.backends import is_on_device, select_backend, to_host
from gpuclust.density.condensing import condense
from gpuclust.density.extraction import Extraction, extract
from gpuclust.errors import InputError
from gpuclust.geometry.spanning import SpanningTree
from tests.mst.samples import blobs

X, TRUTH, CENTRES = blobs([60, 40, 20], d=3)


def uneven(seed, n=240):
    """Blobs of several spreads among noise. Every third set is rounded, and so has ties and copies."""
    rng = np.random.default_rng(seed)
    d, group = 2 + seed % 2, rng.integers(0, 7, n)
    rows = rng.uniform(-6, 6, (7, d))[group] + rng.normal(size=(n, d)) * rng.uniform(0.1, 1.2, 7)[group, None]
    rows[: n // 8] = rng.uniform(-8, 8, (n // 8, d))
    return np.round(2 * rows) / 2 if seed % 3 == 2 else rows


def theirs(rows, **parameters):
    return cluster.HDBSCAN(copy=True, **parameters).fit(rows)


def same_labels(a, b):
    return np.array_equal(a == -1, b == -1) and adjusted_rand_score(a, b) == 1


def as_tree(joins, engine):
    """A spanning tree whose dendrogram is scikit-learn's."""
    member = list(range(len(joins) + 1))
    for left in joins["left_node"]:
        member.append(member[left])
    edges = np.array(member, np.int32)[np.column_stack([joins["left_node"], joins["right_node"]])]
    return SpanningTree(engine.arrays.asarray(edges), engine.arrays.asarray(joins["value"].copy()))


@parametrize_with_checks([HDBSCAN()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("metric", "min_samples", "alpha"),
    [
        ("euclidean", 1, 1),
        ("l2", 7, 1),
        ("euclidean", 4, 1.6),
        ("euclidean", 4, 0.7),
        ("cosine", 5, 1),
        ("haversine", 5, 1),
    ],
)
def test_tree_weights_equal_scikit_learns(backend, metric, min_samples, alpha):
    for seed in (0, 2):
        rows, settings = (uneven(seed) + 0.1) / 8, {"metric": metric, "min_samples": min_samples, "alpha": alpha}
        expected = theirs(rows, **settings)._single_linkage_tree_["value"]
        assert HDBSCAN(backend=backend, **settings).fit(rows).tree_.weights == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_scikit_learns_tree_gives_its_labels_and_probabilities(backend, seed):
    engine, joins = select_backend(backend), theirs(uneven(seed), min_samples=1 + seed)._single_linkage_tree_
    rules = [(method, *rest) for method in ("eom", "leaf") for rest in [(999, False), (999, True), (45, False)]]
    for size in (2, 6, 25, 130):
        tree = condense(as_tree(joins, engine), size, engine)
        for method, largest, single in rules:
            labels, probabilities = tree_to_labels(joins, size, method, single, 0.0, largest)
            flat = extract(tree, Extraction(method, 0.0, largest, single), engine)
            assert same_labels(to_host(flat.labels), labels) and len(flat.peak) == labels.max() + 1
            assert to_host(flat.probabilities) == pytest.approx(probabilities)


@pytest.mark.parametrize("single", [False, True])
def test_epsilon_lifts_each_cluster_to_its_first_ancestor_born_above_it(backend, single):
    # scikit-learn's own code for this fails with NumPy 2.4.
    model = HDBSCAN(4, cluster_selection_method="leaf", allow_single_cluster=single, backend=backend).fit(uneven(0))
    above = {child: (parent, 1 / density) for parent, child, density, _ in model.condensed_tree_.tolist()}
    lines = [[row] for row in range(240)]
    for line in lines:
        while line[-1] != 240:
            line.append(above[line[-1]][0])
    for epsilon in (0.5, 1.0, 50.0):
        chosen = {lines[row][1] for row in np.flatnonzero(model.labels_ >= 0)}
        for node in sorted(above, reverse=True):
            if node in chosen and above[node][1] < epsilon and (single or above[node][0] != 240):
                chosen.add(above[node][0])
        expected = np.array([min(chosen & set(line), default=-1) for line in lines])
        assert same_labels(model.reselect(cluster_selection_epsilon=epsilon).labels_, expected)


def test_whole_fits_agree_with_scikit_learns(backend):
    sets = [uneven(seed, 700) for seed in range(4)] + [datasets.load_iris().data, datasets.load_wine().data]
    scores = [
        adjusted_rand_score(HDBSCAN(8, backend=backend).fit_predict(x), theirs(x, min_cluster_size=8).labels_)
        for x in sets
    ]
    assert np.median(scores) >= 0.99


def test_a_deep_tree_of_clusters():
    rows = np.cumsum(np.cumsum(np.ones(900)) ** 0.5)[:, None] + [0, 0.1, 0.3]
    expected = theirs(rows.reshape(-1, 1), min_cluster_size=3, min_samples=1).labels_
    assert same_labels(HDBSCAN(3, 1).fit_predict(rows.reshape(-1, 1)), expected)


def test_scores_and_the_condensed_tree_by_hand(backend):
    model = HDBSCAN(2, 1, backend=backend).fit(np.array([0, 1, 3, 11, 11.5, 31.5])[:, None])
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, -1]
    assert model.probabilities_ == pytest.approx([1, 1, 0.5, 1, 1, 0])
    assert model.outlier_scores_ == pytest.approx([0, 0, 0.5, 0, 0, 1 - 0.5 / 20])
    assert model.cluster_persistence_ == pytest.approx([(2.5 / 3 - 1 / 8) / 2, (2 - 1 / 8) / 2])
    assert model.exemplar_indices_.tolist() == [0, 1, 3, 4]
    nodes = [(6, 7, 1 / 8, 3), (6, 8, 1 / 8, 2)]
    rows = [(7, 0, 1, 1), (7, 1, 1, 1), (7, 2, 0.5, 1), (8, 3, 2, 1), (8, 4, 2, 1), (6, 5, 1 / 20, 1)]
    assert model.condensed_tree_.tolist() == nodes + rows
    labels, probabilities = model.predict_with_probability([[0.5], [-4], [-9], [13.5], [31]])
    assert labels.tolist() == [0, 0, -1, 1, -1] and probabilities == pytest.approx([1, 0.25, 0, 0.25, 0])
    shares = np.array([1 / 2**2, 1 / 8**2])
    assert np.vstack([*model.membership_batches()])[2] == pytest.approx([0.5, 0] + 0.5 * shares / shares.sum())


def test_training_rows_predict_their_own_labels(backend):
    model = HDBSCAN(8, backend=backend).fit(rows := uneven(0))
    labels, probabilities = model.predict_with_probability(rows)
    assert np.array_equal(labels, model.labels_) and np.array_equal(probabilities, model.probabilities_)
    assert (model.predict(rows + 1e-4) == labels)[labels >= 0].mean() > 0.98
    assert (model.predict(rows + 1000) == -1).all()


def test_far_rows_are_noise_although_wild_rows_widen_a_clusters_reach():
    rng = np.random.default_rng(0)
    model = HDBSCAN().fit(np.vstack([rng.normal(10, 1, (300, 3)), rng.normal(1e6, 1, (8, 3))]))
    assert model.predict([[10, 10, 10], [10, 1000, 10]]).tolist() == [0, -1]


def test_memberships_come_in_batches_that_sum_to_one():
    model = HDBSCAN(10).fit(X)
    batches = list(model.membership_batches(batch_size=50))
    assert [batch.shape for batch in batches] == [(50, 3), (50, 3), (20, 3)]
    assert np.vstack(batches).sum(axis=1) == pytest.approx(1) and np.array_equal(np.vstack(batches).argmax(1), TRUTH)
    assert next(model.membership_batches(CENTRES)).argmax(axis=1).tolist() == [0, 1, 2]
    assert next(HDBSCAN(100).fit(X).membership_batches()).shape == (120, 0)


def test_reselecting_equals_a_new_fit_and_leaves_the_model_alone():
    model = HDBSCAN(5, store_centers="both").fit(rows := uneven(1))
    before, again = model.labels_.copy(), model.reselect(20, cluster_selection_method="leaf", store_centers="centroid")
    fresh = HDBSCAN(20, 5, cluster_selection_method="leaf", store_centers="centroid").fit(rows)
    assert again.get_params() == fresh.get_params() and not hasattr(again, "medoids_")
    assert np.array_equal(again.labels_, fresh.labels_) and np.array_equal(again.centroids_, fresh.centroids_)
    assert np.array_equal(model.labels_, before) and model.n_clusters_ > again.n_clusters_
    with pytest.raises(InputError, match="cannot change min_samples"):
        model.reselect(min_samples=3)


def test_centres_cuts_and_linkage_equal_scikit_learns(backend):
    model, expected = HDBSCAN(store_centers="both", backend=backend).fit(X), theirs(X, store_centers="both")
    order = expected.labels_[[np.argmax(label == TRUTH) for label in range(3)]]
    assert model.centroids_ == pytest.approx(expected.centroids_[order])
    assert np.array_equal(model.medoids_, expected.medoids_[order])
    for cut in (0.1, 1.2, 50):
        assert same_labels(model.dbscan_clustering(cut, 4), expected.dbscan_clustering(cut, 4))
    assert hierarchy.is_valid_linkage(model.linkage_matrix())


def test_copies_and_rows_of_zeros(backend):
    sites = HDBSCAN(backend=backend).fit(np.repeat([[0.0], [1], [5]], [30, 20, 10], axis=0))
    assert np.bincount(sites.labels_).tolist() == [30, 20, 10] and (sites.probabilities_ == 1).all()
    assert not sites.outlier_scores_.any() and (sites.cluster_persistence_ == 1).all()
    assert not HDBSCAN(allow_single_cluster=True, backend=backend).fit_predict(np.ones((9, 2))).any()
    rows = 20 * np.eye(3)[TRUTH] + X - CENTRES[TRUTH]
    rows[[0, 7]] = 0
    model = HDBSCAN(10, metric="cosine", backend=backend).fit(rows)
    assert np.array_equal(model.labels_, np.where(rows.any(axis=1), TRUTH, -1)) and model.outlier_scores_[7] == 1
    assert model.predict([[0, 0, 5], [0, 0, 0]]).tolist() == [2, -1] and model.dbscan_clustering(9, 1)[7] == -1
    assert next(model.membership_batches())[6:8].sum(axis=1) == pytest.approx([1, 0])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(scale):
    model, plain = HDBSCAN(10).fit(X * scale), HDBSCAN(10).fit(X)
    assert np.array_equal(model.labels_, TRUTH) and model.outlier_scores_ == pytest.approx(plain.outlier_scores_)
    assert next(model.membership_batches()) == pytest.approx(next(plain.membership_batches()))


def test_device_input_gives_device_output(cuda):
    rows = select_backend(cuda).arrays.asarray(X)
    model = HDBSCAN(10, store_centers="centroid", backend=cuda).fit(rows)
    labellings = model.labels_, model.predict(rows), model.reselect(12).labels_, model.dbscan_clustering(9)
    for result in (*labellings, next(model.membership_batches()).argmax(axis=1)):
        assert is_on_device(result) and np.array_equal(to_host(result), TRUTH)
    assert np.array_equal(model.condensed_tree_["parent"], HDBSCAN(10).fit(X).condensed_tree_["parent"])


def test_a_small_memory_limit_a_checkpoint_and_a_saved_model_change_nothing(tmp_path):
    rows = np.tile(uneven(0, 900), 30)
    first, limited = (
        HDBSCAN(8, memory_limit=limit, checkpoint=tmp_path / str(limit)).fit(rows) for limit in (None, "1MB")
    )
    gpuclust.save(HDBSCAN(8, checkpoint=tmp_path / "None").fit(rows), tmp_path / "model")
    for other in (limited, gpuclust.load(tmp_path / "model")):
        for name in ("labels_", "probabilities_", "outlier_scores_", "condensed_tree_"):
            assert np.array_equal(getattr(first, name), getattr(other, name))
        assert np.array_equal(other.predict(rows[:50] + 0.1), first.predict(rows[:50] + 0.1))
        assert np.array_equal(other.reselect(30).labels_, first.reselect(30).labels_)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        *[({"metric": name}, f"metric .* not '{name}'") for name in ("precomputed", "manhattan")],
        ({"metric": "minkowski", "metric_params": {"p": 3}}, "p=3"),
        ({"metric": "cosine", "alpha": 2}, "alpha must be 1"),
        ({"min_samples": 121}, "only 120 rows"),
        *[({name: 0}, f"^{name}") for name in ("min_cluster_size", "min_samples", "max_cluster_size", "alpha")],
        *[({name: "x"}, f"^{name}") for name in ("algorithm", "store_centers", "cluster_selection_method")],
    ],
)
def test_what_is_lacking_is_refused_by_name(settings, words):
    with pytest.raises(InputError, match=words):
        HDBSCAN(**settings).fit(X)


def test_sparse_and_missing_values_are_refused():
    with pytest.raises(TypeError, match="Sparse"):
        HDBSCAN().fit(sparse.csr_array(X))
    with pytest.raises(InputError, match="NaN at row 120"):
        HDBSCAN().fit(np.vstack([X, [np.nan] * 3]))
