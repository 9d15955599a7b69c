"""A command's run: check the place for the result, work, write, print."""

import sys
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpuclust.api.result import FIT_FILES, PREDICTION_FILES, ClusterResult
from gpuclust.api.run import Run
from gpuclust.backends.memory import limited_to
from gpuclust.cli import terminal
from gpuclust.cli.options import JobOptions, MethodOptions, flag, in_flags
from gpuclust.cli.workplace import workplace
from gpuclust.errors import InputError
from gpuclust.persistence import models
from gpuclust.persistence.output import LABELS, MODEL, REPORT, ResultFolder, summary_text
from gpuclust.persistence.runs import RunModel
from gpuclust.report.words import printable


def fit_run(
    kind: str, paths: list[Path], method: str, settings: MethodOptions, job: JobOptions, **reading: Any
) -> None:
    folder = ResultFolder(job.output, FIT_FILES, paths) if job.output else None
    given = {name: value for name, value in reading.items() if value is not None}
    with terminal.plain_warnings() as warnings, _working(job, paths, given, warnings) as run:
        result = run.fit(kind, method, settings.given() | {"backend": job.backend})
        summary = _write(result, folder, job)
    _print(result, summary, job)


def predict_run(source: Path, paths: list[Path], job: JobOptions, layouts: dict[str, dict[str, Any]]) -> None:
    """`layouts` has the reader's options for each kind of run."""
    model_file = source / MODEL if source.is_dir() else source
    folder = ResultFolder(job.output, PREDICTION_FILES, [*paths, model_file]) if job.output else None
    with terminal.plain_warnings() as warnings:
        model = models.load(source)
        if not isinstance(model, RunModel):
            raise InputError(f"{source} was saved from Python and does not know how to read files; use gpuclust.load")
        given = {name: value for name, value in ChainMap(*layouts.values()).items() if value is not None}
        if foreign := sorted(given.keys() - layouts[model.kind].keys()):
            raise InputError(f"{flag(foreign[0])} does not apply to a {model.kind} run")
        model.estimator.set_params(backend=job.backend)
        with _working(job, paths, given, warnings) as run:
            result = run.predict(model)
            summary = _write(result, folder, job)
    _print(result, summary, job)


@contextmanager
def _working(job: JobOptions, paths: list[Path], reading: dict[str, Any], warnings: Sequence[str]) -> Iterator[Run]:
    """The run, in the place and within the limits that `job` names."""
    try:
        with terminal.progress_bars(), limited_to(job.memory_limit), workplace(job) as hand_over:
            yield Run(paths, reading, paths, job.report_rows, warnings, hand_over, is_command=True)
    except InputError as error:
        raise InputError(in_flags(str(error))) from error


def _write(result: ClusterResult, folder: ResultFolder | None, job: JobOptions) -> dict[str, Any]:
    summary = result.summary() if folder or job.json else {}
    if folder is not None:
        result.write(folder, summary)
    return summary


def _print(result: ClusterResult, summary: dict[str, Any], job: JobOptions) -> None:
    if job.json:
        sys.stdout.write(summary_text(summary))
        return
    terminal.print_report(result.report)
    advice = "Add -o DIR to keep the labels and get a report."
    if job.output is not None:
        advice = f"Open {job.output / REPORT}; each {result.report.nouns.item}'s label is in {job.output / LABELS}"
    print("\n" + printable(advice))
