import csv
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust.cli import run
from gpuclust.errors import InputError
from tests.cli import samples


@pytest.fixture(scope="module")
def frame():
    """Three groups, with an id, a category, gaps, an outcome, and an index that counts nothing."""
    random, groups = np.random.default_rng(0), samples.groups(300)
    frame = pd.DataFrame(samples.blobs(300, 3).round(3) + 100, columns=["spend", "age", "visits"])
    frame.insert(0, "customer_id", [f"c{number}" for number in range(300)])
    frame["plan"] = np.array(["basic", "=plus", "pro"])[groups]
    frame["churn"] = np.where(random.random(300) < np.array([0.9, 0.5, 0.1])[groups], "yes", "no")
    frame.loc[::41, "age"] = np.nan
    return frame.set_axis(random.permutation(1000)[:300])


@pytest.fixture(scope="module")
def result(frame):
    return gpuclust.cluster(frame, describe="churn")


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_planted(labels):
    labels = np.asarray(labels)
    assert adjusted_rand_score(samples.groups(len(labels)), labels) > 0.95


def test_labels_lie_on_the_index_and_the_profile_has_the_true_rates(frame, result):
    assert_planted(result.labels)
    assert result.labels.index.equals(frame.index)
    rates = (frame["churn"] == "yes").groupby(result.labels).mean().drop(-1, errors="ignore")
    np.testing.assert_allclose(result.profile["churn rate"], rates, atol=1e-3)
    assert result.profile["name"].to_dict() == result.names


def test_a_frame_of_either_library_gets_the_labels_of_its_file(frame, result, tmp_path):
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    assert run(["table", str(table), "--describe", "churn", "-o", str(tmp_path / "out")]) == 0
    expected = [int(row["cluster"]) for row in rows_of(tmp_path / "out/labels.csv")]
    from_polars = gpuclust.cluster(pl.read_csv(table), describe=["churn"])
    assert isinstance(from_polars.labels, pl.Series) and isinstance(from_polars.profile, pl.DataFrame)
    for each in (result, from_polars, gpuclust.cluster(table, describe="churn")):
        assert list(each.labels) == expected


@pytest.mark.parametrize(
    "data, method",
    [
        (samples.blobs(), "mst"),
        (samples.blobs().tolist(), "mst"),
        (samples.texts(), "ants"),
        (np.array(samples.texts()), "ants"),
        (pd.Series(samples.texts(), index=range(500, 590)), "ants"),
        (pl.Series(samples.texts()), "ants"),
    ],
    ids=["array", "nested list", "texts", "array of texts", "pandas texts", "polars texts"],
)
def test_arrays_and_texts_are_known_by_their_form(data, method):
    result = gpuclust.cluster(data)
    assert_planted(result.labels)
    assert result.method == method
    assert list(result.predict(data)) == list(result.labels)


def test_files_are_known_by_their_name_or_their_options(tmp_path):
    log, corpus = (samples.write_input(kind, tmp_path) for kind in ("logs", "docs"))
    for result in (gpuclust.cluster(log, method="mst"), gpuclust.cluster([str(log)], method="mst")):
        assert result.summary()["command"] == "logs"
    for options in ({"text_column": "text"}, {"kind": "docs"}):
        assert_planted(gpuclust.cluster(corpus, method="mst", **options).labels)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_text_column_is_clustered_and_predicted(library):
    reviews = library.DataFrame({"stars": range(60), "review": samples.texts(60)})
    result = gpuclust.cluster(reviews, text_column="review", method="mst", radius=None)
    assert_planted(result.labels)
    assert isinstance(result.labels, library.Series) and list(result.predict(reviews)) == list(result.labels)
    with pytest.raises(InputError, match="text_column must name"):
        gpuclust.cluster(reviews, kind="docs")


def test_new_names_reach_the_profile_the_page_the_files_and_the_model(frame, tmp_path):
    result = gpuclust.cluster(frame, method="mst")
    result.names = {1: "=loyal"}
    result.names[0] = "<b>big, new</b>"
    result.save(tmp_path)
    assert list(result.profile["name"][:2]) == ["<b>big, new</b>", "=loyal"]
    assert "&lt;b&gt;big, new" in (tmp_path / "report.html").read_text()
    assert [row["name"] for row in rows_of(tmp_path / "clusters.csv")[:2]] == ["<b>big, new</b>", "'=loyal"]
    named = {row["cluster"]: row["cluster_name"] for row in rows_of(tmp_path / "labels.csv")}
    assert (named["0"], named["1"]) == ("<b>big, new</b>", "'=loyal")
    assert gpuclust.load(tmp_path).cluster_names[:2] == ("<b>big, new</b>", "=loyal")
    with pytest.raises(InputError, match="no cluster 7"):
        result.names = {7: "none"}


def test_a_result_and_its_saved_model_predict_a_frame(frame, result, tmp_path):
    result.save(tmp_path)
    new = frame.drop(columns="churn").iloc[::-1, ::-1]
    expected = result.labels[::-1]
    pd.testing.assert_series_equal(result.predict(new), expected)
    assert gpuclust.load(tmp_path).predict(new).tolist() == expected.tolist()


def test_the_inputs_columns_are_written_as_text(frame, tmp_path):
    gpuclust.cluster(frame.assign(cluster="mine"), method="mst", keep_columns=True).save(tmp_path)
    rows = rows_of(tmp_path / "labels.csv")
    assert list(rows[0]) == ["id", "cluster", *frame.columns, "cluster (input)", "cluster_name"]
    assert [row["plan"] for row in rows[:3]] == ["basic", "'=plus", "pro"]
    np.testing.assert_array_equal([float(row["age"] or "nan") for row in rows], frame["age"])


def test_transactions_get_a_label_for_each_customer():
    customers = np.repeat(np.arange(90), 4)
    amounts = 100 * (1 + customers % 3) + np.random.default_rng(0).normal(size=360)
    labels = gpuclust.cluster(pd.DataFrame({"customer": customers, "amount": amounts}), group_by="customer").labels
    assert labels.index.astype(int).tolist() == list(range(90))
    assert_planted(labels)


@pytest.mark.parametrize("method", ["mst", "fuzzy", "ants", "hdbscan"])
def test_rows_far_out_of_range_are_outliers_and_called_drift(frame, method):
    numbers = frame[["spend", "visits"]]
    with pytest.warns(UserWarning, match="drift"):
        assert (gpuclust.cluster(numbers, method=method).predict(100 * numbers) == -1).all()
    if method != "hdbscan":  # whose clusters end where the rows thin out
        with pytest.warns(UserWarning, match="drift"):
            assert (gpuclust.cluster(numbers, method=method, radius=None).predict(100 * numbers) >= 0).all()


@pytest.mark.parametrize(
    "options, method",
    [
        ({"radius": None}, "mst"),
        ({"min_cluster_size": 8, "random_state": 1}, "mst"),
        ({"m": 1.5}, "fuzzy"),
        ({"granularity": 0.2}, "ants"),
        ({"rule": "classic", "radius": 3.0}, "ants"),
        ({"min_samples": 4}, "hdbscan"),
        ({"eps": 0.5, "min_samples": 4}, "dbscan"),
    ],
)
def test_an_option_of_one_method_selects_it(options, method):
    assert gpuclust.cluster(samples.blobs(60), **options).method == method


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"colums": ["a"]}, "colums is not an option"),
        ({"k": 3, "method": "mst"}, "k is not an option"),
        ({"method": "kmeans"}, "method"),
        ({"kind": "tables"}, "kind"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        gpuclust.cluster(samples.blobs(), **options)


def test_places_have_radii_in_kilometres_and_no_seam():
    # Two chains of places 11.1 km apart; the first crosses longitude 180.
    longitudes = np.r_[179.05 + np.arange(20) / 10, 10.05 + np.arange(20) / 10]
    places = pd.DataFrame({"latitude": np.arange(40) % 2 * 1e-4, "longitude": (longitudes + 180) % 360 - 180})
    for options in ({"radius": 12.0, "n_clusters": 2}, {"eps": 12.0, "min_samples": 2}):
        assert gpuclust.cluster(places, **options).labels.tolist() == [0] * 20 + [1] * 20
    assert (gpuclust.cluster(places, eps=11.0, min_samples=2).labels == -1).all()
    assert gpuclust.cluster(places, method="fuzzy", n_clusters=2).labels[:20].nunique() == 1


def test_places_are_told_in_kilometres():
    places = pd.DataFrame({"latitude": np.arange(40) % 2 * 1e-4, "longitude": np.arange(40) / 10})
    summary = gpuclust.cluster(places, eps=11.0).summary()
    assert summary["parameters"]["eps"] == 11 and "within 11 km gives no cluster" in summary["count"]["reason"]


def test_an_embedding_is_named_by_its_rows_or_by_described_columns_and_never_by_a_dimension():
    groups = samples.groups(60)
    frame = pd.DataFrame({"embedding": list(samples.blobs(60, 128)), "plays": groups == 0})
    titled = frame.assign(title=[f"On {('sport', 'food', 'money')[group]}, part {n}" for n, group in enumerate(groups)])

    def names(data, **options):
        result = gpuclust.cluster(data, **{"method": "mst", "radius": None, "n_clusters": 3} | options)
        assert not [name for name in result.profile if "embedding" in name]
        assert (", part " in result._repr_html_()) == (data is titled and "report_rows" not in options)
        return [result.names[label] for label in result.labels[:3]]

    assert [name.partition(",")[0] for name in names(titled)] == ["like On sport", "like On food", "like On money"]
    assert [int(name.removeprefix("like row ")) % 3 for name in names(frame)] == [0, 1, 2]
    assert names(frame, describe="plays")[0] == "plays"
    for private in ({"report_rows": False}, {"method": "fuzzy"}):
        assert sorted(names(titled, **private)) == ["cluster 0", "cluster 1", "cluster 2"]


def test_advice_names_parameters_and_not_a_commands_options(frame):
    result = gpuclust.cluster(frame.drop(columns="customer_id").reset_index(drop=True), method="mst")
    page = result.report.to_html()
    assert "report_rows=False" in page and not re.search(r" -k \d| --(id|method|no-report-rows)\b", page)
    with pytest.raises(InputError, match="leave out id_column="):
        gpuclust.cluster(frame, group_by="plan", id_column="customer_id")


def test_a_warning_reaches_the_caller_and_the_report():
    with pytest.warns(UserWarning, match="but the tree gives 3"):
        result = gpuclust.cluster(samples.blobs(60), n_clusters=2, radius=5.0, scale="none")
    assert "but the tree gives 3" in result.summary()["warnings"][0]


def test_a_notebook_shows_the_report_and_rows_can_be_left_out(frame, result):
    assert "c297" in result._repr_html_()
    assert "c297" not in gpuclust.cluster(frame, method="mst", report_rows=False)._repr_html_()
    assert json.loads(json.dumps(result.summary()))["n_items"] == 300
