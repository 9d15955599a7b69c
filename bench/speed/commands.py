"""The commands, from the start of the process to its exit."""

import csv
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np

from bench.speed import checks, files, memory
from bench.speed.model import Case, Check, Peer, Settings, Task, Work

_GPUCLUST = (sys.executable, "-m", "gpuclust")


@dataclass(frozen=True)
class Finished:
    output: str
    peak_bytes: int | None
    seconds: float | None = None  # if the program timed itself


def run_program(*arguments: Any, env: dict[str, str] | None = None) -> Finished:
    peaks, has_ended = [], Event()

    def watch() -> None:
        while not has_ended.wait(0.02):
            peaks.append(memory.peak_resident(process.pid))

    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, arguments)), text=True, env=env, **pipes) as process:
        Thread(target=watch, daemon=True).start()
        output, errors = process.communicate()
        has_ended.set()
    if process.returncode:
        raise RuntimeError(errors.strip().rpartition("\n")[2] or f"exit status {process.returncode}")
    return Finished(output, max(filter(None, peaks), default=None))


def _make_file(name: str, write: Callable[..., dict[str, int]]) -> Callable[[Case, Settings, Path], Task]:
    return lambda case, _, folder: Task(case, folder / name, write(folder / name, *filter(None, (case.n, case.d))))


def _clustering(*command: Any) -> Callable[[Task, str], Any]:
    # Users leave the backend to "auto", which starts a GPU only where that pays.
    return lambda task, backend: partial(
        run_program,
        *(*_GPUCLUST, *command, task.input, "-o", task.input.with_name("out")),
        *("--backend", "cpu" if backend == "cpu" else "auto"),
    )


def _predict(task: Task, backend: str) -> Any:
    _clustering("table")(task, backend)()
    run = task.input.with_name("out").rename(task.input.with_name("run"))
    return _clustering("predict", run)(task, backend)


def _goaccess(task: Task) -> Any:
    report = task.input.with_name("goaccess.json")
    return partial(run_program, "goaccess", task.input, "--log-format=COMBINED", "--no-progress", "-o", report)


def _check_labels_file(task: Task, _: Finished) -> Check:
    with (task.input.with_name("out") / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    truth = np.array([task.truth[row["id"].split()[0]] for row in rows])
    if len(rows) < 0.95 * len(task.truth):  # robots get no label
        return Check(False, f"only {len(rows):,} labels")
    return checks.check_labels(np.array([int(row["cluster"]) for row in rows]), len(rows), truth, 0.9)


def _check_log_run(task: Task, finished: Finished) -> Check:
    if not (report := task.input.with_name("goaccess.json")).exists():
        return _check_labels_file(task, finished)
    read = json.loads(report.read_text())["general"]["valid_requests"]
    return Check(read == task.case.n, f"read {read:,} lines")


def _printing(argument: str, expected: str) -> Work:
    return Work(
        lambda case, *_: Task(case, None),
        lambda task, backend: partial(run_program, *_GPUCLUST, argument),
        lambda _, finished: Check(expected in finished.output, f"printed {len(finished.output.splitlines())} lines"),
        is_command=True,
    )


_make_table = _make_file("table.csv", files.write_table)
WORKS = {
    "gpuclust --help": _printing("--help", "table"),
    "gpuclust info": _printing("info", "numpy"),
    "gpuclust table": Work(_make_table, _clustering("table"), _check_labels_file, is_command=True),
    "gpuclust predict": Work(_make_table, _predict, _check_labels_file, is_command=True),
    "gpuclust logs": Work(
        _make_file("access.log", files.write_log),
        _clustering("logs"),
        _check_log_run,
        (Peer("GoAccess", "goaccess", _goaccess),),
        is_command=True,
    ),
    "gpuclust docs": Work(
        _make_file("documents.jsonl", files.write_documents), _clustering("docs"), _check_labels_file, is_command=True
    ),
}
