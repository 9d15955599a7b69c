"""The estimators and commands on a real cluster of worker processes."""

import os
import signal
import socket
from contextlib import contextmanager, nullcontext

import numpy as np
import psutil
import pytest

pytest.importorskip("distributed")

import dask.array as da

import gpuclust
from gpuclust import AntClustering, FuzzyCMeans, MSTClustering, progress
from gpuclust.cli import run
from gpuclust.core.distributed import cluster, workers
from gpuclust.core.distributed.rows import DaskRows
from gpuclust.errors import BackendError, InputError
from tests.geometry import truth

ESTIMATORS = [MSTClustering, FuzzyCMeans, AntClustering]
UNEVEN = (0, 700, 1, 0, 1299, 400, 0)
# Workers are other processes, which have no emulator.
BACKENDS = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu, id="gpu")]


@pytest.fixture(scope="module")
def client():
    with cluster.local_cluster(2) as client:
        yield client


@pytest.fixture(scope="module")
def X():
    rows = truth.sample("blobs", sum(UNEVEN), 12, dtype=np.float32)
    rows[5], rows[700], rows[2000:2030] = 0, 0, rows[3]  # a chunk of nothing but zeros; copies in other chunks
    return rows


def chunked(X, rows=UNEVEN):
    return da.from_array(X, chunks=(rows, (5, X.shape[1] - 5)))


def assert_same_model(found, expected):
    truth.assert_equal(found.labels_, expected.labels_)
    if isinstance(expected, FuzzyCMeans):
        np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-4)
    elif isinstance(expected, MSTClustering):
        truth.assert_equal(found.tree_.edges, expected.tree_.edges)
        truth.assert_equal(found.tree_.weights, expected.tree_.weights)
    else:
        truth.assert_equal(found.positions_, expected.positions_)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_uneven_and_empty_chunks_give_the_single_process_result(client, X, estimator, metric, name):
    expected = estimator(metric=metric, backend=name).fit(X)
    model = estimator(metric=metric, backend=name).fit(chunked(X))
    assert model.backend_ == name
    assert_same_model(model, expected)
    for fitted, new in ((model, X), (model, chunked(X)), (expected, chunked(X))):
        truth.assert_equal(fitted.predict(new), expected.predict(X))


def test_weights_and_memberships(client, X):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    expected, model = (FuzzyCMeans().fit(rows, sample_weight=weights) for rows in (X, chunked(X)))
    assert_same_model(model, expected)
    np.testing.assert_allclose(model.memberships(chunked(X)), expected.memberships(X), atol=1e-4)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-5)


def test_chunks_of_unknown_length_and_a_saved_model(client, X, tmp_path):
    rows = chunked(X)
    model = MSTClustering().fit(rows[rows[:, 0] > 0])
    gpuclust.save(model, tmp_path / "model")
    assert_same_model(gpuclust.load(tmp_path / "model"), MSTClustering().fit(X[X[:, 0] > 0]))
    truth.assert_equal(gpuclust.load(tmp_path / "model").training_rows_, X[X[:, 0] > 0])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_client_fetches_no_more_than_samples(client, estimator, monkeypatch):
    n = {MSTClustering: 18_000, FuzzyCMeans: 100_000, AntClustering: 60_000}[estimator]
    fetched, fetch = [], DaskRows.__getitem__
    monkeypatch.setattr(DaskRows, "__getitem__", lambda *given: fetched.append(len(rows := fetch(*given))) or rows)
    monkeypatch.setattr(da.Array, "__array__", None)
    assert estimator().fit(da.from_array(truth.sample("blobs", n, 8), chunks=(n // 3, 8))).n_clusters_ == 5
    assert sum(fetched) <= n // 3


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_bad_value_is_named_by_its_row_in_the_whole(client, X, estimator):
    X = X.copy()
    X[2222, 7] = np.inf
    with pytest.raises(InputError, match="infinity at row 2222, column 7"):
        estimator().fit(chunked(X))


def test_a_checkpoint_from_other_rows_is_refused(client, X, tmp_path):
    first = MSTClustering(checkpoint=tmp_path).fit(chunked(X))
    assert_same_model(MSTClustering(checkpoint=tmp_path).fit(chunked(X)), first)
    with pytest.raises(InputError, match="other input"):
        MSTClustering(checkpoint=tmp_path).fit(chunked(X + 1))


@pytest.mark.parametrize(
    ("estimator", "stage"),
    [
        (MSTClustering, "Joining parts of the tree"),
        (FuzzyCMeans, "Fuzzy c-means"),
        (AntClustering, "Remembering neighbours"),
    ],
)
def test_a_worker_killed_in_mid_run_changes_nothing(client, X, estimator, stage, monkeypatch):
    monkeypatch.setattr("gpuclust.ants.memory_rule.LANDMARKS", 1000)
    client.wait_for_workers(2)
    victims = [next(iter(client.run(os.getpid).values()))]
    expected = estimator().fit(chunked(X))

    def kill(amount):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with progress.reporting_to(lambda label, total: nullcontext(kill if label == stage else lambda amount: None)):
        model = estimator().fit(chunked(X))
    assert not victims
    assert_same_model(model, expected)


def test_workers_leave_ctrl_c_to_the_command(client):
    client.wait_for_workers(2)
    # A worker that an earlier test killed may still be listed.
    masks = client.run(signal.pthread_sigmask, signal.SIG_BLOCK, [], on_error="ignore")
    assert masks and all(signal.SIGINT in blocked for blocked in masks.values())
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_a_cluster_that_has_lost_its_workers_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(workers, "_SECONDS_FOR_A_NEW_WORKER", 0.05)
    with cluster.local_cluster(0) as empty, pytest.raises(BackendError, match="no workers"):
        workers.result_of(empty.submit(abs, 1))


def test_a_lost_scheduler_is_an_error():
    with cluster.local_cluster(0) as owner, cluster.connected(owner.scheduler.address) as guest:
        future = guest.submit(abs, 1)
        owner.cluster.close()
        with pytest.raises(BackendError, match="was lost"):
            workers.result_of(future)


def test_rows_without_a_client(client, X, monkeypatch):
    persisted, rows = chunked(X).persist(), chunked(X)
    model = MSTClustering().fit(persisted)

    def no_client():
        raise ValueError

    monkeypatch.setattr("distributed.get_client", no_client)
    with pytest.raises(BackendError, match="client is closed"):
        model.predict(X)
    assert_same_model(MSTClustering().fit(rows[rows[:, 0] > 0]), MSTClustering().fit(X[X[:, 0] > 0]))


def test_a_local_cluster_listens_on_loopback_only(client):
    client.wait_for_workers(2)
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = [link.laddr.ip for one in processes for link in one.net_connections() if link.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


@pytest.mark.parametrize("shares_files", [True, False])
def test_rows_reach_workers_with_or_without_a_shared_disk(client, X, tmp_path, monkeypatch, shares_files):
    if not shares_files:
        monkeypatch.setattr(type(client), "run", lambda *_: {"elsewhere": None})
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    for rows in (X, mapped, mapped[100:], np.asfortranarray(X)):
        with cluster.spread(rows, client) as array:
            truth.assert_equal(array.compute(), rows)


@contextmanager
def table(X, folder):
    pytest.importorskip("duckdb")
    np.savetxt(folder / "rows.csv", X, delimiter=",")
    yield str(folder / "rows.csv")


def clusters_in(folder):
    return np.loadtxt(folder / "labels.csv", delimiter=",", skiprows=1, usecols=1)


@pytest.mark.parametrize("method", ["auto", "fuzzy"])  # the one keeps its rows in the model, and the other does not
def test_commands_on_a_scheduler(client, X, tmp_path, method):
    remote = ["--scheduler", client.scheduler.address]
    with table(X, tmp_path) as path:
        for name, options in (("here", []), ("there", remote)):
            assert run(["table", path, "--method", method, "-o", str(tmp_path / name), *options]) == 0
            assert run(["predict", str(tmp_path / name), path, "-o", str(tmp_path / f"{name}-new"), *options]) == 0
    truth.assert_equal(clusters_in(tmp_path / "there"), clusters_in(tmp_path / "here"))
    truth.assert_equal(clusters_in(tmp_path / "there-new"), clusters_in(tmp_path / "here-new"))


def test_an_unreachable_scheduler_is_one_clear_line(monkeypatch, capfd):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, so that nothing else can listen there
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert run(["table", __file__, "--scheduler", address]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert f"cannot reach a Dask scheduler at {address}" in line
