"""A run from files to result: read, fit or predict, describe, write, print."""

import sys
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from gpuclust import progress
from gpuclust.backends import to_host
from gpuclust.backends.memory import limited_to
from gpuclust.cli import terminal
from gpuclust.cli.cluster import HandOver, workplace
from gpuclust.cli.options import Job, Settings, flag, in_flags
from gpuclust.errors import InputError
from gpuclust.persistence import models
from gpuclust.persistence.labels import write_labels
from gpuclust.persistence.output import LABELS, MODEL, REPORT, ResultFolder, summary_text
from gpuclust.persistence.runs import RunModel, read_input
from gpuclust.report.explanation import Report
from gpuclust.report.words import counted, printable, settings_of

ESTIMATORS = {"mst": "MSTClustering", "fuzzy": "FuzzyCMeans", "ants": "AntClustering"}
_NUMBER_OR_WORD = ("radius", "m", "granularity")


def fit_run(kind: str, paths: list[Path], method: str, settings: Settings, job: Job, **reading: Any) -> None:
    folder = ResultFolder(job.output, (LABELS, REPORT, MODEL), paths) if job.output else None
    estimator = _estimator(method, settings)
    with _working(job, estimator) as (warnings, hand_over):
        dataset = read_input(kind, paths, **reading)
        estimator.set_params(metric=settings.metric or dataset.metric)
        with progress.task("Clustering"):
            estimator.fit(features := hand_over(dataset.features))
        if hasattr(estimator, "training_rows_"):
            estimator.training_rows_ = dataset.features  # neither a second copy, nor to be fetched from a cluster
        with progress.task("Describing clusters"):
            report = Report(estimator, dataset, source=_source(paths), warnings=warnings)
        model = RunModel(kind, dataset.recipe, estimator, tuple(cluster.name for cluster in report.clusters))
        summary = _summary(kind, paths, report) | {"backend": estimator.backend_} | report.to_dict()
        if folder is not None:
            _write(folder, report, summary, _assign(estimator, features)[1] if method == "fuzzy" else None, model)
    _print(report, summary, job)


def predict_run(run: Path, paths: list[Path], job: Job, layouts: dict[str, dict[str, Any]]) -> None:
    """`layouts` has the reader's options for each kind of run."""
    folder = ResultFolder(job.output, (LABELS, REPORT), paths) if job.output else None
    model = models.load(run)
    if not isinstance(model, RunModel):
        raise InputError(f"{run} was saved from Python and does not know how to read files; use gpuclust.load")
    reading = layouts[model.kind]
    for name, value in ChainMap(*layouts.values()).items():
        if value is not None and name not in reading:
            raise InputError(f"{flag(name)} does not apply to a {model.kind} run")
    with _working(job, model.estimator) as (warnings, hand_over):
        dataset = model.read(paths, **reading)
        with progress.task("Assigning"):
            features = hand_over(dataset.features) if dataset.usable.any() else dataset.features
            labels, memberships = _assign(model.estimator, features)
        report = Report(
            model.estimator,
            dataset,
            predicted=labels,
            names=model.cluster_names,
            source=_source(paths),
            warnings=warnings,
        )
        summary = _summary("predict", paths, report) | report.to_dict()
        if folder is not None:
            _write(folder, report, summary, memberships)
    _print(report, summary, job)


def _estimator(method: str, settings: Settings) -> Any:
    estimator = getattr(gpuclust, ESTIMATORS[method])()
    for name, value in asdict(settings).items():
        if value is None:
            continue
        if name not in estimator.get_params():
            raise InputError(f"{flag(name)} does not apply to --method {method}")
        if method == "ants" and name in ("radius", "alpha") and settings.rule != "classic":
            raise InputError(f"{flag(name)} applies to ants only with --rule classic")
        if name in _NUMBER_OR_WORD:
            with suppress(ValueError):
                value = None if value == "none" else float(value)
        estimator.set_params(**{name: value})
    return estimator


@contextmanager
def _working(job: Job, estimator: Any) -> Iterator[tuple[list[str], HandOver]]:
    """Where and within what limits the work runs. Yields the warnings that it gives, and the way there."""
    try:
        with terminal.plain_warnings() as warnings, terminal.progress_bars(), limited_to(job.memory_limit):
            estimator.set_params(backend=job.backend)
            with workplace(job) as hand_over:
                yield warnings, hand_over
    except InputError as error:
        raise InputError(in_flags(str(error))) from error


def _source(paths: Sequence[Path]) -> str:
    """The input in a few words, for the top of the report."""
    names = ["standard input" if str(path) == "-" else path.resolve().name for path in paths]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {counted(len(names) - 1, 'more file')}"


def _summary(command: str, paths: Sequence[Path], report: Report) -> dict[str, Any]:
    return {
        "gpuclust_version": gpuclust.__version__,
        "command": command,
        "inputs": list(map(str, paths)),
        "method": next(method for method, name in ESTIMATORS.items() if name == type(report.estimator).__name__),
        "parameters": settings_of(report.estimator),
    }


def _assign(estimator: Any, features: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's label and, from fuzzy c-means, its membership."""
    is_fuzzy = hasattr(estimator, "predict_with_membership")
    if not features.shape[0]:
        return np.zeros(0, np.int32), np.zeros(0) if is_fuzzy else None
    return estimator.predict_with_membership(features) if is_fuzzy else (estimator.predict(features), None)


def _write(
    folder: ResultFolder,
    report: Report,
    summary: dict[str, Any],
    memberships: np.ndarray | None,
    model: RunModel | None = None,
) -> None:
    columns = {} if memberships is None else {"membership": memberships}
    if report.positions is not None:
        columns = dict(zip("xy", np.where(report.labels >= 0, to_host(report.positions).T, np.nan), strict=True))
    with folder.replacing(summary) as partial:
        write_labels(partial / LABELS, report.dataset, report.labels, columns)
        with progress.task("Writing the report"):
            report.to_html(partial / REPORT)
            if model is not None:
                models.save(model, partial / MODEL)


def _print(report: Report, summary: dict[str, Any], job: Job) -> None:
    if job.json:
        sys.stdout.write(summary_text(summary))
        return
    terminal.print_report(report)
    advice = "Add -o DIR to keep the labels and get a report."
    if job.output is not None:
        advice = f"Open {job.output / REPORT}; each {report.nouns.item}'s label is in {job.output / LABELS}"
    print("\n" + printable(advice))
