"""A clustering explained: as data, as an HTML page and as plots."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from gpuclust.backends import to_host
from gpuclust.core.validation import as_matrix
from gpuclust.errors import InputError
from gpuclust.io.dataset import Dataset
from gpuclust.persistence.output import whole_file
from gpuclust.report import plots
from gpuclust.report.clusters import describe_clusters
from gpuclust.report.count import count_choice
from gpuclust.report.layout import Map, draw_map
from gpuclust.report.page import render_page
from gpuclust.report.sample import cluster_sizes, draw_sample
from gpuclust.report.words import NOUNS, counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DESCRIBED = 500


class Report:
    """The clusters that `estimator` found in `dataset`, or with `predicted`, the ones that it put them in."""

    def __init__(
        self,
        estimator: Any,
        dataset: Dataset,
        *,
        predicted: np.ndarray | None = None,
        names: Sequence[str] = (),
        source: str = "",
        warnings: Sequence[str] = (),
    ) -> None:
        self.estimator, self.dataset, self.source, self.warnings = estimator, dataset, source, warnings
        self.nouns = NOUNS[dataset.kind]
        self.labels = to_host(estimator.labels_ if predicted is None else predicted)
        self.choice = count_choice(estimator) if predicted is None else None
        self.positions = getattr(estimator, "positions_", None) if predicted is None else None
        sizes = cluster_sizes(self.labels, int(estimator.n_clusters_))
        self.sizes, self.outliers = sizes[:-1], int(sizes[-1])
        self.total, self.skipped = dataset.usable.size, dataset.usable.size - self.labels.size
        largest = np.argsort(-self.sizes, kind="stable")[:_MOST_DESCRIBED]
        described = np.sort(largest[self.sizes[largest] > 0])
        columns = max(dataset.features.shape[1], len(dataset.profile_names) if dataset.kind == "table" else 0)
        self.sample = draw_sample(self.labels, sizes, described, columns)
        self._features = self.sample.of(dataset.features)
        self.clusters = describe_clusters(dataset, self.sample, self._features, sizes, described)
        for place, cluster in enumerate(self.clusters):
            if cluster.number < len(names):  # a cluster keeps its name from run to prediction
                self.clusters[place] = replace(cluster, name=names[cluster.number], gist=names[cluster.number])

    @property
    def headline(self) -> str:
        clusters = counted(int(np.count_nonzero(self.sizes)), self.nouns.cluster)
        items = counted(self.total, self.nouns.item)
        return f"{clusters} among {items}" if self.choice else f"{items} assigned to {clusters}"

    @cached_property
    def map(self) -> Map:
        return draw_map(self.sample, self._features, self.estimator.metric, self.positions)

    def to_dict(self) -> dict[str, Any]:
        """The counts and descriptions, in JSON's types."""
        clusters = [{"cluster": number, "size": size} for number, size in enumerate(self.sizes.tolist())]
        for cluster in self.clusters:
            clusters[cluster.number].update(
                name=cluster.name,
                traits=[asdict(trait) for trait in cluster.traits],
                typical=[asdict(member) for member in cluster.typical],
            )
        return {
            "n_items": self.total,
            "n_clusters": self.sizes.size,
            "n_outliers": self.outliers,
            "n_skipped": self.skipped,
            "count": self.choice and {"reason": self.choice.reason, "next_best": self.choice.next_best},
            "fit": self.choice and _measures(self.estimator),
            "notes": self.dataset.notes,
            "warnings": list(self.warnings),
            "input": self.dataset.accounting,
            "clusters": clusters,
        }

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The self-contained page, also written to `path` if one is given. Only an earlier report is replaced."""
        if path is not None and os.path.exists(path) and not _is_replaceable(Path(path)):
            raise InputError(f"{path} exists and is not a gpuclust report; it is left as it is")
        page = render_page(self)
        if path is not None:
            with whole_file(Path(path)) as file:
                file.write(page.encode())
        return page

    def plot_map(self, ax: Axes | None = None, *, names: bool = True) -> Axes:
        return plots.plot_map(self, ax, names)

    def plot_sizes(self, ax: Axes | None = None) -> Axes:
        return plots.plot_sizes(self, ax)

    def plot_traits(self, cluster: int, ax: Axes | None = None) -> Axes:
        return plots.plot_traits(self, cluster, ax)

    def plot_count(self, ax: Axes | None = None) -> Axes:
        return plots.plot_count(self, ax)

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        return f'<iframe sandbox style="width:100%;height:720px;border:0" srcdoc="{escape(self.to_html())}"></iframe>'


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    return not start or b'<meta name="generator" content="gpuclust ' in start


def _measures(estimator: Any) -> dict[str, Any]:
    """The single numbers that a fit leaves, such as its iterations. JSON has no infinity."""
    return {
        name[:-1]: np.asarray(value).item() if np.isfinite(value) else None
        for name, value in vars(estimator).items()
        if name.endswith("_") and name != "n_clusters_" and isinstance(value, int | float | np.number | np.bool)
    }


def explain(model: Any, X: Any, *, columns: Sequence[str] | None = None) -> Report:
    """Describe the clusters of a fitted estimator or Pipeline. `X` is what it was fitted on.

    Behind a scaler, columns keep their own units; `columns` names them if `X` does not. Behind a
    DocumentVectorizer, clusters are described by their terms.
    """
    steps = [step for _, step in getattr(model, "steps", [("", model)])]
    if not hasattr(estimator := steps[-1], "n_clusters_"):
        raise InputError("explain needs a fitted gpuclust estimator, or a Pipeline that ends in one")
    if isinstance(X, Dataset):
        dataset = X
    else:
        features = as_matrix(model[:-1].transform(X) if len(steps) > 1 else X, accept_sparse=True)
        ids: Any = X.index if hasattr(X, "iloc") else range(features.shape[0])
        told = _terms(steps[0], X) if hasattr(steps[0], "terms_") else _columns(X, columns)
        usable = np.ones(features.shape[0], bool)
        dataset = Dataset(ids=ids, usable=usable, features=features, metric=estimator.metric, recipe=None, **told)
    if (count := dataset.features.shape[0]) != len(estimator.labels_):
        raise InputError(f"X has {count:,} rows, but the model was fitted on {len(estimator.labels_):,}")
    return Report(estimator, dataset)


def _columns(X: Any, names: Any) -> dict[str, Any]:
    if hasattr(X, "iloc"):  # before a Pipeline's steps, a frame may hold text and gaps
        X = X.select_dtypes(["number", "bool"])
        profile = X.to_numpy(np.float64, na_value=np.nan)
    else:
        profile = as_matrix(X, accept_sparse=True)
    if names is None:
        names = getattr(X, "columns", [f"column {j}" for j in range(profile.shape[1])])
    if len(names) != profile.shape[1]:
        raise InputError(f"columns has {len(names)} names, but X has {profile.shape[1]} columns")
    return {"kind": "table", "profile": profile, "profile_names": list(map(str, names))}


def _terms(vectorizer: Any, X: Any) -> dict[str, Any]:
    texts = [text if isinstance(text, str) else "" for text in X]
    profile = sparse.vstack([weights for weights, _ in vectorizer.weigh(texts)], "csr")
    return {"kind": "docs", "profile": profile, "profile_names": vectorizer.terms_, "captions": texts}
