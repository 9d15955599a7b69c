"""Chunks, memory limits, files on disk and checkpoints never change a result."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from gpuclust import AntClustering, progress
from gpuclust.ants import memory, memory_rule, micro_clusters
from gpuclust.ants.memory_rule import MemoryRule
from gpuclust.ants.rows import Objects
from gpuclust.backends import CPU, select_backend, to_host
from gpuclust.core.checkpoint import NO_CHECKPOINT
from gpuclust.core.jobs import Workers
from gpuclust.errors import InputError, TooLargeError
from tests import emulator
from tests.ants.samples import blobs, nested, same_groups


@pytest.fixture
def few_landmarks(monkeypatch):
    """Small inputs then have rows that are no landmarks."""
    monkeypatch.setattr(memory, "MAX_LANDMARKS", 200)


def test_rows_beyond_the_landmarks_join_their_blobs(backend, few_landmarks):
    X, truth = blobs(700, 12, 5)
    order = np.argsort(truth)
    assert same_groups(AntClustering(backend=backend).fit_predict(X[order]), truth[order])


def test_repeated_rows_beyond_the_landmarks_join_their_blobs(backend, few_landmarks):
    X, truth = blobs(100, 12, 4)
    copies = np.random.default_rng(0).permutation(400) % 100
    assert same_groups(AntClustering(backend=backend).fit_predict(X[copies]), truth[copies])


def test_rows_beyond_the_landmarks_join_their_micro_clusters(backend, monkeypatch):
    monkeypatch.setattr(memory, "MAX_LANDMARKS", 300)
    for module in (micro_clusters, memory_rule):
        monkeypatch.setattr(module, "FEWEST_MICRO_CLUSTERS", 20)
    X, truth = blobs(360, 12, 30, spread=0.3)
    model = AntClustering(backend=backend).fit(X)
    assert "small groups" in model.count_reason_
    assert same_groups(model.labels_, truth)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_lists_are_the_same_from_any_chunks(backend, few_landmarks, metric):
    engine = select_backend(backend)
    X = engine.arrays.asarray(nested(500)[0])
    drawn = memory.draw_landmarks(500, 0)
    landmarks = memory.arrange_landmarks(drawn, X[drawn], 0.9, metric, 0, engine)
    assert len(landmarks.members) == 3
    chunks = [memory.remember(X[a:b], a, landmarks, engine) for a, b in [(0, 1), (1, 1), (1, 233), (233, 500)]]
    for whole, parts in zip(memory.remember(X, 0, landmarks, engine), zip(*chunks, strict=True), strict=True):
        assert np.array_equal(to_host(whole), np.concatenate([to_host(part) for part in parts]))


def test_a_memory_limit_changes_no_bit(backend, size, few_landmarks):
    X = nested(size(2000, emulated=400))[0]
    X[[5, 300]] = 0
    free, tight = (AntClustering(backend=backend, memory_limit=limit).fit(X) for limit in (None, "1.5MB"))
    assert np.array_equal(free.positions_, tight.positions_)
    assert np.array_equal(free.labels_, tight.labels_)
    assert np.array_equal(tight.predict(X[:150]), free.labels_[:150])


@pytest.mark.parametrize("rule", ["memory", "classic"])
def test_work_that_cannot_fit_is_refused_with_its_size(backend, rule):
    with pytest.raises(TooLargeError, match=r"2,000 rows needs [\d.]+ MB"):
        AntClustering(rule=rule, backend=backend, memory_limit="200kB").fit(blobs(2000, 16, 3)[0])


@contextmanager
def peak_bytes():
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_memory_mapped_file_is_never_loaded_whole(tmp_path, few_landmarks):
    X, truth = blobs(12_000, 400, 3)
    np.save(tmp_path / "rows.npy", X)
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    small = AntClustering(memory_limit="8MB").fit(X[:60])
    with peak_bytes() as peak:
        assert same_groups(AntClustering(memory_limit="8MB").fit_predict(rows), truth)
        assert same_groups(small.predict(rows), truth)
        assert peak() < X.nbytes / 3


def test_the_rounds_take_under_300_bytes_a_row(few_landmarks, monkeypatch):
    n = 100_000
    X = blobs(n, 2, 4, spread=0.1)[0]
    organise = MemoryRule._organise

    def from_here(*arguments):
        tracemalloc.reset_peak()  # building the lists takes a worker's memory, unlike the lists
        return organise(*arguments)

    monkeypatch.setattr(MemoryRule, "_organise", from_here)
    with peak_bytes() as peak:
        assert MemoryRule("euclidean", 0, None, None).run(Objects(X, None), NO_CHECKPOINT, Workers(CPU)).count == 4
        assert 128 * n < peak() < 300 * n


@pytest.mark.emulated
@pytest.mark.parametrize("rule", ["memory", "classic"])
def test_rounds_do_not_wait_for_the_host(rule):
    X = select_backend("cuda").arrays.asarray(blobs(100, 4, 3)[0])
    with emulator.tally() as counts:
        AntClustering(rule=rule, n_rounds=400, backend="cuda").fit(X)
    assert counts["downloads"] < (counts["survey"] + counts["classic_round"]) / 3


@contextmanager
def watched(stop_in=None):
    """Lists the steps reported, and interrupts the second step of the task `stop_in`."""
    steps = []

    @contextmanager
    def listener(label, total):
        def advance(amount):
            steps.append(label)
            if steps.count(stop_in) == 2:
                raise KeyboardInterrupt

        yield advance

    with progress.reporting_to(listener):
        yield steps


@pytest.mark.parametrize(("rule", "task"), [("memory", "Sorting"), ("classic", "Carrying")])
def test_an_interrupted_fit_resumes_to_the_same_result(backend, tmp_path, monkeypatch, rule, task):
    X = nested(150)[0]
    settings = {"rule": rule, "n_rounds": 700, "backend": backend}
    unbroken = AntClustering(**settings).fit(X)
    with watched(stop_in=task), pytest.raises(KeyboardInterrupt):
        AntClustering(**settings, checkpoint=tmp_path).fit(X)
    monkeypatch.delattr(select_backend(backend).ants, "nearest_members")
    with watched() as steps:
        resumed = AntClustering(**settings, checkpoint=tmp_path).fit(X)
    assert steps.count(task) == 2
    assert np.array_equal(resumed.labels_, unbroken.labels_)
    assert np.array_equal(resumed.positions_, unbroken.positions_)
    for rows, seed in ((X + 1, 0), (X, 1)):
        with pytest.raises(InputError, match="other input or settings"):
            AntClustering(**settings, checkpoint=tmp_path, random_state=seed).fit(rows)


@pytest.mark.gpu
def test_a_cluster_past_two_billion_values_is_found():
    xp = select_backend("cuda").xp
    X = xp.random.default_rng(0).standard_normal((17_500_000, 128), dtype=np.float32)
    X[:16_000_000, 0] += 100
    X[16_000_000:, 1] += 100
    labels = AntClustering(2, backend="cuda").fit_predict(X)
    assert int(labels[:16_000_000].max()) == 0
    assert int(labels[16_000_000:].min()) == 1
