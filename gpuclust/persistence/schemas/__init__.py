"""What a model file stores of each class, and how older format versions become the present one.

Each module here has `KINDS`, and `FROM_VERSION_1`: for each kind, a function that upgrades a `Stored` in place.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from gpuclust.registry import METHODS, resolve


@dataclass
class Stored:
    """An object as a file holds it. The objects inside it are already upgraded and rebuilt."""

    kind: str
    parameters: dict[str, Any]
    state: dict[str, Any]


Migrations = dict[str, Callable[[Stored], None]]


@dataclass(frozen=True)
class Kind:
    home: str  # "module:class"
    # The attributes that predicting needs, each with a name for each of its axes, or "=name" for a number that is
    # an axis's length. Axes of one name are equally long. A leading "?" allows None.
    shapes: dict[str, str] = field(default_factory=dict)
    fits_together: Callable[[Any], Any] = lambda instance: True
    saved_parameters: Callable[[Any], dict[str, Any]] = lambda instance: {}  # in place of ones that may hold rows

    def type(self) -> Any:
        return resolve(self.home)

    def check(self, instance: Any) -> None:
        """Raise if a needed attribute is missing, or if two disagree on a length."""
        lengths: dict[str, tuple[int, str]] = {}
        for attribute, axes in self.shapes.items():
            value = attrgetter(attribute)(instance)
            if value is None and axes.startswith("?"):
                continue
            names = axes.lstrip("?=").split()
            shape = (value,) if "=" in axes else (len(value),) if isinstance(value, list | tuple) else np.shape(value)
            if value is None or len(shape) != len(names):
                raise ValueError(f"{attribute} has the wrong shape")
            for name, length in zip(names, shape, strict=True):
                expected, witness = lengths.setdefault(name, (length, attribute))
                if length != expected:
                    raise ValueError(f"{attribute} has {length} {name}, but {witness} has {expected}")
        if not self.fits_together(instance):
            raise ValueError(f"the parts of its {type(instance).__name__} do not belong together")


def _labels_are_known(estimator: Any) -> bool:
    labels = estimator.labels_
    return labels.dtype.kind == "i" and labels.min() >= -1 and labels.max() < estimator.n_clusters_


def clusterer(name: str, shapes: dict[str, str]) -> dict[str, Kind]:
    """The kind of the method `name`, with the attributes that it needs beyond those that all methods have."""
    method = METHODS[name]
    common = {"n_clusters_": "=clusters", "n_features_in_": "=columns", "labels_": "rows"}
    rows = {"training_rows_": "rows columns"} if method.keeps_rows else {}
    return {method.model_kind: Kind(method.home, common | rows | shapes, _labels_are_known)}
