"""The rows of a case."""

from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from bench import datasets
from bench.speed import checks
from bench.speed.model import Case, Settings, Task, Unavailable
from gpuclust.backends import select_backend, to_host

GENERATED, REAL = "generated embeddings", "real embeddings"
SPATIAL = {"geonames": (234_908, 2), "osd_scene": (175_178, 3)}
USUAL_WIDTH = 384


def make_rows(case: Case, settings: Settings, folder: Path) -> Task:
    xp = select_backend(settings.backend).xp
    rows, truth = _rows_and_groups(case, settings, xp)
    rows = xp.asarray(rows, case.options.get("dtype"), "C")
    return Task(case, rows, None if truth is None else to_host(truth))


def _rows_and_groups(case: Case, settings: Settings, xp: Any) -> tuple[Any, Any]:
    kind, n, d = case.kind, case.n, case.d
    if kind == "blobs":
        return datasets.blobs(n, d, case.options.get("clusters", 20), xp=xp)
    if kind == "unequal blobs":
        return datasets.unequal_blobs(n, d, xp=xp)
    if kind in datasets.KINDS:
        return datasets.matrix(kind, n, d, xp=xp), np.zeros(n, int) if kind == "uniform" else None
    if kind == GENERATED:
        rows, fields = datasets.embeddings(n, max(d, USUAL_WIDTH), xp=xp)
        return _reduced(rows, d, xp), fields
    if kind == REAL and settings.embeddings:
        stored = datasets.stored_rows(settings.embeddings)
        rows = xp.asarray(stored[np.sort(np.random.default_rng(0).choice(len(stored), n, replace=False))], np.float32)
        return _reduced(rows / xp.sqrt((rows * rows).sum(axis=1, keepdims=True)), d, xp), None
    if settings.data is None:
        raise Unavailable("needs --data")
    if kind in SPATIAL:
        stored = datasets.stored_rows(settings.data / "spatial" / f"{kind}.npz")
        return stored[:: max(1, len(stored) // n)][:n], None
    corpus = datasets.corpus(settings.data, kind)
    return gpuclust.DocumentVectorizer().fit_transform(corpus.texts[:n]), corpus.labels[:n]


def _reduced(rows: Any, d: int, xp: Any) -> Any:
    """The first d principal components."""
    if d == rows.shape[1]:
        return rows
    axes = np.linalg.eigh(np.cov(to_host(rows[:: len(rows) // 20_000 + 1]).T))[1][:, : -d - 1 : -1]
    return rows @ xp.asarray(axes, np.float32, "C")


def usual_radius(X: Any, neighbors: int = 15) -> float:
    """A radius that holds this many neighbours for a middling row."""
    xp, rows = checks.module_of(X), checks.sampled_rows(len(X))[:9]
    return float(
        np.median([float(xp.sort(checks.distances_from(X, row))[min(neighbors, len(X) - 1) - 1]) for row in rows])
    )


def as_tensor(X: Any) -> Any:
    import torch

    return torch.from_dlpack(X)


def as_halves(X: Any) -> Any:
    """For the peers that are fastest on float16. The cast is not timed, and their error shows in the check."""
    return as_tensor(X).half()
