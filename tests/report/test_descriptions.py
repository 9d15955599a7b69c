import json
import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from gpuclust import MSTClustering
from gpuclust.preprocessing.fields import Field
from gpuclust.report import explain, words
from gpuclust.report.variables import Variable
from gpuclust.selection.choice import Choice
from tests.cli import samples
from tests.report.planted import planted_report, table_report


def test_columns_are_described_in_their_own_units():
    rows, labels = samples.blobs(303), samples.groups(303)
    own_units = 1000 * rows + 5000
    report = planted_report(rows, labels, profile=own_units)
    for cluster in report.clusters:
        trait, column = cluster.traits[0], own_units[:, cluster.number]
        assert (trait.name, trait.level) == (f"c{cluster.number}", "high")
        sides = column[labels == cluster.number], column[labels != cluster.number]
        assert [trait.here[1], trait.rest[1]] == pytest.approx([np.median(side) for side in sides])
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


def test_flags_are_shares_dates_are_dates_and_the_middle_has_a_name():
    labels = np.repeat([0, 1, 2], 100)
    member, day = (labels == 0) & (np.arange(300) % 10 > 0), np.arange(300.0)
    report = table_report([(Field("member", "flag"), member), (Field("joined", "date"), day)], labels)
    phrases = [[trait.phrase for trait in cluster.traits] for cluster in report.clusters]
    assert "member (90% against 0%)" in phrases[0] and "early joined (1970-02-19 against 1970-07-19)" in phrases[0]
    assert "not member (100% against 55%)" in phrases[1] and "mid-range joined" in report.names[1]


def test_a_category_describes_a_cluster_by_what_it_is():
    service, labels = np.tile([0, 1, 2], 40), np.tile([0, 0, 1], 40)
    field = Field("Internet", "category", width=3, levels=["DSL", "Fiber optic", "No"])
    report = table_report([(field, np.eye(3)[service])], labels)
    assert report.clusters[0].gist == "Internet: DSL or Fiber optic (100% against 0%)"
    assert report.clusters[1].typical[0].about == "Internet: No" and " = " not in json.dumps(report.to_dict())


def test_a_cluster_of_many_levels_is_described_by_what_it_is_not():
    country = np.arange(400) % 8
    field = Field("country", "category", width=8, levels=list("abcdefgh"))
    report = table_report([(field, np.eye(8)[country])], (country == 7).astype(int))
    assert report.clusters[0].gist == "country: not h (100% against 0%)"


def test_years_have_no_thousands_separator():
    labels = np.arange(60) % 2
    rows = np.column_stack([1950 + 40 * labels, 4000 + 1000 * labels]).astype(float)
    report = planted_report(rows, labels, names=["born", "income"])
    assert report.clusters[0].gist == "low born (1950 against 1990), low income (4,000 against 5,000)"
    assert "1,950" not in report.to_html()


def test_typical_rows_lie_near_the_medians_that_are_quoted():
    random, labels = np.random.default_rng(0), np.arange(2000) % 2
    spend = random.lognormal(3 + 2 * labels, 0.5)
    features = random.normal(size=(2000, 20))  # which the medians' column hardly shapes
    for cluster in planted_report(features, labels, profile=spend[:, None]).clusters:
        low, high = np.quantile(spend[labels == cluster.number], [0.35, 0.65])
        assert all(low < spend[int(member.id)] < high for member in cluster.typical)


def test_a_title_names_the_rows_of_a_table_without_an_id():
    report = planted_report(np.array([[0.0], [1], [2], [9]]), [0, 0, 0, 1], captions=["Ann", "Bo", "Cy", "Di"])
    assert report.clusters[1].typical[0].id == "Di (row 3)"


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
    assert set(report.map.labels) == {0, 1, 2} and report.map.labels.size == 10_000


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
    assert np.isfinite(report.map.points).all() and not re.search(r"\bnan\b", report.to_html(), re.I)
    assert json.dumps([report.to_dict(), report.profile], allow_nan=False)


@pytest.mark.parametrize(
    "is_distinct, count, words",
    [(True, 3, "distinct groups"), (False, 3, "Take these clusters as slices"), (False, 2, "Some or all")],
)
def test_the_methods_choice_is_told_in_plain_words(is_distinct, count, words):
    weighed = Choice(count, "So.", is_distinct, np.arange(1, 7), np.array([0, 2, 9, -1, 5, 1.0]), np.array([3, 5, 2]))
    report = planted_report(samples.blobs(), np.arange(150) % count, choice=weighed)
    assert report.choice.next_best == tuple(other for other in (3, 5, 2) if other != count)
    assert words in report.choice.separation


@pytest.mark.parametrize("count, words", [(2, "distinct groups"), (3, "distinct groups"), (4, "slices of one cloud")])
def test_a_given_count_is_distinct_unless_it_cuts_through_a_group(count, words):
    rows, groups = samples.blobs(3000), samples.groups(3000)
    labels = np.where((groups == 0) & (rows[:, 3] > 0), 3, groups) if count == 4 else groups.clip(max=count - 1)
    assert words in planted_report(rows, labels).choice.separation


@pytest.mark.parametrize("seed", range(30))
def test_the_quartiles_of_the_rest_are_those_of_its_rows(seed):
    random = np.random.default_rng(seed)
    values, weights = random.integers(random.integers(2, 40), size=24) * 1.0, random.integers(1, 3, 24)
    part, rest = np.split(random.permutation(24), [random.integers(1, 23)])
    whole = Variable("x", "number", values, weights / 3)
    expected = np.quantile(values[rest].repeat(weights[rest]), [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
    np.testing.assert_array_equal(whole.quartiles_without(whole.among(part, weights[part] / 3)), expected)


def test_gaps_that_the_tree_does_not_trust_are_not_denied():
    rows = np.column_stack([np.random.default_rng(0).normal(size=200), 9 * (np.arange(200) % 2)])
    told = explain(MSTClustering().fit(rows), rows).choice.paragraph
    assert "few values" in told and "set off only a flag" in told and "shade into" not in told


def test_a_place_across_the_date_line_is_named_and_drawn_whole():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    degrees = np.array([[-17, 180], [-37, 175]])[labels] + random.normal(0, 0.5, (200, 2))
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    report = planted_report(np.radians(degrees), labels, profile=degrees, metric="haversine")
    assert re.fullmatch(r"around 1[67]\.\d°S 1(79|80)\.\d°[EW]", report.names[0])
    assert abs(report.profile["centre longitude"][0]) > 179.8
    assert report.profile["km from the centre median"][0] == pytest.approx(1.18 * 0.5 * 109, rel=0.15)  # Rayleigh's
    drawn = (report.map.points - report.map.offset) / report.map.scale
    np.testing.assert_allclose(drawn, np.column_stack([degrees[:, 1] % 360, degrees[:, 0]]))
    assert 'id="land"' in report.to_html() and "20°S" in report.to_html()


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
