import io
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import FuzzyCMeans, TableVectorizer
from gpuclust.errors import InputError
from gpuclust.io.tables import load_table
from gpuclust.persistence import models

ROWS = 300


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    groups = np.arange(ROWS) % 3
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(9000)[:ROWS],
            "age": np.where(rng.random(ROWS) < 0.05, np.nan, 25 + 20 * groups + rng.integers(0, 9, ROWS)),
            "spent": rng.lognormal(3 + 2 * groups, 0.4).round(2),
            "plan": np.where(rng.random(ROWS) < 0.05, None, np.array(["s", "m", "l"])[groups]),
            "churn": rng.random(ROWS) < 0.1 + 0.3 * groups,
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, ROWS), "D"),
        }
    )


def test_frames_of_any_library_give_the_bits_of_the_file(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    saved = load_table(tmp_path / "t.csv")
    forms = [frame, frame.convert_dtypes(), frame.astype({"plan": "category"}), frame.astype(object)]
    for form in (*forms, pd.read_csv(tmp_path / "t.csv"), pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        dataset = load_table(form)
        assert (dataset.ids, dataset.profile_names) == (saved.ids, saved.profile_names)
        assert_array_equal(dataset.features, saved.features, strict=True)
        assert_array_equal(TableVectorizer().fit_transform(form), saved.features)
        assert_array_equal(load_table(form, recipe=saved.recipe).features, saved.features)


def test_columns_are_named_by_their_labels_of_any_type():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)))
    assert load_table(frame, describe=1, exclude=[0]).profile_names == ["2"]
    frame.columns = pd.MultiIndex.from_product([["spent"], ["sum", "mean", ""]])
    assert load_table(frame, exclude=[("spent", "sum"), ("spent", "")]).profile_names == ["spent mean"]


def test_short_durations_and_wide_integers_keep_their_values():
    columns = {"took": pl.Series([250, None, 500], dtype=pl.Duration("ms")), "n": pl.Series([5, 9, 7], dtype=pl.Int128)}
    assert_allclose(load_table(pl.DataFrame(columns)).profile * [86_400, 1], [[0.25, 5], [np.nan, 9], [0.5, 7]])


def test_a_new_row_with_a_gap_stays_in_its_group_though_the_fit_had_none(frame):
    whole = frame[["age", "spent"]].dropna()
    vectorizer = TableVectorizer().fit(whole)
    filled, known = (vectorizer.transform(rows)[:, 1] for rows in (whole.assign(spent=np.nan), whole))
    assert np.corrcoef(filled, known)[0, 1] > 0.9


def test_without_an_id_the_index_and_a_name_identify_rows(frame):
    frame = frame.drop(columns=["customer_id", "churn"]).set_axis(range(1000, 1000 + 2 * ROWS, 2))
    frame["Full name"] = [f"person {row // 2}" for row in range(ROWS)]
    frame.iloc[1, :4] = None
    dataset = load_table(frame)
    assert dataset.ids[:2] == ["1000", "1002"] and dataset.index.equals(frame.index)
    assert dataset.captions[:2] == ["person 0", "person 1"]


def test_arrays_of_numbers_and_of_mixed_cells(frame):
    numbers = frame[["age", "spent"]].dropna()
    assert_array_equal(load_table(numbers.to_numpy()).features, load_table(numbers).features)
    assert_array_equal(load_table(frame.iloc[:, 1:5].to_numpy()).features, load_table(frame).features)
    with pytest.raises(InputError, match="not equally long"):
        load_table([[1, 2], [3]])
    with pytest.raises(InputError, match="no rows"):
        load_table(frame[:0])


def test_the_vectorizer_in_a_saved_pipeline(frame, tmp_path):
    vectorizer = TableVectorizer(exclude=["churn"])
    pipeline = make_pipeline(clone(vectorizer), FuzzyCMeans(3, backend="cpu")).fit(frame)
    assert pipeline[0].get_feature_names_out().tolist() == ["age", "spent", "plan = l", "plan = m", "plan = s"]
    assert [column.name for column in pipeline[0].columns_] == ["age", "spent", "plan"]
    assert pipeline[0].left_out_ == {"dates or times": ["joined"], "excluded": ["churn"]}
    models.save(pipeline, tmp_path / "m.gpuclust")
    new = frame[["plan", "spent", "age"]][::-1]
    assert_array_equal(gpuclust.load(tmp_path / "m.gpuclust").predict(new), pipeline[-1].labels_[::-1])
    named = vectorizer.set_output(transform="pandas").fit(frame).transform(new)
    assert named.index.equals(new.index) and named.columns[2] == "plan = l"
    with pytest.raises(InputError, match="has no column 'spent'"):
        pipeline.predict(frame.drop(columns="spent"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_vectorizer_follows_scikit_learns_conventions():
    check_estimator(TableVectorizer())


def test_the_vectorizer_gives_a_row_for_every_row(frame):
    frame = frame[["age", "spent"]].copy()
    frame.iloc[5] = np.nan
    frame.loc[ROWS] = frame.sum()
    features = TableVectorizer().fit_transform(frame)
    assert features.shape == (ROWS + 1, 2) and np.isfinite(features).all()


def test_described_columns_are_not_clustered_and_are_optional_later(frame):
    dataset = load_table(frame, describe=["churn", "plan", "joined"])
    assert_array_equal(dataset.features, load_table(frame[["age", "spent"]]).features)
    assert dataset.described_names == ["churn", "plan = l", "plan = m", "plan = s", "joined"]
    assert_array_equal(dataset.described[:, 0], frame.churn)
    assert_array_equal(dataset.described[:, 4], (frame.joined - pd.Timestamp(0)).dt.days)
    later = load_table(frame[["age", "spent", "churn"]], recipe=dataset.recipe)
    assert later.described_names == ["churn"] and later.described.shape == (ROWS, 1)
    assert load_table(frame[["age", "spent"]], recipe=dataset.recipe).described is None


def test_the_inputs_own_columns_come_back_as_they_are_spelled(tmp_path):
    (tmp_path / "t.csv").write_text('Title\n\nid,x,y,note\n007,1.50,2,"a, b"\n008,,,\n009,3e0,4,=1\nTotal,4.5,6,\n')
    kept = load_table(tmp_path / "t.csv", exclude=["note"], keep_columns=True).input_columns
    assert kept.to_pydict() == {
        "id": ["007", "008", "009"],
        "x": ["1.50", "", "3e0"],
        "y": ["2", "", "4"],
        "note": ["a, b", "", "=1"],
    }


@pytest.fixture
def orders():
    rng = np.random.default_rng(0)
    customers = rng.integers(100, 160, 400)
    return pd.DataFrame(
        {
            "order_id": np.arange(400),
            "customer_id": customers,
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 400), "D"),
            "amount": np.where(rng.random(400) < 0.02, np.nan, rng.lognormal(3, 1, 400).round(2)),
            "channel": rng.choice(["shop", "web"], 400),
            "age": 20 + customers * 7 % 50,
        }
    )


def test_groups_equal_those_of_pandas(orders, tmp_path):
    assert any("group_by='customer_id'" in note for note in load_table(orders).notes)
    dataset = load_table(orders, group_by="customer id", keep_columns=True)
    by = orders.assign(ago=(orders.date.max() - orders.date).dt.days).groupby("customer_id", sort=False)
    shares = pd.crosstab(orders.customer_id, orders.channel, normalize="index").loc[by.size().index]
    expected = {
        "number of rows": by.size(),
        "days since last date": by.ago.min(),
        "days since first date": by.ago.max(),
        "amount (sum)": by.amount.sum(),
        "amount (mean)": by.amount.mean(),
        "channel (share of shop)": shares.shop,
        "channel (share of web)": shares.web,
        "age": by.age.first(),
    }
    assert dataset.profile_names == list(expected) == dataset.input_columns.column_names[1:]
    assert_allclose(dataset.profile, pd.DataFrame(expected))
    assert dataset.index.equals(by.size().index) and dataset.ids == list(map(str, dataset.index))

    models.save(dataset.recipe, tmp_path / "m.gpuclust")
    one = load_table(orders[orders.customer_id == dataset.index[3]], recipe=gpuclust.load(tmp_path / "m.gpuclust"))
    assert_array_equal(one.features, dataset.features[[3]])


def test_options_name_columns_of_the_orders_or_of_the_groups(orders):
    orders.loc[:4, "customer_id"] = None
    options = {"describe": ["amount (sum)", "age"], "exclude": ["channel", "days since first date"]}
    dataset = load_table(orders, group_by="customer_id", **options)
    assert dataset.profile_names == ["number of rows", "days since last date", "amount (mean)"]
    assert dataset.described_names == ["amount (sum)", "age"]
    assert "Rows left out because 'customer_id' is empty: 5." in dataset.notes
    assert load_table(orders.drop(columns="age"), recipe=dataset.recipe).described_names == ["amount (sum)"]
    with pytest.raises(InputError, match="the table of groups has no column 'cost'"):
        load_table(orders, group_by="customer_id", columns=["cost"])


@pytest.mark.parametrize("rows", [15, 60, 1000])
def test_a_saved_recipe_holds_no_value_of_any_row(rows, tmp_path):
    rng = np.random.default_rng(rows)
    values = rng.lognormal(5, 1, (rows, 1)) * rng.lognormal(0, 0.3, (rows, 6)) * 10.0 ** np.arange(6)
    values[:3] *= [[30], [90], [1 / 50]]  # lone rows would each be a prototype
    values[rng.random(values.shape) < 0.1] = np.nan
    values[max(rows // 200, 1) :, 5] = np.nan
    frame = pd.DataFrame(values).assign(
        kind=["rare illness" if row < rows // 60 * 0.5 else "none of it" for row in range(rows)]
    )
    frame.loc[rows // 2 :, "kind"] = "a cold"
    dataset = load_table(frame)
    assert dataset.accounting["columns_left_out"] == {"nearly empty": ["5"]}
    models.save(dataset.recipe, tmp_path / "m.gpuclust")
    with zipfile.ZipFile(tmp_path / "m.gpuclust") as archive:
        manifest, *arrays = map(archive.read, archive.namelist())
    assert "rare illness" not in json.dumps(json.loads(manifest))
    stored = np.concatenate([np.load(io.BytesIO(array)).ravel() for array in arrays])
    private = np.r_[values.ravel(), dataset.recipe.scaling.scaled(dataset.profile)[:, :5][~np.isnan(values[:, :5])]]
    assert not np.isclose(stored[:, None], private, rtol=1e-9, atol=0).any()


def test_each_prototype_is_the_mean_of_ten_rows_or_more():
    rng = np.random.default_rng(0)
    marks = np.eye(200)  # a row's own column shows its share in each prototype
    values = np.c_[rng.standard_cauchy((200, 3)), marks / 1000]
    values[::7, 0] = np.nan
    prototypes = load_table(values, scale="none").recipe.scaling.prototypes
    shares = 1000 * prototypes[:, 3:]
    assert len(prototypes) > 5 and shares.max() <= 0.1 + 1e-9
    assert_array_equal((shares > 0).sum(axis=0), 1)
