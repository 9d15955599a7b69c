"""The speed suite runs, on tiny inputs. No test here looks at a time."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bench import datasets
from bench.speed import checks, cli, inputs, runner, tables, targets
from bench.speed.measure import WORKS, Job, measure
from bench.speed.model import OURS, Case, Settings
from bench.speed.presets import PRESETS
from tests.conftest import DEVICE

MATRIX_CASES = {case.work: replace(case, n=500, d=16) for case in PRESETS["quick"].cases[::-1] if case.d}


def settings(backend="cpu", cap_seconds=600):
    return Settings(backend, cap_seconds, repeat_seconds=0)


def timed(seconds, **more):
    return {"status": "timed", "seconds": seconds, "passed": True, "check": "", **more}


@pytest.fixture(autouse=True)
def small_probes(monkeypatch):
    monkeypatch.setattr(checks, "_SECONDS", 0)
    monkeypatch.setattr("bench.speed.geometry._TILE_ROWS", 64)
    if DEVICE:
        monkeypatch.setattr("bench.speed.kernels.COPY_BYTES", 1 << 16)
        monkeypatch.setattr("bench.speed.kernels.MATRIX_SIDE", 32)


@pytest.mark.parametrize("work", [work for work in MATRIX_CASES if not WORKS[work].is_command])
def test_each_work_passes_its_check(backend, work, tmp_path):
    outcome = measure(Job(MATRIX_CASES[work], OURS, settings(backend)), tmp_path)
    assert outcome["status"] == "timed"
    assert outcome["passed"], outcome["check"]
    assert outcome["peak_bytes"] > 0
    assert bool(outcome.get("kernels")) == (backend == "cuda")


def test_a_sweep_reports_its_pairs_and_its_share_of_the_ceiling(cuda, tmp_path):
    outcome = measure(
        Job(Case("nearest_neighbors", "uniform", 300, 16, {"dtype": "float64"}), OURS, settings(cuda)), tmp_path
    )
    (sweep,) = (kernel for kernel in outcome["kernels"] if kernel["name"] == "sweep")
    assert sweep["pairs"] >= 300 * 299 / 2
    assert sweep["rechecks"] >= 300 * 15 / 2
    assert sweep["share"] > 0


@pytest.mark.parametrize(
    ("work", "peer"),
    [("nearest_neighbors", "scikit-learn"), ("radius_neighbors", "scikit-learn"), ("fuzzy iteration", "plain CuPy")],
)
def test_peers_are_checked_too(cuda, work, peer, tmp_path):
    outcome = measure(Job(MATRIX_CASES[work], peer, settings(cuda)), tmp_path)
    assert outcome.get("passed"), outcome


def test_every_work_is_in_the_full_preset_and_names_are_unique():
    assert {case.work for case in PRESETS["full"].cases} == WORKS.keys()
    for preset in PRESETS.values():
        assert len({case.name for case in preset.cases}) == len(preset.cases)
        for case in preset.cases:
            assert set(case.peers or ()) <= {peer.name for peer in WORKS[case.work].peers}


@pytest.mark.parametrize(
    ("ours", "second_peer", "measured", "met"),
    [
        (timed(1), timed(5), "5.00× b", True),
        (timed(1), timed(3), "3.00× b", False),
        (timed(1, passed=False), timed(5), "5.00× b", False),
        (timed(1), {"cap_seconds": 6}, "over 6.00× b", True),
        (timed(1), {"cap_seconds": 2}, "over 2.00× b", None),
        (timed(1), {"status": "not installed"}, "9.00× a", None),
        ({"status": "stopped", "cap_seconds": 2}, timed(5), "stopped", False),
    ],
)
def test_a_speed_target_is_met_only_against_every_peer(ours, second_peer, measured, met):
    case = Case("work", targets=(targets.Faster(4),))
    (verdict,) = targets.judge(case, {OURS: ours, "a": timed(9), "b": second_peer}, {})
    assert (verdict["measured"], verdict["met"]) == (measured, met)


def test_a_series_ends_before_it_passes_the_cap(monkeypatch):
    monkeypatch.setattr(runner, "find_spec", lambda name: name != "faiss")
    cases = [Case("nearest_neighbors", "blobs", n, 2) for n in (10, 100, 1000, 10_000)]

    def linear(job, folder):
        return timed(job.case.n * (1 if job.contender == OURS else 10))

    records = list(runner.run_cases(cases, settings(cap_seconds=2000), linear))
    assert [outcome["status"] for outcome in records[-1]["outcomes"].values()] == [
        *("timed", "not installed", "skipped: too slow or too large")
    ]
    assert [record["n"] for record in records] == [10, 100, 1000]


def test_a_slow_run_is_stopped(tmp_path):
    workers = runner.Workers()
    outcome = workers.measure(Job(Case("gpuclust --help"), OURS, settings(cap_seconds=0.001)), tmp_path)
    assert outcome == {"status": "stopped at 0.001 s", "cap_seconds": 0.001}


def test_a_run_writes_json_markdown_and_a_plot(tmp_path, capsys):
    arguments = ["-k", "^nearest", "--peers", "none", "--scale", "0.02", "--backend", "cpu", "-o", str(tmp_path)]
    assert cli.main(arguments) == 0
    assert "exact on" in capsys.readouterr().out
    results = json.loads((tmp_path / "quick" / "results.json").read_text())
    (case,) = results["cases"]
    assert (case["n"], list(case["outcomes"])) == (200, [OURS])
    assert {"numpy", "cuml"} <= results["versions"].keys()
    assert (tmp_path / "quick" / "nearest_neighbors.png").read_bytes().startswith(b"\x89PNG")
    assert cli.main(["--markdown", str(tmp_path / "quick" / "results.json")]) == 0
    time = tables.format_seconds(case["outcomes"][OURS]["seconds"])
    assert f"| nearest_neighbors, blobs 200 × 32 | gpuclust | {time} |" in capsys.readouterr().out


@pytest.mark.parametrize(
    "case",
    [
        Case("radius_neighbors", inputs.GENERATED, 300, 384, {"cosine": 0.3}),
        Case("minimum_spanning_tree", inputs.GENERATED, 300, 5, {"min_samples": 15}),
        Case("minimum_spanning_tree", "unequal blobs", 300, 32),
        Case("predict of one row", inputs.GENERATED, 300, 384),
        Case("first fit", "blobs", 600, 48, {"estimator": "HDBSCAN"}),
    ],
    ids=lambda case: case.name,
)
def test_the_cases_of_the_targets_pass_their_checks(case, tmp_path):
    outcome = measure(Job(case, OURS, settings()), tmp_path)
    assert outcome.get("passed"), outcome


def test_a_peer_is_given_its_options_before_the_clock_starts():
    from bench.speed.estimators import _estimator

    asked = []
    task = WORKS["DBSCAN.fit"].make(MATRIX_CASES["DBSCAN.fit"], settings(), None)
    run = _estimator("sklearn.cluster", "DBSCAN", lambda task: asked.append(task) or {})(task)
    assert len(asked) == 1
    assert len(run()) == 500 and len(asked) == 1


def test_a_file_of_embeddings_replaces_the_generator_where_it_is_large_enough(tmp_path, capsys):
    np.save(path := tmp_path / "rows.npy", np.zeros((20_000, 384), np.float16))
    assert cli.main(["cpu-targets", "-k", "^wide$", "--embeddings", str(path), "--list"]) == 0
    listed = [line.removeprefix("wide").strip() for line in capsys.readouterr().out.splitlines()]
    assert listed[:2] == [
        "nearest_neighbors, generated embeddings 40,000 × 384",
        "nearest_neighbors, real embeddings 20,000 × 384",
    ]
    assert listed[4:] == ["predict of one row, real embeddings 20,000 × 384"]


def test_generated_embeddings_have_close_neighbours_in_a_wide_cloud():
    rows = datasets.embeddings(3000, 384)[0]
    cosines = np.sort(rows[:200] @ rows.T, axis=1)
    np.testing.assert_allclose(cosines[:, -1], 1, atol=1e-5)
    assert np.median(cosines) < 0.1 and 0.6 < np.median(cosines[:, -2]) < 0.9


@pytest.mark.parametrize(
    ("margin", "measured", "met"), [({"times": 2}, "1.50×", True), ({"seconds": 0.5}, "1.00 s", False)]
)
def test_a_target_may_be_set_by_an_earlier_case(margin, measured, met):
    case = Case("fit", targets=(targets.Relative(Case("tree"), "its tree", **margin),))
    (verdict,) = targets.judge(case, {OURS: timed(3)}, {"tree": {OURS: timed(2)}})
    assert (verdict["measured"], verdict["met"]) == (measured, met)
