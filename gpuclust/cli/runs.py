"""A command's run: check the place for the result, work, write, print."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpuclust.api.result import FIT_FILES, PREDICTION_FILES, ClusterResult
from gpuclust.api.run import Run
from gpuclust.backends.memory import limited_to
from gpuclust.cli import terminal
from gpuclust.cli.options import JobOptions, MethodOptions
from gpuclust.cli.overview import print_report
from gpuclust.cli.workplace import workplace
from gpuclust.core.wording import printable
from gpuclust.errors import InputError, parameter
from gpuclust.persistence import models
from gpuclust.persistence.output import LABELS, MODEL, REPORT, ResultFolder, summary_text
from gpuclust.persistence.runs import RunModel, reading_options


def fit_run(
    kind: str, files: list[Path], job: JobOptions, method: str, settings: MethodOptions, **reading: Any
) -> None:
    folder = ResultFolder(job.output, FIT_FILES, files) if job.output else None
    parameters = settings.given() | {"backend": job.backend}
    with terminal.as_a_command() as warnings:
        _carry_out(lambda run: run.fit(kind, method, parameters), files, _given(reading), warnings, job, folder)


def predict_run(source: Path, files: list[Path], job: JobOptions, **reading: Any) -> None:
    model_file = source / MODEL if source.is_dir() else source
    folder = ResultFolder(job.output, PREDICTION_FILES, [*files, model_file]) if job.output else None
    with terminal.as_a_command() as warnings:
        model = models.load(source)
        if not isinstance(model, RunModel):
            raise InputError(f"{source} was saved from Python and does not know how to read files; use gpuclust.load")
        if foreign := _given(reading).keys() - reading_options(model.kind):
            raise InputError(f"{parameter(min(foreign))} does not apply to a {model.kind} run")
        model.estimator.set_params(backend=job.backend)
        _carry_out(lambda run: run.predict(model), files, _given(reading), warnings, job, folder)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _carry_out(
    work: Callable[[Run], ClusterResult],
    files: list[Path],
    reading: dict[str, Any],
    warnings: Sequence[str],
    job: JobOptions,
    folder: ResultFolder | None,
) -> None:
    """In the place and within the limits that `job` names."""
    with terminal.progress_bars(), limited_to(job.memory_limit), workplace(job) as hand_over:
        result = work(Run(files, reading, files, job.report_rows, warnings, hand_over))
        summary = result.summary() if folder or job.json else {}
        if folder is not None:
            result.write(folder, summary)
    if job.json:
        sys.stdout.write(summary_text(summary))
        return
    print_report(result.report)
    advice = "Add -o DIR to keep the labels and get a report."
    if job.output is not None:
        advice = f"Open {job.output / REPORT}; each {result.report.nouns.item}'s label is in {job.output / LABELS}"
    print("\n" + printable(advice))
