"""A command's model: its preprocessing and its estimator, which together assign new files."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from gpuclust.io.dataset import Dataset
from gpuclust.persistence.labels import all_labels

_READERS = {
    "table": ("tables", "load_table"),
    "logs": ("logs.interest", "load_logs"),
    "docs": ("documents.load", "load_documents"),
}


def read_input(kind: str, paths: Any, **options: Any) -> Dataset:
    """Files through the reader for their `kind`. Only that reader's libraries are imported."""
    module, reader = _READERS[kind]
    return getattr(import_module(f"gpuclust.io.{module}"), reader)(paths, **options)


@dataclass(frozen=True)
class RunModel:
    kind: str  # "table", "logs" or "docs"
    recipe: Any
    estimator: Any
    cluster_names: tuple[str, ...] = ()  # of the largest clusters, by number

    def read(self, paths: Any, **options: Any) -> Dataset:
        """New files, prepared as the run prepared its own. `options` are the reader's, such as `sheet`."""
        return read_input(self.kind, paths, recipe=self.recipe, **options)

    def predict(self, paths: Any, **options: Any) -> np.ndarray:
        """The cluster of each item in the files, in input order; -1 for an outlier or an unusable item."""
        dataset = self.read(paths, **options)
        labels = self.estimator.predict(dataset.features) if dataset.usable.any() else np.zeros(0, np.int32)
        return all_labels(dataset.usable, labels)
