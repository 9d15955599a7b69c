"""`explain` on each method, and behind the steps of a pipeline."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import gpuclust
from gpuclust.backends import select_backend
from gpuclust.errors import InputError
from gpuclust.registry import METHODS
from gpuclust.report import Report, explain
from tests.cli import samples


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_each_method_is_explained(method):
    rows = samples.blobs(90)
    model = method.estimator_type(**({"eps": 5} if method.name == "dbscan" else {})).fit(rows)
    report = explain(model, rows)
    assert report.headline == "3 clusters among 90 rows" and min(report.profile["stability"]) > 0.85
    assert "Why 3 clusters?" in report.to_html()
    assert report.map.method == ("ants" if method.draws_map else "projection")
    assert Report(model, report.dataset, method_reason="Auto took it.").map.method == "projection"


def test_a_fit_on_the_device_is_explained(cuda):
    rows = select_backend(cuda).arrays.asarray(samples.blobs(90))
    assert "3 clusters among 90 rows" in explain(gpuclust.FuzzyCMeans(3).fit(rows), rows).to_html()


@pytest.mark.parametrize("model", [KMeans(2).fit([[0], [1]]), gpuclust.FuzzyCMeans()])
def test_explain_needs_a_fitted_estimator_of_ours(model):
    with pytest.raises(InputError, match="fitted gpuclust estimator"):
        explain(model, [[0], [1]])


def test_explain_sees_through_a_pipeline_to_the_frames_own_units():
    frame = pd.DataFrame(samples.blobs() * 100, columns=list("abcd"), index=[f"row {i}" for i in range(150)])
    model = make_pipeline(StandardScaler(), gpuclust.FuzzyCMeans(3)).fit(frame)
    cluster = explain(model, frame).clusters[model[-1].labels_[0]]
    assert cluster.traits[0].name == "a" and abs(cluster.traits[0].here[1] - 3000) < 100
    assert int(cluster.typical[0].id.removeprefix("row ")) % 3 == 0
    with pytest.raises(InputError, match="fitted on 150"):
        explain(model, frame[:10])


@pytest.mark.parametrize("vectorizer", [gpuclust.DocumentVectorizer(), TfidfVectorizer()])
def test_explain_names_the_topics_of_a_text_pipeline(vectorizer):
    texts = samples.texts()
    model = make_pipeline(vectorizer, gpuclust.FuzzyCMeans(3, metric="cosine")).fit(texts)
    report = explain(model, texts)
    for group, topic in enumerate(samples.TOPICS[:2]):
        assert set(report.clusters[model[-1].labels_[group]].name.split(", ")) <= set(topic)


def test_explain_takes_sparse_rows():
    rows = sparse.csr_matrix(np.maximum(samples.blobs(), 0))
    model = gpuclust.FuzzyCMeans(3).fit(rows)
    report = explain(model, rows, columns=list("abcd"))
    assert report.clusters[model.labels_[1]].name.startswith("high b") and len(report.map.points) == 150


@pytest.mark.parametrize(
    "step, used",
    [
        (gpuclust.TableVectorizer(exclude=["c", "secret"]), {"a", "b", "plan"}),
        (make_column_transformer((StandardScaler(), ["b", "a"]), ("drop", ["c"])), {"a", "b"}),
        (make_column_transformer((StandardScaler(), slice("a", "c")), (OneHotEncoder(), ["plan"])), {*"abc", "plan"}),
        (make_column_transformer(("drop", [0, 4, 5]), remainder="passthrough"), {*"abc"}),
        (make_column_transformer((VarianceThreshold(5), make_column_selector(dtype_include="number"))), {*"abc"}),
        (make_column_transformer((gpuclust.TableVectorizer(), ["id", "a", "plan"])), {"a", "plan"}),
        (FunctionTransformer(lambda frame: frame[["c", "a"]]), {"a", "c"}),
        (FunctionTransformer(lambda frame: frame.drop(columns=["id", "secret", "plan"]).to_numpy()), {*"abc"}),
    ],
)
def test_only_the_columns_that_were_used_are_described(step, used):
    frame = pd.DataFrame(samples.blobs(60), columns=[*"abc", "secret"])
    frame.insert(0, "id", [f"k{i}" for i in range(60)])
    frame["plan"] = np.array(["small", "medium", "large"])[samples.groups(60)]
    report = explain(make_pipeline(step, gpuclust.FuzzyCMeans(3)).fit(frame), frame)
    assert {variable.name for variable in report.sample.variables} == used
    assert max(report.profile["a median"]) == pytest.approx(frame.a[::3].median())
    assert ("plan: small" in report.profile) == ("plan" in used)
