"""The estimators and their peers. Peers that need the number of clusters are told it; gpuclust finds it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from bench.speed import checks, files
from bench.speed.inputs import as_halves, make_rows, usual_radius
from bench.speed.model import Case, Check, Peer, Prepare, Settings, Task, Work
from gpuclust.backends import select_backend, to_host

_ITERATIONS = 5
_PREDICTIONS = 20
_MIN_CLUSTER_SIZE = 25
_DIMENSIONS_THAT_PART_BLOBS = 16


def _count(task: Task) -> int:
    return task.case.options.get("clusters", 20)


def _parameters(task: Task) -> dict[str, Any]:
    """The case's options as an estimator's. `neighbors` stands for the eps that holds so many."""
    options = dict(task.case.options)
    if "clusters" in options:
        options["n_clusters"] = options.pop("clusters")
    if "neighbors" in options:
        options["eps"] = usual_radius(task.input, options.pop("neighbors"))
    return options


def _ours(name: str) -> Callable[[Task, str], Any]:
    def prepare(task: Task, backend: str) -> Any:
        estimator, options = getattr(gpuclust, name), _parameters(task)
        return lambda: estimator(backend=backend, **options).fit(task.input).labels_

    return prepare


def _estimator(module: str, name: str, options: Callable[[Task], dict[str, Any]]) -> Prepare:
    def prepare(task: Task) -> Any:
        # A new estimator for each run: Lumbermark keeps its tree for the next fit of the same array.
        estimator, parameters = getattr(import_module(module), name), options(task)
        return lambda: estimator(**parameters).fit_predict(task.input)

    return prepare


def _told_count(task: Task) -> dict[str, Any]:
    return {"n_clusters": _count(task)}


def _told_size(task: Task) -> dict[str, Any]:
    return {"min_cluster_size": _MIN_CLUSTER_SIZE, "min_samples": 5}


def _told_as_ours(task: Task) -> dict[str, Any]:
    """scikit-learn and gpuclust count the row itself in `min_samples`. The other HDBSCANs do not."""
    options = _parameters(task)
    return options | {"min_samples": options.get("min_samples", options["min_cluster_size"]) - 1}


def _flashlib_hdbscan(options: Callable[[Task], dict[str, Any]]) -> Prepare:
    def prepare(task: Task) -> Any:
        from flashlib import flash_hdbscan

        return partial(flash_hdbscan, as_halves(task.input), **options(task))

    return prepare


def _flashlib_kmeans(task: Task) -> Any:
    from flashlib import flash_kmeans

    X = as_halves(task.input)
    return lambda: flash_kmeans(X, _count(task), tol=1e-4)[0]


def _flash_kmeans(task: Task) -> Any:
    from flash_kmeans import batch_kmeans_Euclid

    X = as_halves(task.input)
    return lambda: batch_kmeans_Euclid(X[None], _count(task), tol=1e-4)[0][0]


def _skfuzzy_fit(task: Task) -> Any:
    from skfuzzy import cmeans

    return lambda: cmeans(task.input.T, _count(task), 2.0, error=1e-4, maxiter=300, seed=0)[1].argmax(axis=0)


def _umap_hdbscan(umap: str, hdbscan: str) -> Prepare:
    def prepare(task: Task) -> Any:
        reducer = import_module(umap).UMAP(n_components=5, min_dist=0.0, metric="cosine")
        clusterer = import_module(hdbscan).HDBSCAN(**_told_size(task))
        return lambda: clusterer.fit_predict(reducer.fit_transform(task.input))

    return prepare


def _check_labels(finds_no_groups: bool) -> Callable[[Task, Any], Check]:
    """Separate blobs must be found; so must the lack of groups in uniform data, where the method promises that."""

    def check(task: Task, labels: Any) -> Check:
        case = task.case
        is_blobs = case.kind == "blobs" and case.d >= _DIMENSIONS_THAT_PART_BLOBS
        if case.kind == "uniform":
            found = checks.check_labels(labels, case.n, None)
            return replace(found, passed=found.passed and not (finds_no_groups and checks.on_host(labels).max() > 0))
        return checks.check_labels(labels, len(task.input), task.truth, 0.9 if is_blobs else -1)

    return check


def _make_with_centers(case: Case, settings: Settings, folder: Path) -> Task:
    task = make_rows(case, settings, folder)
    return replace(task, given=to_host(task.input[: _count(task)]).astype(np.float64) + 0.01)


def _memberships(X: Any, centers: Any, m: float) -> Any:
    squared = (X * X).sum(axis=1)[:, None] - 2 * (X @ centers.T) + (centers * centers).sum(axis=1)
    closeness = checks.module_of(X).maximum(squared, 1e-6) ** (-1 / (m - 1))
    return closeness / closeness.sum(axis=1, keepdims=True)


def _plain_iterations(task: Task, pieces: Callable[[], Any], dtype: type) -> Any:
    """Fuzzy c-means as the textbook has it, over the rows that `pieces` yields."""
    centers, m = checks.module_of(task.input).asarray(task.given, dtype=dtype), task.case.options["m"]
    for _ in range(_ITERATIONS):
        sums = mass = 0
        for X in pieces():
            weights = _memberships(X, centers, m) ** m
            sums, mass = sums + weights.T @ X, mass + weights.sum(axis=0)
        centers = sums / mass[:, None]
    return centers


def _our_iterations(task: Task, backend: str) -> Any:
    from gpuclust.backends.protocol.fuzzy import Model
    from gpuclust.core.jobs import Workers
    from gpuclust.core.rows import RowSource
    from gpuclust.core.space import Space
    from gpuclust.fuzzy.iteration import State, iterate
    from gpuclust.fuzzy.points import WeightedPoints

    rows = WeightedPoints(RowSource(task.input, Workers(select_backend(backend))), Space())
    start = State(Model(task.given, task.case.options["m"]))
    rows.center_sums(start.model)  # the first pass also validates the rows
    return lambda: iterate(rows.center_sums, start, -1, _ITERATIONS, "euclidean", starts_rounded=True).model.centers


def _skfuzzy_iterations(task: Task) -> Any:
    from skfuzzy import cmeans

    m, columns = task.case.options["m"], task.input.T.astype(np.float64)
    start = _memberships(columns.T, task.given, m).T
    return lambda: cmeans(columns, len(start), m, error=0, maxiter=_ITERATIONS, init=start)[0]


def _cupy_iterations(task: Task) -> Any:
    return lambda: _plain_iterations(task, lambda: [task.input], np.float32)


def _check_centers(task: Task, centers: Any) -> Check:
    X = task.input
    true = _plain_iterations(task, lambda: (X[block].astype(np.float64) for block in checks.blocks(X)), np.float64)
    error = abs(to_host(centers) - to_host(true)).max() / np.sqrt(to_host(X[:10_000]).var(axis=0).sum())
    return Check(bool(error <= 1e-4), f"centres within {error:.0e} of the spread")


def _make_with_new_rows(case: Case, settings: Settings, folder: Path) -> Task:
    task = make_rows(case, settings, folder)
    return replace(task, given=to_host(task.input[:_PREDICTIONS] + task.input[-_PREDICTIONS:] / 2))


def _our_predictions(task: Task, backend: str) -> Any:
    model = gpuclust.MSTClustering(20, radius=None, backend=backend).fit(task.input)
    model.predict(task.given[:1])  # builds the index, which the model keeps
    return lambda: (model.labels_, [model.predict(row[None])[0] for row in task.given])


def _plain_products(task: Task) -> Any:
    return lambda: (np.arange(task.case.n), [(task.input @ row).argmax() for row in task.given])


def _check_predictions(task: Task, result: Any) -> Check:
    """The rows are of unit length, so the largest product marks the nearest."""
    nearest = (to_host(task.input).astype(np.float64) @ task.given.T).argmax(axis=0)
    right = int(np.sum(to_host(result[0])[nearest] == result[1]))
    return Check(right == _PREDICTIONS, f"{right} of {_PREDICTIONS} as their nearest row")


def _make_texts(case: Case, settings: Settings, folder: Path) -> Task:
    return Task(case, *files.documents(case.n))


def _sklearn_vectors(task: Task) -> Any:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    steps = make_pipeline(TfidfVectorizer(min_df=2, sublinear_tf=True), TruncatedSVD(128), Normalizer())
    return lambda: steps.fit_transform(task.input)


def _check_vectors(task: Task, vectors: np.ndarray) -> Check:
    rows = checks.sampled_rows(len(vectors))
    share = np.mean([task.truth[checks.distances_from(vectors, row).argmin()] == task.truth[row] for row in rows[:64]])
    return Check(bool(share >= 0.9), f"nearest document has the same topic for {share:.0%}")


WORKS = {
    "MSTClustering.fit": Work(
        make_rows,
        _ours("MSTClustering"),
        _check_labels(finds_no_groups=True),
        (
            Peer("Lumbermark", "lumbermark", _estimator("lumbermark", "Lumbermark", _told_count)),
            Peer("scikit-learn HDBSCAN", "sklearn", _estimator("sklearn.cluster", "HDBSCAN", _told_size)),
            Peer("flashlib HDBSCAN", "flashlib", _flashlib_hdbscan(_told_size), on_gpu=True),
            Peer("cuML HDBSCAN", "cuml", _estimator("cuml.cluster", "HDBSCAN", _told_size), on_gpu=True),
            Peer(
                "cuML single linkage",
                "cuml",
                _estimator("cuml.cluster", "AgglomerativeClustering", _told_count),
                on_gpu=True,
            ),
            Peer(
                "cuML DBSCAN",
                "cuml",
                _estimator("cuml.cluster", "DBSCAN", lambda task: {"eps": usual_radius(task.input)}),
                on_gpu=True,
            ),
        ),
    ),
    "HDBSCAN.fit": Work(
        make_rows,
        _ours("HDBSCAN"),
        _check_labels(finds_no_groups=False),
        (
            Peer("fast_hdbscan", "fast_hdbscan", _estimator("fast_hdbscan", "HDBSCAN", _told_as_ours)),
            Peer("scikit-learn", "sklearn", _estimator("sklearn.cluster", "HDBSCAN", _parameters)),
            Peer("flashlib", "flashlib", _flashlib_hdbscan(_told_as_ours), on_gpu=True),
            Peer("cuML", "cuml", _estimator("cuml.cluster", "HDBSCAN", _told_as_ours), on_gpu=True),
        ),
    ),
    "DBSCAN.fit": Work(
        make_rows,
        _ours("DBSCAN"),
        lambda task, labels: checks.check_labels(labels, len(task.input), task.truth),
        (
            Peer(
                "scikit-learn",
                "sklearn",
                _estimator("sklearn.cluster", "DBSCAN", lambda task: _parameters(task) | {"n_jobs": -1}),
            ),
            Peer("cuML", "cuml", _estimator("cuml.cluster", "DBSCAN", _parameters), on_gpu=True),
        ),
    ),
    "predict of one row": Work(
        _make_with_new_rows,
        _our_predictions,
        _check_predictions,
        (Peer("one plain product", "numpy", _plain_products),),
        steps=_PREDICTIONS,
    ),
    "FuzzyCMeans.fit": Work(
        make_rows,
        _ours("FuzzyCMeans"),
        _check_labels(finds_no_groups=False),
        (
            Peer("scikit-fuzzy", "skfuzzy", _skfuzzy_fit),
            Peer("scikit-learn KMeans", "sklearn", _estimator("sklearn.cluster", "KMeans", _told_count)),
            Peer("flashlib k-means", "flashlib", _flashlib_kmeans, on_gpu=True),
            Peer("flash-kmeans", "flash_kmeans", _flash_kmeans, on_gpu=True),
            Peer("cuML KMeans", "cuml", _estimator("cuml.cluster", "KMeans", _told_count), on_gpu=True),
        ),
    ),
    "fuzzy iteration": Work(
        _make_with_centers,
        _our_iterations,
        _check_centers,
        (
            Peer("scikit-fuzzy", "skfuzzy", _skfuzzy_iterations),
            Peer("plain CuPy", "cupy", _cupy_iterations, on_gpu=True),
        ),
        steps=_ITERATIONS,
    ),
    "AntClustering.fit": Work(
        make_rows,
        _ours("AntClustering"),
        _check_labels(finds_no_groups=False),
        (
            Peer("UMAP + HDBSCAN", "umap", _umap_hdbscan("umap", "sklearn.cluster")),
            Peer("EVoC", "evoc", _estimator("evoc", "EVoC", lambda task: {})),
            Peer("cuML UMAP + HDBSCAN", "cuml", _umap_hdbscan("cuml.manifold", "cuml.cluster"), on_gpu=True),
        ),
    ),
    "DocumentVectorizer": Work(
        _make_texts,
        lambda task, backend: lambda: gpuclust.DocumentVectorizer().fit_transform(task.input),
        _check_vectors,
        (Peer("scikit-learn", "sklearn", _sklearn_vectors),),
    ),
}
