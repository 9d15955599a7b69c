"""The geometry primitives and their peers."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from bench.speed import checks
from bench.speed.inputs import as_halves, as_tensor, make_rows, usual_radius
from bench.speed.model import Case, Check, Peer, Settings, Task, Work
from gpuclust.backends import select_backend, to_host
from gpuclust.core.duplicates import merge_duplicates
from gpuclust.geometry.tiles import partition

K = 15
_TORCH_DISTANCES_AT_ONCE = 1 << 30
_TILE_ROWS = 1024


def _make_with_radius(case: Case, settings: Settings, folder: Path) -> Task:
    """The Euclidean radius. The option `cosine` gives one for unit rows."""
    task, cosine = make_rows(case, settings, folder), case.options.get("cosine")
    return replace(task, given=(2 * cosine) ** 0.5 if cosine else usual_radius(task.input, K))


def _cdist_chunks(X: Any) -> Any:
    import torch

    return (torch.cdist(chunk, X) for chunk in X.split(max(1, _TORCH_DISTANCES_AT_ONCE // len(X))))


def _flat_index(X: np.ndarray) -> Any:
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return index


def _our_tree(task: Task, backend: str) -> Any:
    options = {"min_samples": task.case.options.get("min_samples", 1), "backend": backend}
    return lambda: tuple(vars(gpuclust.minimum_spanning_tree(task.input, **options)).values())


def _check_tree(task: Task, tree: Any) -> Check:
    if (min_samples := task.case.options.get("min_samples", 1)) > 1:
        return checks.check_reachability_tree(task.input, min_samples, *tree)
    return checks.check_tree(task.input, *tree)


def _quitefastmst(task: Task) -> Any:
    from quitefastmst import mst_euclid

    return lambda: mst_euclid(task.input)[::-1]


# Each gives (indices,) or (indices, distances).
def _our_nearest(task: Task, backend: str) -> Any:
    return lambda: gpuclust.nearest_neighbors(task.input, K, backend=backend)[::-1]


def _sklearn_nearest(task: Task) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return lambda: NearestNeighbors(n_neighbors=K + 1, n_jobs=-1).fit(task.input).kneighbors(task.input)[1:]


def _faiss_nearest(task: Task) -> Any:
    return lambda: _flat_index(task.input).search(task.input, K + 1)[1:]


def _cuml_nearest(task: Task) -> Any:
    from cuml.neighbors import NearestNeighbors

    return lambda: NearestNeighbors(n_neighbors=K + 1).fit(task.input).kneighbors(task.input)[1:]


def _flashlib_nearest(task: Task) -> Any:
    from flashlib import flash_knn

    X = as_halves(task.input)
    return lambda: flash_knn(X, X, K + 1)[1:]


def _torch_nearest(task: Task) -> Any:
    import torch

    X = as_tensor(task.input)
    return lambda: (torch.cat([chunk.topk(K + 1, largest=False).indices for chunk in _cdist_chunks(X)]),)


def _torch_halves_nearest(task: Task) -> Any:
    import torch

    X = as_halves(task.input)

    def search() -> Any:
        terms, chunks = -(X * X).sum(dim=1) / 2, X.split(max(1, 2 * _TORCH_DISTANCES_AT_ONCE // len(X)))
        return (torch.cat([torch.addmm(terms, chunk, X.T).topk(K + 1).indices for chunk in chunks]),)

    return search


def _check_nearest(task: Task, found: Any) -> Check:
    return checks.check_nearest(task.input, K, *found)


# Each gives a function from a row to its neighbours.
def _rows_of_csr(starts: Any, columns: Any) -> Any:
    return lambda row: columns[int(starts[row]) : int(starts[row + 1])]


def _our_radius(task: Task, backend: str) -> Any:
    cosine = task.case.options.get("cosine")
    radius, metric = (cosine, "cosine") if cosine else (task.given, "euclidean")

    def search() -> Any:
        graph = gpuclust.radius_neighbors(task.input, radius, metric=metric, backend=backend)
        return _rows_of_csr(graph.indptr, graph.indices)

    return search


def _sklearn_radius(task: Task) -> Any:
    from sklearn.neighbors import NearestNeighbors

    searcher = NearestNeighbors(radius=task.given, n_jobs=-1)
    return lambda: searcher.fit(task.input).radius_neighbors(task.input)[1].__getitem__


def _faiss_radius(task: Task) -> Any:
    return lambda: _rows_of_csr(*_flat_index(task.input).range_search(task.input, task.given**2)[::2])


def _flashlib_radius(task: Task) -> Any:
    """flashlib has no radius search. Like its DBSCAN, this filters each row's 32 nearest."""
    from flashlib import flash_knn

    X = as_halves(task.input)

    def search() -> Any:
        squared, indices = flash_knn(X, X, 32)
        return lambda row: indices[row][squared[row] <= task.given**2]

    return search


def _torch_radius(task: Task) -> Any:
    X = as_tensor(task.input)

    def search() -> Any:
        rows = max(1, _TORCH_DISTANCES_AT_ONCE // len(X))
        pairs = [(chunk <= task.given).nonzero() for chunk in _cdist_chunks(X)]
        return lambda row: pairs[row // rows][pairs[row // rows][:, 0] == row % rows, 1]

    return search


def _our_duplicates(task: Task, backend: str) -> Any:
    engine = select_backend(backend)
    return lambda: merge_duplicates(engine.arrays.asarray(task.input), engine).of_row


def _numpy_duplicates(task: Task) -> Any:
    return lambda: np.unique(task.input, axis=0, return_inverse=True)[1].ravel()


def _check_duplicates(task: Task, groups: Any) -> Check:
    X, rows = task.input, checks.sampled_rows(len(task.input))[:16]
    groups = checks.module_of(X).asarray(groups if checks.is_on_device(X) else to_host(groups))
    agree = all(bool(((X[row] == X).all(axis=1) == (groups == groups[row])).all()) for row in rows)
    return Check(agree, f"exact on {len(rows)} rows" if agree else "wrong groups")


def _our_tiles(task: Task, backend: str) -> Any:
    engine = select_backend(backend)
    return partial(partition, engine.arrays.asarray(task.input), _TILE_ROWS, engine)


def _check_tiles(task: Task, tiles: Any) -> Check:
    sizes = np.diff(to_host(tiles.starts))
    covers = (
        sizes.sum() == len(task.input) and (np.bincount(to_host(tiles.order), minlength=len(task.input)) == 1).all()
    )
    return Check(bool(covers and sizes.min() > 0 and sizes.max() <= _TILE_ROWS), f"{len(sizes):,} tiles")


WORKS = {
    "minimum_spanning_tree": Work(
        make_rows,
        _our_tree,
        _check_tree,
        (
            Peer("quitefastmst", "quitefastmst", _quitefastmst),
            Peer("faiss, 15 nearest", "faiss", _faiss_nearest, check=_check_nearest),
        ),
    ),
    "nearest_neighbors": Work(
        make_rows,
        _our_nearest,
        _check_nearest,
        (
            Peer("faiss", "faiss", _faiss_nearest),
            Peer("scikit-learn", "sklearn", _sklearn_nearest),
            Peer("flashlib", "flashlib", _flashlib_nearest, on_gpu=True),
            Peer("cuML", "cuml", _cuml_nearest, on_gpu=True),
            Peer("torch.cdist", "torch", _torch_nearest, on_gpu=True),
            Peer("PyTorch float16", "torch", _torch_halves_nearest, on_gpu=True),
        ),
    ),
    "radius_neighbors": Work(
        _make_with_radius,
        _our_radius,
        lambda task, neighbors_of: checks.check_radius(task.input, task.given, neighbors_of),
        (
            Peer("faiss", "faiss", _faiss_radius),
            Peer("scikit-learn", "sklearn", _sklearn_radius),
            Peer("flashlib", "flashlib", _flashlib_radius, on_gpu=True),
            Peer("torch.cdist", "torch", _torch_radius, on_gpu=True),
        ),
    ),
    "merge_duplicates": Work(
        make_rows, _our_duplicates, _check_duplicates, (Peer("numpy.unique", "numpy", _numpy_duplicates),)
    ),
    "partition": Work(make_rows, _our_tiles, _check_tiles),
}
