"""A run's model: its preprocessing and its estimator, which together assign new input."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from gpuclust.backends import to_host
from gpuclust.errors import InputError
from gpuclust.io.dataset import Dataset
from gpuclust.persistence.labels import all_labels
from gpuclust.registry import method_of, resolve

READERS = {
    "table": "gpuclust.io.tables:load_table",
    "logs": "gpuclust.io.logs.interest:load_logs",
    "docs": "gpuclust.io.documents.load:load_documents",
}


def reading_options(kind: str) -> set[str]:
    """The names of the options that a user may give to this reader. Only its own libraries are imported."""
    parameters = signature(resolve(READERS[kind])).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY} - {"recipe", "metric"}


def read_input(kind: str, data: Any, **options: Any) -> Dataset:
    """Files or data in memory. Of a frame of documents, the reader takes the one column."""
    if kind == "docs" and (columns := getattr(data, "columns", None)) is not None:
        name = options.get("text_column") or (options["recipe"].text_column if "recipe" in options else None)
        if name not in list(columns):
            raise InputError(f"text_column must name the frame's column of texts, not {name!r}")
        if options.get("id_column"):
            raise InputError("a frame's documents keep its order and index; leave out id_column")
        data = data[name]
    return resolve(READERS[kind])(data, **options)


@dataclass(frozen=True)
class RunModel:
    """What `gpuclust.load` gives for the folder of a command, or of `ClusterResult.save`.

    Attributes
    ----------
    kind : "table", "logs" or "docs"
    recipe : the fitted preprocessing
    estimator : the fitted estimator
    cluster_names : tuple of str, by cluster number
    shares, quartiles : arrays or None
        Of the clusters and of the columns at the fit, against which new input is checked for drift.
    """

    kind: str
    recipe: Any
    estimator: Any
    cluster_names: tuple[str, ...] = ()
    shares: np.ndarray | None = None
    quartiles: np.ndarray | None = None

    def read(self, data: Any, **options: Any) -> Dataset:
        """New input, prepared as the run prepared its own. `options` are the reader's, such as `sheet`."""
        return read_input(self.kind, data, recipe=self.recipe, **options)

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """The cluster of each item of a frame, an array, texts or files; -1 for an outlier or an unusable one."""
        dataset = self.read(data, **options)
        return all_labels(dataset.usable, self.assign(dataset.features)[0])

    def assign(self, features: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Each prepared row's label and, if the method has one, its membership."""
        method = method_of(self.estimator)
        has_memberships = method is not None and method.has_memberships
        if not features.shape[0]:
            return np.zeros(0, np.int32), np.zeros(0) if has_memberships else None
        if has_memberships:
            labels, memberships = self.estimator.predict_with_membership(features)
            return to_host(labels), to_host(memberships)
        return to_host(self.estimator.predict(features)), None
