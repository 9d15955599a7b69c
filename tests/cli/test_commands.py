import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import gpuclust as library
from gpuclust.cli import info
from tests.cli import samples

EXTRA_COLUMNS = {"mst": [], "fuzzy": ["membership"], "ants": ["x", "y"]}


def rows_of(folder):
    with Path(folder, "labels.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def labels_of(folder):
    return np.array([int(row["cluster"]) for row in rows_of(folder)])


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_bytes())


@pytest.mark.parametrize(
    "kind, method", [("table", "mst"), ("table", "ants"), ("logs", "fuzzy"), ("docs", "ants"), ("docs", "mst")]
)
def test_a_run_finds_and_then_predicts_the_groups(gpuclust, tmp_path, kind, method):
    fitted = gpuclust(kind, samples.write_input(kind, tmp_path), "--method", method, "-o", "run")
    assert (fitted.status, fitted.err) == (0, "")
    assert {path.name for path in Path("run").iterdir()} == {
        "labels.csv",
        "clusters.csv",
        "summary.json",
        "report.html",
        "model.gpuclust",
    }
    assert list(rows_of("run")[0]) == ["id", "cluster", *EXTRA_COLUMNS[method], "cluster_name"]
    labels, summary = labels_of("run"), summary_of("run")
    placed = labels >= 0
    assert placed.mean() > 0.85
    assert adjusted_rand_score(samples.groups(len(labels))[placed], labels[placed]) == 1
    assert [cluster["size"] for cluster in summary["clusters"]] == np.bincount(labels[placed]).tolist()
    assert summary["n_outliers"] + summary["n_skipped"] == (~placed).sum()
    assert (summary["method"], summary["backend"], summary["n_items"]) == (method, "cpu", len(labels))

    fresh = samples.write_input(kind, tmp_path, seed=1, count=30)
    assert gpuclust("predict", "run", fresh, "-o", "new").status == 0
    cluster_of_group = np.array([labels[group::3].max() for group in range(3)])
    predicted = labels_of("new")
    assert (predicted >= 0).mean() > 0.7
    assert (predicted == cluster_of_group[samples.groups(30)])[predicted >= 0].all()
    assert library.load("run").predict(fresh).tolist() == predicted.tolist()
    assert [c["name"] for c in summary_of("new")["clusters"]] == [c["name"] for c in summary["clusters"]]


@pytest.mark.parametrize(
    "kind, words",
    [
        ("table", ["3 clusters among 150 rows", "distinct groups", "high income (130", "high age", "high visits"]),
        ("logs", ["3 segments among 90 visitors", "/news/", "/shop/", "(100% against 0%)"]),
        ("docs", ["3 topics among 90 documents", "typical document", "利"]),
    ],
)
def test_the_default_run_prints_its_clusters_and_writes_nothing(gpuclust, tmp_path, kind, words):
    source = samples.write_input(kind, tmp_path)
    printed = gpuclust(kind, source).out
    assert [word for word in words if word not in printed] == []
    assert list(tmp_path.iterdir()) == [source]


def test_json_prints_the_summary_and_nothing_else(gpuclust, tmp_path):
    result = gpuclust("table", samples.write_input("table", tmp_path), "--method", "mst", "--json", "-o", "run")
    assert json.loads(result.out) == summary_of("run")


def test_options_reach_the_reader_and_the_estimator(gpuclust, tmp_path):
    table = samples.write_table(tmp_path / "t.csv", names=("a", "b, c", "d", "e"))
    options = ["-k", 2, "--radius", "none", "--cut", "length", "--columns", 'a,"b, c"', "--columns", "d"]
    summary = json.loads(gpuclust("table", table, *options, "--json").out)
    assert summary["n_clusters"] == 2
    assert summary["parameters"].items() >= {"radius": None, "cut": "length"}.items()
    assert summary["input"]["columns_used"] == {"number": ["a", "b, c", "d"]}


def test_membership_is_the_estimators_own(gpuclust, tmp_path):
    table = samples.write_input("table", tmp_path)
    gpuclust("table", table, "--method", "fuzzy", "-k", 3, "-m", 2.5, "-o", "run")
    model = library.load("run")
    expected = model.estimator.memberships(model.read(table).features).max(axis=1)
    np.testing.assert_allclose([float(row["membership"]) for row in rows_of("run")], expected, atol=1e-4)


@pytest.mark.parametrize("method", EXTRA_COLUMNS)
def test_a_memory_limit_and_a_checkpoint_change_no_byte(gpuclust, tmp_path, monkeypatch, method):
    monkeypatch.setattr("gpuclust.report.explanation.measure_stability", lambda *_: None)  # takes neither option
    command = ["table", samples.write_input("table", tmp_path, count=60), "--method", method]
    gpuclust(*command, "-o", "plain")
    for folder in ("first", "resumed"):
        assert gpuclust(*command, "-o", folder, "--memory-limit", "200MB", "--checkpoint", "state").status == 0
        assert summary_of(folder) == summary_of("plain")  # it holds the other files' checksums
    assert "other input or settings" in gpuclust(*command, "--exclude", "age", "--checkpoint", "state").err


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["table", "missing.csv"], "missing.csv"),
        (["table"], "Missing argument"),
        (["tabel", "t.csv"], "Did you mean 'table'"),
        (["table", "t.csv", "-k", "0"], "-k"),
        (["table", "t.csv", "-k", "1000"], "-k"),
        (["table", "t.csv", "--method", "kmeans"], "--method"),
        (["table", "t.csv", "--sigma", "0.1", "--method", "mst"], "--sigma does not apply to --method mst"),
        (["table", "t.csv", "--sigma", "0.1", "--cut", "local"], "no one method takes all of --cut, --sigma"),
        (["table", "t.csv", "--alpha", "1"], "--alpha applies to ants only with --rule classic"),
        (["table", "t.csv", "--method", "ants", "--metric", "haversine"], "--metric"),
        (["table", "t.csv", "--radius", "wide"], "--radius"),
        (["table", "t.csv", "--min-cluster-size", "0"], "--min-cluster-size"),
        (["table", "t.csv", "--method", "fuzzy", "-m", "1"], "--fuzzifier"),
        (["table", "t.csv", "--memory-limit", "lots"], "--memory-limit"),
        (["table", "t.csv", "--memory-limit", "1KB"], "is available"),
        (["table", "t.csv", "--checkpoint", "t.csv"], "t.csv"),
        (["table", "t.csv", "--id", "no_body n_clusters"], "no column 'no_body n_clusters'"),
        (["table", "t.csv", "--group-by", "age", "--id", "id"], "leave out --id"),
        (["table", "missing.csv", "-o", "t.csv"], "is not a folder"),
        (["logs", "t.csv"], "t.csv"),
        (["predict", ".", "t.csv"], "holds no model.gpuclust"),
        (["predict", "t.csv", "t.csv"], "not a gpuclust model"),
    ],
)
def test_a_mistake_gets_one_line(gpuclust, tmp_path, arguments, cause):
    samples.write_table(tmp_path / "t.csv")
    status, out, err = gpuclust(*arguments)
    assert status != 0 and out == ""
    assert err.startswith("gpuclust: error: ") and err.count("\n") == 1 and cause in err


def test_predict_leaves_its_run_alone(gpuclust, tmp_path):
    table = samples.write_input("table", tmp_path)
    gpuclust("table", table, "--method", "dbscan", "-o", "run")
    before = summary_of("run")
    assert "holds a run and its model" in gpuclust("predict", "run", table, "-o", "run").err
    assert summary_of("run") == before


def test_predict_explains_a_model_saved_from_python(gpuclust, tmp_path):
    library.save(library.FuzzyCMeans(3).fit(samples.blobs()), "bare.gpuclust")
    assert "saved from Python" in gpuclust("predict", "bare.gpuclust", samples.write_input("table", tmp_path)).err


def test_predict_counts_documents_of_unknown_words(gpuclust, tmp_path):
    gpuclust("docs", samples.write_input("docs", tmp_path), "--method", "mst", "-o", "run")
    Path("new.jsonl").write_text('{"id": "odd", "text": "xylophone zeppelin"}\n')
    assert gpuclust("predict", "run", "new.jsonl", "-o", "new").status == 0
    assert (labels_of("new").tolist(), summary_of("new")["n_skipped"]) == ([-1], 1)


def test_users_text_is_printed_as_text(gpuclust, tmp_path):
    table = samples.write_table(tmp_path / "t.csv", names=("[red]a[/]", "b\x1b[2J\x07", ":smile:", "d"))
    printed = gpuclust("table", table, "--method", "mst").out
    assert "[red]a[/]" in printed and ":smile:" in printed
    assert not {"\x1b", "\x07"} & set(printed + gpuclust("table", "no\x1b[2Jfile").err)


def test_a_warning_is_one_plain_line_and_is_kept(gpuclust, tmp_path):
    result = gpuclust(
        "table", samples.write_input("table", tmp_path), "-k", 2, "--radius", 5, "--scale", "none", "-o", "run"
    )
    (warning,) = summary_of("run")["warnings"]
    assert (result.status, result.err) == (0, f"gpuclust: warning: {warning}\n")


def test_info_without_a_gpu_says_that_nothing_was_compared(gpuclust, monkeypatch):
    monkeypatch.setattr(info, "cuda_problem", lambda: "no NVIDIA GPU was found")
    status, out, _ = gpuclust("info")
    assert status == 0 and "unavailable: no NVIDIA GPU" in out and np.__version__ in out
    assert out.count("no GPU to compare") == len(info.CHECKS)


def test_warming_needs_a_gpu(gpuclust, monkeypatch):
    monkeypatch.setattr("gpuclust.backends.dispatch.cuda_problem", lambda: "no NVIDIA GPU was found")
    status, _, err = gpuclust("info", "--warm")
    assert status == 1 and "no NVIDIA GPU" in err


def test_info_checks_every_group_of_kernels(gpuclust, cuda):
    status, out, _ = gpuclust("info", "--json")
    assert (status, set(json.loads(out)["checks"].values())) == (0, {"ok: the GPU agrees with the CPU"})


@pytest.mark.parametrize("wrong", [1.0, np.nan])
def test_info_fails_when_a_kernel_disagrees(gpuclust, cuda, monkeypatch, wrong):
    faulty = (lambda rows, backend: rows + (wrong if backend == "cuda" else 0), 3, 1e-5)
    monkeypatch.setattr(info, "CHECKS", {"faulty": faulty})
    status, out, _ = gpuclust("info")
    assert status == 1 and "FAILED" in out


def test_a_column_of_yes_or_blank_can_describe_a_cluster(gpuclust, tmp_path):
    (tmp_path / "t.csv").write_text(
        "x,member\n" + "".join(f"{n % 2 * 9 + n / 99},{n % 2 * 'yes'}\n" for n in range(40))
    )
    assert "member: yes (100% against 0%)" in gpuclust("table", "t.csv", "-k", 2, "--radius", "none").out


def test_a_density_says_what_it_found_and_lists_its_largest_cluster_first(gpuclust, tmp_path):
    np.save(tmp_path / "t.npy", np.r_[np.arange(6), 100 + np.arange(20)][:, None] * 1.0)
    printed = gpuclust("table", "t.npy", "--scale", "none", "--eps", 3).out
    assert "gives 2 clusters" in printed and re.findall(r"^ +(\d) +(\d+) ", printed, re.M) == [("1", "20"), ("0", "6")]
    assert "Raise --eps or lower --min-samples" in gpuclust("table", "t.npy", "--scale", "none", "--eps", 0.1).out


def test_one_cloud_comes_with_a_way_forward(gpuclust, tmp_path):
    np.save(tmp_path / "t.npy", np.random.default_rng(0).normal(size=(100, 3)))
    assert "To divide them anyway, run again with -k" in gpuclust("table", "t.npy", "--method", "mst").out
    assert "-k is 500, but" in gpuclust("table", "t.npy", "-k", 500).err
