"""Large jobs: a file larger than the memory allowed, two workers against one, and commands at ten times their size.

python -m bench.scaling [file] [commands] [workers]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench.datasets import blobs, matrix
from bench.speed import files

_COLUMNS, _CLUSTERS, _ROWS_AT_ONCE = 128, 20, 100_000
_FIT_A_FILE = """
import sys, numpy as np, gpuclust
model = gpuclust.FuzzyCMeans(backend="cpu", memory_limit="1GB").fit(np.load(sys.argv[1], mmap_mode="r"))
np.save(sys.argv[2], model.labels_)
"""
_COMMANDS = {
    "table": ("table.csv", 10_000, "rows × 16", lambda path, n: files.write_table(path, n, 16)),
    "logs": ("access.log", 1_000_000, "lines", files.write_log),
    "docs": ("documents.jsonl", 10_000, "documents", files.write_documents),
}


def watched(*arguments: Any) -> tuple[float, int]:
    """(seconds, peak bytes) of a Python process. Pages of mapped files, which the system may drop, are not its own."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            held = process.memory_info()
            peak = max(peak, held.rss - getattr(held, "shared", 0))
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, peak


def large_file(folder: Path, scale: float) -> None:
    n = _ROWS_AT_ONCE * max(1, round(scale * 6e9 / (4 * _COLUMNS * _ROWS_AT_ONCE)))
    path, random = folder / "rows.npy", np.random.default_rng(0)
    centres, truth = random.uniform(-10, 10, (_CLUSTERS, _COLUMNS)).astype(np.float32), random.integers(0, _CLUSTERS, n)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (n, _COLUMNS)})
        for labels in truth.reshape(-1, _ROWS_AT_ONCE):
            file.write((centres[labels] + random.standard_normal((len(labels), _COLUMNS), np.float32)).data)
    command = ("-m", "gpuclust", "table", path, "--method", "fuzzy", "--memory-limit", "1GB", "--backend", "cpu")
    runs = {
        "`FuzzyCMeans.fit`": (("-c", _FIT_A_FILE, path, folder / "labels.npy"), lambda: np.load(folder / "labels.npy")),
        "`gpuclust table --method fuzzy`": ((*command, "-o", folder / "out"), lambda: _clusters_in(folder / "out")),
    }
    title = f"{path.stat().st_size / 1e9:.1f} GB, {n:,} × {_COLUMNS}"
    print(f"\n| {title} | time | own memory | ARI |\n| --- | --- | --- | --- |")
    for name, (arguments, read_labels) in runs.items():
        seconds, peak = watched(*arguments)
        print(f"| {name} | {seconds:.1f} s | {peak / 1e6:,.0f} MB | {adjusted_rand_score(truth, read_labels()):.3f} |")


def _clusters_in(folder: Path) -> np.ndarray:
    return np.loadtxt(folder / "labels.csv", np.int32, delimiter=",", skiprows=1, usecols=1)


def two_workers(folder: Path, scale: float) -> None:
    from gpuclust.core.distributed.cluster import local_cluster, spread

    def sized(n: int) -> int:
        return max(2000, int(scale * n))

    def tree(rows: Any) -> np.ndarray:
        return gpuclust.minimum_spanning_tree(rows, backend="cpu").edges

    def labels(estimator: Any) -> Any:
        return lambda rows: estimator.set_params(backend="cpu").fit_predict(rows)

    cases = [
        ("spanning tree, uniform", matrix("uniform", sized(80_000), 32), tree),
        ("`MSTClustering.fit`, blobs", matrix("blobs", sized(200_000), 32), labels(gpuclust.MSTClustering())),
        ("`FuzzyCMeans.fit`, 100 blobs", blobs(sized(8_000_000), 32, 100)[0], labels(gpuclust.FuzzyCMeans())),
    ]
    print("\n| work | one worker | two workers | speed-up | one process, all cores |\n| --- | --- | --- | --- | --- |")
    for name, rows, work in cases:
        expected, alone = _timed(work, rows)
        times = []
        for count in (1, 2):
            with local_cluster(count) as client, spread(rows, client) as array:
                found, seconds = _timed(work, array)
                np.testing.assert_array_equal(found, expected)
                times.append(seconds)
        size = "{:,} × {}".format(*rows.shape)
        print(f"| {name}, {size} | {times[0]:.1f} s | {times[1]:.1f} s | {times[0] / times[1]:.2f}× | {alone:.1f} s |")


def _timed(work: Any, rows: Any) -> tuple[np.ndarray, float]:
    """The median of three runs, which leaves out the first one's imports."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = work(rows)
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def commands(folder: Path, scale: float) -> None:
    print("\n| command | input | time | own memory | clusters |\n| --- | --- | --- | --- | --- |")
    for command, (name, usual, unit, write) in _COMMANDS.items():
        for n in (max(1000, int(scale * usual)) * times for times in (1, 10)):
            write(folder / name, n)
            runs = {command: (command,)} | ({"predict": ("predict", folder / command)} if command == "table" else {})
            for run, start in runs.items():
                seconds, peak = watched("-m", "gpuclust", *start, folder / name, "--backend", "cpu", "-o", folder / run)
                clusters = len(json.loads((folder / run / "summary.json").read_text())["clusters"])
                print(f"| `gpuclust {run}` | {n:,} {unit} | {seconds:.1f} s | {peak / 1e6:,.0f} MB | {clusters} |")


def main() -> None:
    # Workers come last: Dask leaves its thread limits in this process's environment.
    parts = {"file": large_file, "commands": commands, "workers": two_workers}
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    for part in sorted(options.parts or parts, key=list(parts).index):
        with TemporaryDirectory() as folder:
            parts[part](Path(folder), options.scale)


if __name__ == "__main__":
    main()
