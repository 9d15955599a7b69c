"""A run's steps: read, fit or predict, describe."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuclust import progress
from gpuclust.api.auto import fit_best
from gpuclust.api.result import ClusterResult
from gpuclust.api.settings import choose_method, make_estimator
from gpuclust.core.validation import check_choice
from gpuclust.persistence.runs import RunModel, read_input
from gpuclust.registry import METRICS
from gpuclust.report.explanation import Report
from gpuclust.report.words import counted

HandOver = Callable[[Any], Any]


@dataclass(frozen=True)
class Run:
    """An input, and how to treat it whether it is fitted or predicted."""

    data: Any  # a list of paths, or what Python passed
    reading: Mapping[str, Any]  # the reader's options
    paths: Sequence[Path] = ()  # the files that `data` names
    report_rows: bool = True
    warnings: Sequence[str] = ()  # grows while the run works
    hand_over: HandOver = lambda features: features  # gives the features to a cluster

    def fit(self, kind: str, method_name: str, settings: Mapping[str, Any]) -> ClusterResult:
        """`settings` are estimator parameters."""
        method, reading, reason = choose_method(kind, method_name, settings), dict(self.reading), ""
        metric = settings.get("metric")
        if metric is not None:
            offered = method.metrics if method else METRICS
            check_choice("metric", metric, [each for each in offered if kind == "table" or each != "haversine"])
        if kind == "table":  # which finds places on the globe, unless the method cannot measure there
            reading["metric"] = metric or ("euclidean" if method and "haversine" not in method.metrics else None)
        dataset = read_input(kind, self.data, **reading)
        settings = {**settings, "metric": metric or dataset.metric}
        with progress.task("Clustering"):
            features = self.hand_over(dataset.features)
            if method is None:
                method, estimator, reason = fit_best(dataset, features, settings)
            else:
                estimator = make_estimator(method, settings).fit(features)
        if method.keeps_rows:
            estimator.training_rows_ = dataset.features  # neither a second copy, nor to be fetched from a cluster
        if settings.get("radius", "auto") is None:
            estimator.extent_ = None
        with progress.task("Describing clusters"):
            report = Report(estimator, dataset, method_reason=reason, **self._presentation())
        model = RunModel(kind, dataset.recipe, estimator, tuple(report.names), report.shares, report.quartiles)
        return ClusterResult(self, model, report, features)

    def predict(self, model: RunModel) -> ClusterResult:
        dataset = model.read(self.data, **self.reading)
        with progress.task("Assigning"):
            features = self.hand_over(dataset.features) if dataset.usable.any() else dataset.features
            labels, memberships = model.assign(features)
        report = Report(
            model.estimator,
            dataset,
            predicted=labels,
            names=model.cluster_names,
            fitted_shares=model.shares,
            fitted_quartiles=model.quartiles,
            **self._presentation(),
        )
        return ClusterResult(self, model, report, features, memberships)

    def _presentation(self) -> dict[str, Any]:
        names = ["standard input" if str(path) == "-" else path.resolve().name for path in self.paths]
        source = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {counted(len(names) - 1, 'more file')}"
        return {"source": source, "warnings": self.warnings, "rows": self.report_rows}
