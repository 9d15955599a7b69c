"""An estimator's first fit in a new process, with empty kernel caches. Run as a module, it is that process."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import gpuclust
from bench import datasets
from bench.speed import checks
from bench.speed.commands import Finished, run_program
from bench.speed.model import Case, Check, Settings, Task, Work


def _make(case: Case, settings: Settings, folder: Path) -> Task:
    rows, groups = datasets.blobs(case.n, case.d)
    np.save(folder / "rows.npy", rows)
    return Task(case, folder / "rows.npy", groups)


def _prepare(task: Task, backend: str) -> Any:
    def run() -> Finished:
        with TemporaryDirectory() as cache:
            empty = {"CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
            arguments = (task.case.options["estimator"], backend, task.input)
            finished = run_program(sys.executable, "-m", __name__, *arguments, env=os.environ | empty)
        return Finished(finished.output, finished.peak_bytes, float(finished.output))

    return run


def _check(task: Task, _: Finished) -> Check:
    return checks.check_labels(np.load(task.input.with_name("labels.npy")), task.case.n, task.truth, 0.9)


WORKS = {"first fit": Work(_make, _prepare, _check, is_command=True, warms_up=False)}

if __name__ == "__main__":
    name, backend, path = sys.argv[1:]
    estimator, rows = getattr(gpuclust, name)(backend=backend), np.load(path)
    if name == "DBSCAN":
        estimator.eps = 1.25 * rows.shape[1] ** 0.5  # a little under the usual distance within a blob
    start = time.perf_counter()
    labels = estimator.fit(rows).labels_
    print(time.perf_counter() - start)
    np.save(Path(path).with_name("labels.npy"), labels)
