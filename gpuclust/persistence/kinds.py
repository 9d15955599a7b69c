"""The only classes that a model file can hold, each under a name that lasts when the class moves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from gpuclust.errors import InputError
from gpuclust.registry import METHODS, Method, resolve


@dataclass(frozen=True)
class Kind:
    home: str  # "module:class"
    # The attributes that predicting needs, each with a name for each of its axes, or "=name" for a number that is
    # an axis's length. Axes of one name are equally long. A leading "?" allows None.
    shapes: dict[str, str] = field(default_factory=dict)
    fits_together: Callable[[Any], Any] = lambda instance: True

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


# What each method needs beyond the attributes that all have.
_METHOD_SHAPES = {
    "ants": {"positions_": "rows axes"},
    "fuzzy": {
        **dict.fromkeys(("cluster_centers_", "_centers"), "clusters columns"),
        **{"_numbers": "clusters", "_space.exponent": "", "m_": ""},
    },
    "hdbscan": {
        **dict.fromkeys(("core_distances_", "probabilities_"), "rows"),
        **dict.fromkeys(("_floors", "_peaks"), "clusters"),
        **{"_min_samples": "", "effective_metric_": "", "exemplar_indices_": "exemplars", "tree_.weights": "edges"},
    },
    "dbscan": {"core_sample_indices_": "cores", "effective_metric_": ""},
}
_SEARCHED = {"training_rows_": "rows columns", "n_samples_fit_": "=rows", "n_features_in_": "=columns"}


def _clusterer(method: Method) -> Kind:
    def fits_together(model: Any) -> bool:
        labels, has_pieces = model.labels_, method.name == "ants" and "_choice" in vars(model)  # not in version 1
        are_known = labels.dtype.kind == "i" and labels.min() >= -1 and labels.max() < model.n_clusters_
        return are_known and (not has_pieces or len(model._levels.pieces) == len(labels))

    common = {"n_clusters_": "=clusters", "n_features_in_": "=columns", "labels_": "rows"}
    rows = {"training_rows_": "rows columns"} if method.keeps_rows else {}
    return Kind(method.home, common | rows | _METHOD_SHAPES.get(method.name, {}), fits_together)


def _scaler(name: str, *attributes: str) -> Kind:
    shapes = {"n_features_in_": "=columns", **dict.fromkeys(attributes, "?columns")}
    return Kind(f"sklearn.preprocessing:{name}", shapes)


def _scaling_covers_columns(recipe: Any) -> bool:
    width, scaling = sum(column.width for column in recipe.fields), recipe.scaling
    return scaling.columns.max() < width + 3 * len(scaling.places) and all(max(p) < width for p in scaling.places)


def _is_whole(vectorizer: Any) -> bool:
    embeds = {part is None for part in (vectorizer.model, vectorizer.fingerprint_, vectorizer.embedding_size_)}
    known = np.isin(vectorizer.non_answers_, np.arange(len(vectorizer.terms_))).all()
    return len(embeds) == 1 and bool(known) and vectorizer.tokenizer_version_ in (1, 2)


KINDS = {
    **{method.model_kind: _clusterer(method) for method in METHODS.values()},
    "fuzzy-memory-cells": Kind("gpuclust.fuzzy.memory:MemoryCells", {"mass": "cells"}),
    "choice": Kind("gpuclust.selection.choice:Choice", {"counts": "counts", "scores": "counts", "ranked": "levels"}),
    "labellings": Kind(
        "gpuclust.selection.levels:Labellings",
        {"pieces": "rows", "labels": "levels pieces"},
        lambda kept: kept.pieces.dtype.kind == "u" and kept.pieces.max() < kept.labels.shape[1],
    ),
    # Geometry
    "nearest-neighbors": Kind("gpuclust.geometry.estimators:NearestNeighbors", _SEARCHED),
    "k-neighbors-transformer": Kind("gpuclust.geometry.estimators:KNeighborsTransformer", _SEARCHED),
    "spanning-tree": Kind("gpuclust.geometry.spanning:SpanningTree", {"edges": "edges ends", "weights": "edges"}),
    "space": Kind("gpuclust.core.space:Space", {"exponent": "", "origin": "?columns"}),
    "extent": Kind("gpuclust.core.extent:Extent", {"center": "?columns", "last_octave": "", "wild_octaves": "octaves"}),
    # A run, and how its input becomes rows
    "run": Kind(
        "gpuclust.persistence.runs:RunModel", {"recipe.n_features": "=columns", "estimator.n_features_in_": "=columns"}
    ),
    "table-vectorizer": Kind("gpuclust.preprocessing.vectorizer:TableVectorizer", fits_together=lambda v: v.columns_),
    "table-recipe": Kind("gpuclust.preprocessing.recipe:TableRecipe", fits_together=_scaling_covers_columns),
    "table-column": Kind("gpuclust.preprocessing.fields:Field"),
    "table-grouping": Kind("gpuclust.preprocessing.grouping:Grouping"),
    "table-scaling": Kind(
        "gpuclust.preprocessing.scaling:Scaling",
        dict.fromkeys(("columns", "fill", "cofactor", "centre", "spread"), "columns")
        | {"limit": "?columns", "prototypes": "?prototypes columns"},
    ),
    "log-recipe": Kind("gpuclust.io.logs.interest:LogRecipe", {"pages": "pages"}),
    "document-vectorizer": Kind(
        "gpuclust.text.vectorizer:DocumentVectorizer",
        {"terms_": "terms", "term_scales_": "terms", "components_": "?terms dimensions", "mean_": "?dimensions"},
        _is_whole,
    ),
    "document-recipe": Kind("gpuclust.io.documents.load:DocumentRecipe"),
    # The steps of scikit-learn that a Pipeline may have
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
        f"a model file cannot hold the type {cls.__name__}; it holds gpuclust's estimators and vectorizers, "
        "and a Pipeline of those with scikit-learn's scalers or PCA"
    )
