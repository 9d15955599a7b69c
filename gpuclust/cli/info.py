"""`gpuclust info`: what is installed, and whether the kernels agree with their NumPy twins."""

import json
import platform
from collections.abc import Callable
from importlib.metadata import distributions
from typing import Any

import numpy as np

import gpuclust
from gpuclust import progress
from gpuclust.backends import CPU
from gpuclust.backends.dispatch import CUDA, cuda_problem, warm_cuda
from gpuclust.backends.memory import format_size
from gpuclust.cli import terminal

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "duckdb", "pyarrow", "cupy", "dask")
_ROWS = 300


def _blobs(dimensions: int) -> np.ndarray:
    random = np.random.default_rng(0)
    centers = 12 * np.eye(3, dimensions)
    return (centers[np.arange(_ROWS) % 3] + random.normal(size=(_ROWS, dimensions))).astype(np.float32)


_Work = Callable[[np.ndarray, str], np.ndarray]  # takes rows and a backend
_SEARCHES: dict[str, _Work] = {
    "nearest neighbours": lambda rows, on: gpuclust.nearest_neighbors(rows, 5, backend=on)[0],
    "radius search": lambda rows, on: gpuclust.radius_neighbors(rows, rows.shape[1] ** 0.5, backend=on).toarray(),
    "spanning tree": lambda rows, on: gpuclust.minimum_spanning_tree(rows, backend=on).weights,
}
# The work, the number of dimensions (few and many take different kernels), and the tolerance.
CHECKS: dict[str, tuple[_Work, int, float]] = {
    **{f"{name}, {d} dimensions": (work, d, 1e-5) for name, work in _SEARCHES.items() for d in (3, 40)},
    "tree cutting": (lambda rows, on: gpuclust.MSTClustering(3, backend=on).fit_predict(rows), 8, 0),
    "fuzzy c-means": (
        lambda rows, on: gpuclust.FuzzyCMeans(3, tol=1e-6, backend=on).fit(rows).cluster_centers_,
        8,
        1e-3,
    ),
    "ant moves": (lambda rows, on: gpuclust.AntClustering(granularity=0.2, backend=on).fit_predict(rows), 8, 0),
}


def show_info(as_json: bool, warm: bool) -> bool:
    """Print the facts. False if a check failed."""
    with terminal.as_a_command(), terminal.progress_bars():
        problem, checks = cuda_problem(), {}
        if warm:
            warm_cuda()
        with progress.task("Checking kernels", len(CHECKS)) as advance:
            for name, check in CHECKS.items():
                checks[name] = _verdict(*check, on_gpu=problem is None)
                advance(1)
    facts = {
        "versions": _versions(),
        "backends": {
            "cpu": f"{platform.machine()}, {format_size(CPU.arrays.available_bytes())} free",
            "cuda": f"unavailable: {problem}" if problem else _card(),
        },
        "checks": checks,
    }
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        terminal.print_sections(facts)
    return not any(verdict.startswith("FAILED") for verdict in checks.values())


def _verdict(work: _Work, dimensions: int, tolerance: float, on_gpu: bool) -> str:
    rows = _blobs(dimensions)
    try:
        twin = work(rows, "cpu")
        if not on_gpu:
            return "runs on the CPU; no GPU to compare"
        result = work(rows, "cuda")
    except Exception as error:  # this command exists to report a broken installation, whatever it raises
        return f"FAILED: {type(error).__name__}: {error}"
    agree = result.shape == twin.shape and np.allclose(result, twin, rtol=tolerance, atol=tolerance)
    return "ok: the GPU agrees with the CPU" if agree else "FAILED: the GPU differs from the CPU"


def _versions() -> dict[str, Any]:
    versions = {"gpuclust": gpuclust.__version__, "python": platform.python_version()}
    installed = {str(each.name).lower(): each for each in distributions()}
    for library in _LIBRARIES:
        # CuPy's name ends in its CUDA version.
        names = [name for name in installed if name == library or name.startswith(f"{library}-cuda")]
        versions |= {name: installed[name].version for name in names} or {library: "not installed"}
    return versions


def _card() -> str:
    runtime = CUDA.xp.cuda.runtime
    card, driver = runtime.getDeviceProperties(runtime.getDevice()), runtime.driverGetVersion()
    return (
        f"{card['name'].decode()}, compute capability {card['major']}.{card['minor']}, "
        f"{format_size(CUDA.arrays.available_bytes())} free, driver for CUDA {driver // 1000}.{driver % 1000 // 10}"
    )
