"""The hardware and versions that a run's figures belong to."""

import platform
import re
import shutil
import subprocess
from datetime import date
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import psutil
from joblib import cpu_count

import gpuclust
from gpuclust.backends.memory import format_size

_PACKAGES = (
    *("numpy", "scipy", "scikit-learn", "duckdb", "cupy"),
    *("quitefastmst", "lumbermark", "faiss", "scikit-fuzzy", "umap-learn", "cuml", "flashlib", "flash-kmeans", "torch"),
    *("fast-hdbscan", "evoc"),
)


def describe(backend: str) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    hardware = {
        "CPU": f"{model[1] if model else platform.machine()}, {cpu_count()} cores",
        "memory": format_size(psutil.virtual_memory().total),
        "system": f"{platform.system()} {platform.machine()}",
    }
    facts = {"date": date.today().isoformat(), "backend": backend, "hardware": hardware, "versions": _versions()}
    if backend == "cuda":
        import cupy as cp

        from bench.speed.kernels import ceilings

        card, driver = (
            cp.cuda.runtime.getDeviceProperties(cp.cuda.runtime.getDevice()),
            cp.cuda.runtime.driverGetVersion(),
        )
        hardware["GPU"] = f"{card['name'].decode()}, driver for CUDA {driver // 1000}.{driver % 1000 // 10}"
        facts["ceilings"] = ceilings()
        cp.get_default_memory_pool().free_all_blocks()
    return facts


def _versions() -> dict[str, str]:
    # CuPy, cuML and faiss have the CUDA version or "cpu" at the end of their names.
    installed = {
        re.sub(r"-(cu\w*\d\w*|[cg]pu)$", "", str(each.name).lower().replace("_", "-")): each.version
        for each in distributions()
    }
    versions = {"gpuclust": gpuclust.__version__, "Python": platform.python_version()}
    versions |= {name: installed.get(name, "not installed") for name in _PACKAGES}
    versions["GoAccess"] = "not installed"
    if shutil.which("goaccess"):
        versions["GoAccess"] = subprocess.check_output(["goaccess", "--version"], text=True).split()[2].rstrip(".")
    return versions
