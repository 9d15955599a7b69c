"""The only classes that a model file can hold, each under a name that lasts when the class moves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

from gpuclust.errors import InputError


@dataclass(frozen=True)
class Kind:
    home: str  # "module:class"
    # The attributes that predicting needs, each with a name for each of its axes, or "=name" for a number that is
    # an axis's length. Axes of one name are equally long. A leading "?" allows None.
    shapes: dict[str, str] = field(default_factory=dict)
    fits_together: Callable[[Any], Any] = lambda instance: True

    def type(self) -> Any:
        module, name = self.home.split(":")
        return getattr(import_module(module), name)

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


def _recipe_feeds_estimator(run: Any) -> bool:
    widths = {
        "table": lambda recipe: len(recipe.scaling.columns),
        "logs": lambda recipe: len(recipe.pages),
        "docs": lambda recipe: len(recipe.vectorizer.get_feature_names_out()),
    }
    return widths[run.kind](run.recipe) == run.estimator.n_features_in_


def _scaling_covers_columns(recipe: Any) -> bool:
    return recipe.scaling.columns.max() < sum(column.width for column in recipe.fields)


def _clusterer(home: str, shapes: dict[str, str]) -> Kind:
    common = {"n_clusters_": "=clusters", "n_features_in_": "=columns", "labels_": "rows"}
    return Kind(home, common | shapes, _labels_are_known)


def _scaler(name: str, *attributes: str) -> Kind:
    shapes = {"n_features_in_": "=columns", **dict.fromkeys(attributes, "?columns")}
    return Kind(f"sklearn.preprocessing:{name}", shapes)


KINDS = {
    "run": Kind("gpuclust.persistence.runs:RunModel", fits_together=_recipe_feeds_estimator),
    "document-vectorizer": Kind(
        "gpuclust.text.vectorizer:DocumentVectorizer",
        {"terms_": "terms", "term_scales_": "terms", "components_": "?terms dimensions", "mean_": "?dimensions"},
    ),
    "fuzzy-c-means": _clusterer(
        "gpuclust.fuzzy.estimator:FuzzyCMeans",
        {
            **dict.fromkeys(("cluster_centers_", "_centers"), "clusters columns"),
            **{"_numbers": "clusters", "_frame.exponent": "", "m_": ""},
        },
    ),
    "ant-clustering": _clusterer("gpuclust.ants.estimator:AntClustering", {"training_rows_": "rows columns"}),
    "mst-clustering": _clusterer("gpuclust.mst.estimator:MSTClustering", {"training_rows_": "rows columns"}),
    "spanning-tree": Kind("gpuclust.geometry.spanning:SpanningTree", {"edges": "edges ends", "weights": "edges"}),
    "fuzzy-frame": Kind("gpuclust.fuzzy.frame:Frame"),
    "log-recipe": Kind("gpuclust.io.logs.interest:LogRecipe", {"pages": "pages"}),
    "document-recipe": Kind("gpuclust.io.documents.load:DocumentRecipe"),
    "table-recipe": Kind("gpuclust.io.tables:TableRecipe", fits_together=_scaling_covers_columns),
    "table-column": Kind("gpuclust.io.tables.fields:Field"),
    "table-scaling": Kind(
        "gpuclust.preprocessing.scaling:Scaling",
        dict.fromkeys(("columns", "fill", "knee", "centre", "spread"), "columns"),
    ),
    "pipeline": Kind("sklearn.pipeline:Pipeline"),
    "standard-scaler": _scaler("StandardScaler", "mean_", "scale_"),
    "min-max-scaler": _scaler("MinMaxScaler", "min_", "scale_"),
    "max-abs-scaler": _scaler("MaxAbsScaler", "scale_"),
    "robust-scaler": _scaler("RobustScaler", "center_", "scale_"),
    "normalizer": Kind("sklearn.preprocessing:Normalizer"),
    "pca": Kind("sklearn.decomposition:PCA", {"components_": "dimensions columns", "mean_": "columns"}),
}


def kind_of(instance: Any) -> str:
    """The stored name of the instance's class."""
    cls = type(instance)
    for name, kind in KINDS.items():
        if kind.home.endswith(f":{cls.__name__}") and kind.type() is cls:
            return name
    raise InputError(
        f"a model file cannot hold the type {cls.__name__}; it holds gpuclust's estimators and DocumentVectorizer, "
        "and a Pipeline of those with scikit-learn's scalers or PCA"
    )
