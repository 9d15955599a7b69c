import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust.errors import InputError
from gpuclust.report import explain, words
from tests.cli import samples
from tests.report.planted import planted_report


def test_columns_are_described_in_their_own_units():
    rows, labels = samples.blobs(303), samples.groups(303)
    own_units = 1000 * rows + 5000
    report = planted_report(rows, labels, profile=own_units)
    for cluster in report.clusters:
        trait, column = cluster.traits[0], own_units[:, cluster.number]
        assert (trait.name, trait.level) == (f"c{cluster.number}", "high")
        sides = column[labels == cluster.number], column[labels != cluster.number]
        assert [trait.here[1], trait.rest[1]] == [np.quantile(side, 0.5, method="lower") for side in sides]
        assert "c3" not in [trait.name for trait in cluster.traits]


def test_one_huge_value_and_missing_values_do_not_speak_for_a_cluster():
    rows, labels = samples.blobs(600), samples.groups(600)
    profile = np.column_stack([rows, np.full(600, np.nan)])
    profile[0, 3], profile[3:90:3, 0] = 1e12, np.nan
    traits = planted_report(rows, labels, profile=profile).clusters[0].traits
    assert traits[0].name == "c0" and {trait.name for trait in traits} == {"c0", "c1", "c2"}


def test_a_name_does_not_say_one_thing_twice():
    rows = samples.blobs(300)
    report = planted_report(rows, samples.groups(300), profile=rows[:, [0, 0, 1]], names=["euros", "cents", "age"])
    assert report.clusters[0].name == "high euros, low age"


def test_clusters_of_one_name_are_told_apart():
    labels = np.repeat([0, 1, 2], [300, 30, 30])
    rows = np.random.default_rng(0).normal(size=(360, 2)) + 20 * np.array([[0, 0], [1, 1], [1, 2]])[labels]
    names = [cluster.name for cluster in planted_report(rows, labels, profile=rows[:, 1:], names=["age"]).clusters]
    assert names == ["low age", "high age; of those, lower age", "high age; of those, higher age"]


def test_categories_are_shares_dates_are_dates_and_the_middle_has_a_name():
    labels = np.repeat([0, 1, 2], 100)
    member, day = (labels == 0) & (np.arange(300) % 10 > 0), np.arange(300.0)
    accounting = {"columns_used": {"date": ["joined"]}}
    report = planted_report(np.column_stack([member, day]), labels, names=["member", "joined"], accounting=accounting)
    phrases = [[trait.phrase for trait in cluster.traits] for cluster in report.clusters]
    assert "member (90% against 0%)" in phrases[0] and "early joined (1970-02-19 against 1970-07-19)" in phrases[0]
    assert set(report.clusters[1].name.split(", ")) == {"not member", "mid-range joined"}


def test_key_terms_are_the_clusters_own_and_not_the_common_ones():
    labels = samples.groups(90)
    weights = np.column_stack([np.eye(3)[labels], np.full(90, 5.0), np.arange(90) == 0])
    names = ["goal", "oven", "股票", "said", "rare"]
    report = planted_report(weights, labels, kind="docs", profile=sparse.csr_matrix(weights), names=names)
    assert [cluster.name for cluster in report.clusters] == ["goal, rare", "oven", "股票"]
    assert report.clusters[1].traits[0].phrase == "oven (100% against 0%)"


def test_typical_members_are_central_and_named_past_skipped_items():
    values = np.array([[0.0], [4], [5], [7], [20], [100], [101], [103]])
    usable = np.array([0, 1, 1, 0, 0, 1, 1, 1, 1, 0, 1, 1], bool)
    report = planted_report(values, [0] * 5 + [1] * 3, usable=usable, ids="-ab--cdef-gh")
    assert [[member.id for member in cluster.typical] for cluster in report.clusters] == [list("cbda"), list("gfh")]
    assert report.to_dict().items() >= {"n_items": 12, "n_skipped": 4, "n_outliers": 0}.items()


class CountedRows:
    """Lazy rows that may be asked only for ascending samples."""

    def __init__(self, labels):
        self.labels, self.shape, self.taken = labels, (len(labels), 2), 0

    def __getitem__(self, rows):
        assert (np.diff(rows) > 0).all()
        self.taken += len(rows)
        return np.column_stack([self.labels[rows], rows]).astype(float)


def test_a_million_rows_are_sampled_without_losing_a_tiny_cluster():
    labels = np.zeros(1_000_000, np.int32)
    labels[:300_000], labels[-7:] = 1, 2
    rows = CountedRows(labels)
    report = planted_report(rows, labels)
    assert rows.taken < 200_000
    assert [cluster.size for cluster in report.clusters] == [699_993, 300_000, 7]
    position = next(trait for trait in report.clusters[1].traits if trait.name == "c1")
    np.testing.assert_allclose([position.here[1], position.rest[1]], [150_000, 650_000], rtol=0.03)
    assert set(report.map.labels) == {0, 1, 2}


@pytest.mark.parametrize("dimensions, count", [(1, 3), (2, 4), (3, 2), (32, 40), (300, 12)])
def test_separate_groups_are_separate_on_the_map(dimensions, count):
    centers = (
        25 * np.random.default_rng(0).normal(size=(count, dimensions)) + 30 * np.arange(count)[:, None] / dimensions
    )
    chart = planted_report(*make_blobs(800, centers=centers, random_state=0)).map
    nearest = NearestNeighbors(n_neighbors=5).fit(chart.points).kneighbors(return_distance=False)
    assert (chart.labels[nearest] == chart.labels[:, None]).mean() > 0.98


def test_the_map_invents_no_gap_between_labels():
    rows = np.random.default_rng(0).normal(size=(300, 10))
    maps = [planted_report(rows, labels).map.points for labels in (samples.groups(300), np.zeros(300, int))]
    np.testing.assert_array_equal(*maps)


@pytest.mark.parametrize("rows", [np.ones((1, 3)), np.ones((50, 5)), np.zeros((50, 1)), samples.blobs() * 1e200])
@pytest.mark.filterwarnings("error")
def test_degenerate_input_gives_a_clean_report(rows):
    report = planted_report(rows, np.zeros(len(rows), int))
    assert np.isfinite(report.map.points).all() and "nan" not in report.to_html().lower().split("</style>")[1]
    assert json.dumps(report.to_dict(), allow_nan=False)


def test_next_best_counts_follow_the_scores():
    scores = {"candidate_counts_": np.arange(1, 7), "count_scores_": np.array([0, 0.2, 0.9, 0, 0.5, 0.1])}
    assert planted_report(samples.blobs(), samples.groups(150), fitted=scores).choice.next_best == (5, 2, 6)


def test_explain_sees_through_a_pipeline_to_the_frames_own_units():
    frame = pd.DataFrame(samples.blobs() * 100, columns=list("abcd"), index=[f"row {i}" for i in range(150)])
    model = make_pipeline(StandardScaler(), gpuclust.FuzzyCMeans(3)).fit(frame)
    cluster = explain(model, frame).clusters[model[-1].labels_[0]]
    assert cluster.traits[0].name == "a" and abs(cluster.traits[0].here[1] - 3000) < 100
    assert int(cluster.typical[0].id.removeprefix("row ")) % 3 == 0
    with pytest.raises(InputError, match="fitted on 150"):
        explain(model, frame[:10])


def test_explain_names_the_topics_of_a_text_pipeline():
    texts = samples.texts()
    model = make_pipeline(gpuclust.DocumentVectorizer(), gpuclust.FuzzyCMeans(3, metric="cosine")).fit(texts)
    report = explain(model, texts)
    for group, topic in enumerate(samples.TOPICS[:2]):
        assert set(report.clusters[model[-1].labels_[group]].name.split(", ")) <= set(topic)


def test_explain_takes_sparse_rows():
    rows = sparse.csr_matrix(np.maximum(samples.blobs(), 0))
    model = gpuclust.FuzzyCMeans(3).fit(rows)
    report = explain(model, rows, columns=list("abcd"))
    assert report.clusters[model.labels_[1]].name.startswith("high b") and len(report.map.points) == 150


@pytest.mark.parametrize(
    "arguments, text",
    [
        ((1234567.8,), "1,234,568"),
        ((0.012345,), "0.0123"),
        ((-0.0,), "0"),
        ((100.0,), "100"),
        ((48.85661, 0.02), "48.8566"),
    ],
)
def test_numbers_read_well(arguments, text):
    assert words.number(*arguments) == text
