"""What a run gives: labels, a profile, a report, a model, and the folder that holds them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

import gpuclust
from gpuclust import progress
from gpuclust.api.inputs import frame_library, paths_in
from gpuclust.backends import to_host
from gpuclust.persistence import models
from gpuclust.persistence.labels import all_labels, write_labels, write_profile
from gpuclust.persistence.output import CLUSTERS, LABELS, MODEL, REPORT, ResultFolder
from gpuclust.persistence.runs import RunModel
from gpuclust.report.explanation import Report
from gpuclust.report.words import settings_of

if TYPE_CHECKING:
    from gpuclust.api.run import Run

PREDICTION_FILES = (LABELS, CLUSTERS, REPORT)
FIT_FILES = (*PREDICTION_FILES, MODEL)


class ClusterResult:
    """The clusters that `gpuclust.cluster` found. A notebook shows it as its report.

    Attributes
    ----------
    labels : Series or array
        Each item's cluster, in input order: 0 is the largest, and -1 an outlier or a skipped item. A pandas
        input gives a Series on its index, and a polars input a polars Series.
    names : dict
        Each cluster's name, by number. Change an entry, or assign a list or a dict.
    profile : data frame
        A line for each cluster: its name, its size, and its figures for every column. It is of polars for a
        polars input, else of pandas, or a pyarrow Table where that is not installed.
    ids : sequence of str
        Each item's id, as in labels.csv.
    method : str
        The method that ran.
    estimator : the fitted estimator
    notes : list of str
        What the reader did and skipped.
    report : Report
    """

    def __init__(
        self, run: Run, model: RunModel, report: Report, features: Any, memberships: np.ndarray | None = None
    ) -> None:
        self._run, self._model, self._report = run, model, report
        self._features, self._memberships = features, memberships
        self._names = dict(enumerate(report.names))
        self.estimator, self.method = model.estimator, report.method.name
        self.ids, self.notes = report.dataset.ids, report.dataset.notes

    @property
    def labels(self) -> Any:
        dataset = self._report.dataset
        labels, library = all_labels(dataset.usable, self._report.labels), frame_library(self._run.data)
        if library == "pandas":
            index = self._run.data.index if dataset.index is None else dataset.index
            return import_module("pandas").Series(labels, index, name="cluster")
        return import_module("polars").Series("cluster", labels) if library == "polars" else labels

    @property
    def names(self) -> dict[int, str]:
        return self._names

    @names.setter
    def names(self, names: Mapping[int, str] | Sequence[str]) -> None:
        self.report.rename(names)
        self._names = dict(enumerate(self._report.names))

    @property
    def report(self) -> Report:
        self._report.rename(self._names)
        return self._report

    @property
    def profile(self) -> Any:
        table = pa.table(self.report.profile)
        if frame_library(self._run.data) == "polars":
            return import_module("polars").from_arrow(table)
        return table.to_pandas().set_index("cluster") if find_spec("pandas") else table

    def predict(self, data: Any, **options: Any) -> Any:
        """The labels of new input, in the form of `labels`. Warns if it has drifted from what was fitted.

        `options` say how a file is laid out, such as `sheet` or `text_column`.
        """
        paths = paths_in(data)
        predicted = replace(self._run, data=paths or data, paths=paths, reading=options).predict(self._model)
        if (drift := predicted.report.drift) and drift.has_drifted:
            warnings.warn(drift.sentence, stacklevel=2)
        return predicted.labels

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        is_fit = self._report.is_fit
        return {
            "gpuclust_version": gpuclust.__version__,
            "command": self._model.kind if is_fit else "predict",
            "inputs": list(map(str, self._run.paths)),
            "method": self.method,
            "method_reason": self._report.method_reason or None,
            "parameters": settings_of(self.estimator),
            **({"backend": self.estimator.backend_} if is_fit else {}),
            **self.report.to_dict(),
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that a command's `-o` writes. `gpuclust.load` and `gpuclust predict` read it."""
        self.write(ResultFolder(Path(folder), FIT_FILES, self._run.paths), self.summary())

    def write(self, folder: ResultFolder, summary: dict[str, Any]) -> None:
        """`save`, to a folder that was checked before the work. `summary` gains the files' checksums."""
        report = self.report
        with folder.replacing(summary) as partial:
            own_columns = report.dataset.input_columns
            write_labels(partial / LABELS, report.dataset, report.labels, self._extras(), report.names, own_columns)
            with progress.task("Writing the report"):
                write_profile(partial / CLUSTERS, report.profile)
                report.to_html(partial / REPORT)
                if report.is_fit:
                    models.save(replace(self._model, cluster_names=tuple(report.names)), partial / MODEL)

    def _extras(self) -> dict[str, np.ndarray]:
        """The method's own columns of labels.csv."""
        report = self._report
        if report.positions is not None:
            return dict(zip("xy", np.where(report.labels >= 0, to_host(report.positions).T, np.nan), strict=True))
        if report.method.has_memberships and self._memberships is None:
            self._memberships = self._model.assign(self._features)[1]
        return {} if self._memberships is None else {"membership": self._memberships}

    def __repr__(self) -> str:
        return f"<ClusterResult: {self._report.headline}, by {self._report.method.title}>"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
