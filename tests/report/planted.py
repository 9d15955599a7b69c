"""Reports on labels that a test chooses, so that descriptions are checked apart from any method."""

import numpy as np

from gpuclust import FuzzyCMeans
from gpuclust.io.dataset import Dataset
from gpuclust.report import Report
from gpuclust.selection.choice import Choice

MARKUP = '<img src=x onerror="alert(1)">'


class Planted(FuzzyCMeans):
    """A second fit puts all rows in one cluster. Another level takes the first column modulo its count."""

    def fit(self, X):
        self.labels_ = np.zeros(X.shape[0], int)
        return self

    def _labels_at(self, n_clusters, X):
        return X[:, 0].astype(int) % n_clusters


def planted_report(features, labels, *, kind="table", profile=None, names=None, choice=None, options=(), **facts):
    estimator = Planted(metric=facts.pop("metric", "euclidean"))
    estimator.labels_ = np.asarray(labels)
    estimator.m_ = 2
    estimator._record(choice or Choice(int(np.max(labels)) + 1, "The count was given."))
    profile = features if profile is None else profile
    usable = facts.pop("usable", np.ones(len(labels), bool))
    ids = facts.pop("ids", range(usable.size))
    names = names or [f"c{j}" for j in range(profile.shape[1])]
    dataset = Dataset(kind, ids, usable, features, estimator.metric, profile, names, None, **facts)
    return Report(estimator, dataset, **dict(options))


def table_report(columns, labels, described=(), **facts):
    """`columns` and `described` are pairs of a Field and its values."""

    def parts(pairs):
        fields = [field for field, _ in pairs]
        matrix = np.column_stack([values for _, values in pairs]).astype(float)
        return matrix, [name for field in fields for name in field.value_names()], fields

    if described:
        facts |= dict(zip(("described", "described_columns"), parts(described)[::2], strict=True))
    profile, names, fields = parts(columns)
    return planted_report(np.nan_to_num(profile), labels, profile=profile, names=names, columns=fields, **facts)
