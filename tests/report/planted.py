"""Reports on labels that a test chooses, so that descriptions are checked apart from any method."""

import numpy as np
from sklearn.base import BaseEstimator

from gpuclust.io.dataset import Dataset
from gpuclust.report import Report


class Planted(BaseEstimator):
    def __init__(self, metric="euclidean"):
        self.metric = metric


def planted_report(features, labels, *, kind="table", profile=None, names=None, fitted=None, **facts):
    estimator = Planted()
    vars(estimator).update(labels_=np.asarray(labels), n_clusters_=int(np.max(labels)) + 1, **(fitted or {}))
    profile = features if profile is None else profile
    usable = facts.pop("usable", np.ones(len(labels), bool))
    ids = facts.pop("ids", range(usable.size))
    names = names or [f"c{j}" for j in range(profile.shape[1])]
    return Report(estimator, Dataset(kind, ids, usable, features, "euclidean", profile, names, None, **facts))
