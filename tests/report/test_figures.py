"""The profile, the findings, stability, outliers and drift, against pandas and planted truth."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuclust
from gpuclust.errors import InputError
from gpuclust.preprocessing.fields import Field
from gpuclust.report import explain
from tests.cli import samples
from tests.report.planted import planted_report, table_report

PLAN = Field("plan", "category", width=2, levels=["large", "small"])


@pytest.mark.parametrize("seed", range(4))
def test_the_profile_equals_a_group_by(seed):
    random = np.random.default_rng(seed)
    size = random.integers(40, 400)
    frame = pd.DataFrame({"age": random.integers(9, size=size), "revenue": random.lognormal(size=size)})
    frame["churn"] = 1.0 * (random.random(size) < 0.4)
    frame = frame.mask(random.random(frame.shape) < 0.1).assign(small=random.integers(2, size=size))
    labels = random.integers(-1, 4, size)
    clustered = [(Field("age", "number"), frame.age), (PLAN, np.eye(2)[frame.small])]
    described = [(Field("revenue", "number"), frame.revenue), (Field("churn", "flag"), frame.churn)]
    profile = table_report(clustered, labels, described).profile
    groups = frame[labels >= 0].groupby(labels[labels >= 0])
    expected = {
        "size": groups.size(),
        "share": groups.size() / size,
        "revenue median": groups.revenue.median(),
        "revenue mean": groups.revenue.mean(),
        "revenue share of total": groups.revenue.sum() / frame.revenue.sum(),
        "churn rate": groups.churn.mean(),
        "churn share of total": groups.churn.sum() / frame.churn.sum(),
        "age median": groups.age.median(),
        "plan: large": 1 - groups.small.mean(),
        "plan: small": groups.small.mean(),
    }
    assert [name for name in profile if name not in ("cluster", "name", "stability")] == list(expected)
    for name, figures in expected.items():
        np.testing.assert_allclose(profile[name], figures, err_msg=name)


def test_described_columns_are_counted_over_all_rows_and_name_no_cluster():
    labels, revenue = np.arange(200_000) % 2, np.ones(200_000)
    revenue[123_457] = 600_001
    report = table_report([(Field("x", "number"), 5 * labels)], labels, [(Field("revenue", "number"), revenue)])
    assert report.sample.rows.size < 100_000 and report.profile["revenue share of total"] == [0.125, 0.875]
    assert report.names == ["low x", "high x"]
    assert report.findings[0].startswith("The mean revenue is 7 in cluster 1 and 1 in cluster 0; overall it is 4.")


def test_findings_lead_with_the_highest_cluster():
    labels, place = np.repeat([0, 1, 2], 100), np.tile(np.arange(100), 3)
    churn, small = place < np.array([16, 46, 7])[labels], place < np.array([90, 60, 80])[labels]
    described = [(Field("Churn", "flag"), churn), (PLAN, np.eye(2)[1 * small])]
    assert table_report([(Field("x", "number"), labels)], labels, described).findings == [
        "The Churn rate is 46% in cluster 1, 16% in cluster 0 and 7.0% in cluster 2; overall it is 23%. "
        "Cluster 1 holds 33% of the rows and 67% of the cases.",
        "The share with plan: large is 40% in cluster 1, 20% in cluster 2 and 10% in cluster 0; overall it is 23%.",
    ]


@pytest.mark.filterwarnings("error")
def test_described_columns_may_be_empty_negative_or_dates():
    labels = np.arange(40) % 2
    described = [
        (Field("nothing", "number"), np.full(40, np.nan)),
        (Field("loss", "number"), np.where(labels, np.nan, -5)),
        (Field("joined", "date"), 365 * labels),
    ]
    report = table_report([(Field("x", "number"), labels)], labels, described)
    assert report.profile["loss median"] == [-5, None] and "loss share of total" not in report.profile
    assert report.profile["joined median"] == ["1970-01-01", "1971-01-01"]
    assert "1971-01-01" in report.to_html() and json.dumps(report.to_dict(), allow_nan=False)


def test_topics_are_profiled_by_their_terms():
    weights = sparse.csr_matrix(np.eye(3)[samples.groups(30)])
    report = planted_report(weights, samples.groups(30), kind="docs", names=["goal", "oven", "股票"])
    assert report.profile["top terms"] == ["goal", "oven", "股票"]


def test_a_new_name_reaches_the_page_the_dict_and_the_profile():
    report = planted_report(samples.blobs(), samples.groups(150))
    old = report.names[1]
    assert old in report.to_html()
    report.rename({1: "loyal"})
    assert report.profile["name"][1] == report.to_dict()["clusters"][1]["name"] == report.clusters[1].gist == "loyal"
    assert "loyal" in report.to_html() and old not in report.to_html()
    for wrong in ({3: "x"}, {"0": "x"}, ["only one"], "abc"):
        with pytest.raises(InputError):
            report.rename(wrong)


def test_a_real_group_is_stable_and_slices_of_a_round_cloud_are_not():
    rows = np.random.default_rng(0).normal(size=(600, 8))
    rows[:150] += 20
    model = gpuclust.FuzzyCMeans(5, m=1.1).fit(rows)
    scores = np.array(explain(model, rows).profile["stability"])
    assert scores[model.labels_[0]] == 1 and np.delete(scores, model.labels_[0]).mean() < 0.75


def test_stability_is_the_jaccard_index_and_spares_what_is_too_small():
    labels = np.repeat([0, 1, 2], [750, 248, 2])  # the second fits find one cluster
    stability = planted_report(labels[:, None] * 1.0, labels).profile["stability"]
    assert stability[:2] == pytest.approx([0.75, 0.25], abs=0.02) and stability[2] is None


def test_stability_is_not_claimed_from_a_thin_sample_of_a_density():
    rows = np.random.default_rng(0).normal(size=(7000, 16)) + 100 * (np.arange(7000) % 2)[:, None]
    report = explain(gpuclust.DBSCAN(3.5).fit(rows), rows)
    assert report.sizes.size > 1 and report.stability is None


def test_the_furthest_outliers_come_first_with_the_columns_that_set_them_apart():
    rows, labels = samples.blobs(300), samples.groups(300)
    rows[[7, 11, 20], [3, 0, 3]] += [50, -500, 9]
    labels[[7, 11, 20]] = -1
    furthest = planted_report(rows, labels).to_dict()["furthest"]
    told = [(item["id"], item["nearest_cluster"], [each["column"] for each in item["columns"]]) for item in furthest]
    assert told == [("11", 2, ["c0"]), ("7", 1, ["c3"]), ("20", 2, ["c3"])]
    assert float(furthest[0]["columns"][0]["value"]) == pytest.approx(rows[11, 0], abs=0.1)


def test_without_outliers_the_least_typical_row_is_found_outside_the_sample():
    labels = np.arange(300_000) % 2
    rows = np.random.default_rng(0).normal(size=(300_000, 2)) + 20 * labels[:, None]
    odd = np.setdiff1d(np.arange(100), planted_report(rows, labels).sample.rows)[0]
    rows[odd, 1] = -40
    report = planted_report(rows, labels)
    assert report.furthest.items[0].id == str(odd) and odd in report.map.dots.rows


def predicted(labels, rows=None, **fitted):
    rows = np.zeros((len(labels), 1)) if rows is None else rows
    options = {"predicted": np.asarray(labels), "fitted_shares": [0.5, 0.3, 0.2, 0]} | fitted
    return planted_report(rows, [0, 1, 2], names=["spend"], usable=np.ones(len(labels), bool), options=options)


@pytest.mark.parametrize(
    "sizes, has_drifted, words",
    [
        ([480, 320, 195, 5], False, "No sign of drift"),
        ([52_000, 28_000, 20_000, 0], False, "No sign of drift"),
        ([0, 0, 2, 1], False, "too early"),
        ([200, 400, 400, 0], True, "cluster 0 holds 20% of the rows, against 50%"),
        ([0, 0, 0, 50], True, "100% of the rows are outliers, against 0%"),
    ],
)
def test_drift_needs_a_change_that_matters_and_is_no_chance(sizes, has_drifted, words):
    report = predicted(np.repeat([0, 1, 2, -1], sizes))
    assert report.to_dict()["drift"]["has_drifted"] == has_drifted and words in report.findings[0]
    assert report.profile["share at fit"] == [0.5, 0.3, 0.2]


@pytest.mark.parametrize("skipped, words", [(200, "No sign"), (1200, "60% of the rows could not be used, against 20%")])
def test_shares_count_the_skipped_items_and_more_of_those_are_drift(skipped, words):
    labels, rows = np.repeat([0, 1, 2], [400, 240, 160]), np.zeros((800, 1))
    fit = planted_report(rows, labels, usable=np.arange(1000) < 800)
    options = {"predicted": labels, "fitted_shares": fit.shares}
    report = planted_report(rows, labels, usable=np.arange(800 + skipped) < 800, options=options)
    assert report.profile["share at fit"] == fit.profile["share"] == [0.4, 0.24, 0.16]
    assert words in report.drift.sentence


def test_new_rows_from_the_same_source_are_not_called_drift():
    random = np.random.default_rng(0)
    for size in random.integers(3, 300, 60):
        labels, rows = random.choice(3, size, p=[0.5, 0.3, 0.2]), random.normal(size=(size, 1))
        assert not predicted(labels, rows, fitted_quartiles=[[-0.67, 0, 0.67]]).drift.has_drifted


def test_the_quartiles_that_a_model_keeps_are_no_rows_values():
    rows = np.sort(np.random.default_rng(0).lognormal(size=(101, 5)), axis=0)
    kept = planted_report(rows, np.arange(101) % 2).quartiles
    np.testing.assert_allclose(kept.T, [rows[start : start + 10].mean(axis=0) for start in (20, 45, 70)])
    assert np.isnan(planted_report(rows[:9], np.arange(9) % 2).quartiles).all()
    steps = np.repeat([0.1, 0.2, 0.3], 30)[:, None]
    assert planted_report(steps, np.arange(90) % 2).quartiles.tolist() == [[0.1, 0.2, 0.3]]


def test_drift_names_the_column_that_moved():
    labels, euros = np.repeat([0, 1, 2], [50, 30, 20]), np.arange(100.0)[:, None]
    fit = planted_report(euros, labels)
    report = predicted(labels, 100 * euros, fitted_shares=fit.shares, fitted_quartiles=fit.quartiles)
    assert "the median of spend is 4,950, against about 49.5" in report.drift.sentence
    assert report.drift.sentence in report.to_html() and "Now and at the fit" in report.to_html()
    assert predicted(labels, fitted_shares=None).drift is None
