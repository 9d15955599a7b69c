"""A clustering explained: as data, as an HTML page and as plots."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.backends import to_host
from gpuclust.errors import InputError, in_a_command, option
from gpuclust.io.dataset import Dataset
from gpuclust.persistence.output import whole_file
from gpuclust.registry import method_of
from gpuclust.report import plots
from gpuclust.report.clusters import LIKE, describe_clusters
from gpuclust.report.count import CountNotes, count_notes
from gpuclust.report.drift import Drift, find_drift, pooled_quartiles
from gpuclust.report.layout import Map, draw_map
from gpuclust.report.levels import MapLevel, other_levels
from gpuclust.report.outliers import Furthest, find_furthest
from gpuclust.report.page import MOST_CARDS, render_page
from gpuclust.report.profile import Finding, Measure, find_differences, measure_column, measure_places
from gpuclust.report.sample import cluster_sizes, described_variables, draw_sample
from gpuclust.report.stability import Stability, measure_stability
from gpuclust.report.words import NOUNS, counted

_MOST_DESCRIBED = 500
_MOST_FINDINGS = 3
_NEEDS_AN_ESTIMATOR = "explain needs a fitted gpuclust estimator, or a Pipeline that ends in one"
_FEWEST_WITHOUT_ROWS = 5  # the figures of a smaller cluster would give its rows away


class Report:
    """The clusters that an estimator found in a data set, or put its items in. `explain` makes one.

    Parameters
    ----------
    estimator : a fitted gpuclust estimator
    dataset : Dataset
        What it was fitted on, unless `predicted` is given.
    predicted : array, optional
        The labels that the estimator gave to `dataset`, which was new to it.
    names : sequence of str
        The clusters' names, in place of those made from their traits.
    source, warnings, method_reason : str, sequence of str, str
        For the top of the page: the input, what the run warned of, and why this method was taken.
    rows : bool
        False leaves every row, id and quotation of the input out of the page.
    fitted_shares, fitted_quartiles : arrays, optional
        `shares` and `quartiles` of the report on the fit, against which `predicted` is checked for drift.

    Attributes
    ----------
    clusters : list
        The `number`, `size`, `name`, `gist`, `traits` and `typical` members of each of the 500 largest.
    names : list of str
        A name for every cluster number; `rename` changes them.
    profile : dict
        Every cluster against every column: a list for each heading, with an entry for each cluster.
    findings : list of str
        Sentences on drift and on the described columns.
    shares : array
        Each cluster's share of all items, and last that of the outliers.
    """

    def __init__(
        self,
        estimator: Any,
        dataset: Dataset,
        *,
        predicted: np.ndarray | None = None,
        names: Sequence[str] = (),
        source: str = "",
        warnings: Sequence[str] = (),
        rows: bool = True,
        method_reason: str = "",
        fitted_shares: np.ndarray | None = None,
        fitted_quartiles: np.ndarray | None = None,
    ) -> None:
        if (method := method_of(estimator)) is None:
            raise InputError(_NEEDS_AN_ESTIMATOR)
        self.estimator, self.method, self.dataset, self.nouns = estimator, method, dataset, NOUNS[dataset.kind]
        self.source, self.warnings, self.shows_rows, self.method_reason = source, warnings, rows, method_reason
        self.is_fit, self.fewest_shown = predicted is None, 1 if rows else _FEWEST_WITHOUT_ROWS
        self.labels = to_host(estimator.labels_ if predicted is None else predicted)
        self.is_on_globe = estimator.metric == "haversine"
        # A fuzzy model holds nothing of a single row, so neither may the names in it.
        self.may_quote = rows and method.keeps_rows
        self.positions = estimator.positions_ if self.is_fit and method.draws_map else None
        sizes = cluster_sizes(self.labels, int(estimator.n_clusters_))
        self.total, self.skipped = dataset.usable.size, dataset.usable.size - self.labels.size
        self.sizes, self.outliers, self.shares = sizes[:-1], int(sizes[-1]), sizes / max(self.total, 1)
        largest = np.argsort(-self.sizes, kind="stable")[:_MOST_DESCRIBED]
        numbers = np.sort(largest[self.sizes[largest] > 0])
        self.sample = draw_sample(dataset, self.labels, sizes, numbers)
        self.fitted_shares = None if fitted_shares is None else np.asarray(fitted_shares, np.float64)
        self.clusters = describe_clusters(dataset, self.sample, estimator.metric, sizes, numbers, self.may_quote)
        if not method.has_levels:  # which keep scikit-learn's numbers
            self.clusters.sort(key=lambda cluster: -cluster.size)
        self.names = [f"{self.nouns.cluster} {number}" for number in range(self.sizes.size)]
        for cluster in self.clusters:
            self.names[cluster.number] = cluster.name
        hides_examples = dataset.is_embedding and not rows
        given = zip(range(self.sizes.size), names, strict=False)
        self.rename({number: name for number, name in given if not (hides_examples and name.startswith(LIKE))})
        self.drift: Drift | None = None
        if self.fitted_shares is not None:
            self.drift = find_drift(
                sizes, self.total, self.fitted_shares, self.sample.variables, fitted_quartiles, self.nouns
            )

    def rename(self, names: Mapping[int, str] | Sequence[str]) -> None:
        """Give new names to some clusters, by number, or to all of them, in order."""
        if not isinstance(names, Mapping):
            if isinstance(names, str) or len(names) != len(self.names):
                raise InputError(f"names must be a dict, or a list with a name for each of {len(self.names)} clusters")
            names = dict(enumerate(names))
        if unknown := [number for number in names if number not in range(len(self.names))]:
            raise InputError(f"there is no cluster {unknown[0]!r}; they are numbered from 0 to {len(self.names) - 1}")
        self.names = [str(names.get(number, name)) for number, name in enumerate(self.names)]
        for place, cluster in enumerate(self.clusters):
            if (name := self.names[cluster.number]) != cluster.name:
                self.clusters[place] = replace(cluster, name=name, gist=name)

    @property
    def headline(self) -> str:
        clusters = counted(int(np.count_nonzero(self.sizes)), self.nouns.cluster)
        items = counted(self.total, self.nouns.item)
        if self.is_fit:
            return f"{clusters} among {items}"
        return f"{items} assigned to {clusters if self.sizes.any() else f'no {self.nouns.cluster}'}"

    @cached_property
    def choice(self) -> CountNotes | None:
        return count_notes(self) if self.is_fit else None

    def asking_for(self, count: int) -> str:
        """The options that give this method's clusters at another count. Left to choose, a run may take another."""
        options = [option("n_clusters", count), *[option("method", self.method.name)] * bool(self.method_reason)]
        return (" " if in_a_command.get() else ", ").join(options)

    @property
    def findings(self) -> list[str]:
        return [each.sentence for each in (self.drift, *self.differences[:_MOST_FINDINGS]) if each]

    @property
    def quartiles(self) -> np.ndarray:
        """(columns, 3) of a table, for `fitted_quartiles`. Each stands for ten rows or more."""
        return np.array(list(map(pooled_quartiles, self.sample.variables))).reshape(-1, 3)

    @cached_property
    def described(self) -> list[list[Measure]]:
        """The figures of each described column, over all rows."""
        variables = described_variables(self.dataset, slice(None), np.ones(self.labels.size))
        return [measure_column(each, self.labels, self.sizes.size, with_totals=True) for each in variables]

    @cached_property
    def measures(self) -> list[list[Measure]]:
        """The figures of each clustered column, over the sample."""
        if self.is_on_globe:
            return measure_places(self.sample, self.sizes.size, [cluster.number for cluster in self.clusters])
        variables = [] if self.dataset.is_embedding else self.sample.variables
        return [measure_column(each, self.sample.labels, self.sizes.size) for each in variables]

    @cached_property
    def differences(self) -> list[Finding]:
        is_shown = np.append(self.sizes, self.outliers) >= self.fewest_shown
        found = (
            find_differences(measures, self.shares, is_shown, self.nouns) for measures in self.described if measures
        )
        return [finding for finding in found if finding]

    @cached_property
    def stability(self) -> Stability | None:
        if not self.is_fit:
            return None
        return measure_stability(self.estimator, self.method, self.dataset.features, self.labels, self.sizes.size)

    @cached_property
    def furthest(self) -> Furthest | None:
        return find_furthest(self.dataset, self.sample, self.labels, self.estimator.metric)

    @cached_property
    def map(self) -> Map:
        quoted = [row for cluster in self.clusters[:MOST_CARDS] for row in cluster.typical_rows]
        quoted += self.furthest.rows.tolist() if self.furthest else []
        rows = np.array(quoted, np.int64)
        # The ants' plane parts their clusters even where no gap does, so it is for those who asked for ants.
        positions = None if self.method_reason else self.positions
        return draw_map(self.dataset, self.sample, self.labels, rows, self.estimator.metric, positions)

    @cached_property
    def other_levels(self) -> list[MapLevel]:
        return other_levels(self)

    @property
    def profile(self) -> dict[str, list[Any]]:
        count = self.sizes.size
        table: dict[str, list[Any]] = {"cluster": list(range(count)), "name": list(self.names)}
        table |= {"size": self.sizes.tolist(), "share": self.shares[:-1].tolist()}
        table |= {name.replace("_", " "): cells for name, cells in self._checks().items()}
        for measure in (measure for measures in self.described + self.measures for measure in measures):
            table[measure.title] = measure.cells()
        if self.dataset.kind != "table":
            leading = {each.number: ", ".join(trait.name for trait in each.traits) for each in self.clusters}
            table[f"top {self.nouns.trait}s"] = [leading.get(number) for number in range(count)]
        return table

    def _checks(self) -> dict[str, list[float | None]]:
        """Each cluster's stability after a fit, and its former share after a prediction."""
        if not self.is_fit:
            return {} if self.fitted_shares is None else {"share_at_fit": self.fitted_shares[:-1].tolist()}
        scores = self.stability.scores if self.stability else np.full(self.sizes.size, np.nan)
        return {"stability": [None if np.isnan(score) else score for score in scores.tolist()]}

    def to_dict(self) -> dict[str, Any]:
        """The counts and descriptions, in JSON's types."""
        clusters: list[dict[str, Any]] = [{"cluster": j, "size": size} for j, size in enumerate(self.sizes.tolist())]
        checks = self._checks()
        described = {measure.title: measure.cells() for measures in self.described for measure in measures}
        for cluster in self.clusters:
            clusters[cluster.number].update(
                {name: cells[cluster.number] for name, cells in checks.items()},
                name=cluster.name,
                traits=[asdict(trait) for trait in cluster.traits],
                typical=[asdict(member) for member in cluster.typical],
                described={title: cells[cluster.number] for title, cells in described.items()},
            )
        return {
            "n_items": self.total,
            "n_clusters": self.sizes.size,
            "n_outliers": self.outliers,
            "n_skipped": self.skipped,
            "count": self.choice and {"reason": self.choice.reason, "next_best": self.choice.next_best},
            "fit": _figures_of(self.estimator) if self.is_fit else None,
            "findings": self.findings,
            "drift": self.drift and asdict(self.drift),
            "notes": self.dataset.notes,
            "warnings": list(self.warnings),
            "input": self.dataset.accounting,
            "clusters": clusters,
            "furthest": [asdict(item) for item in self.furthest.items] if self.furthest else [],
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

    plot_map, plot_sizes = plots.plot_map, plots.plot_sizes
    plot_traits, plot_count = plots.plot_traits, plots.plot_count

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        page = escape(render_page(self, is_framed=True))
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:820px;border:0" srcdoc="{page}"></iframe>'


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    return not start or b'<meta name="generator" content="gpuclust ' in start


def _figures_of(estimator: Any) -> dict[str, Any]:
    """The single numbers that a fit leaves, such as its iterations. JSON has no infinity."""
    return {
        name[:-1]: np.asarray(value).item() if np.isfinite(value) else None
        for name, value in vars(estimator).items()
        if name.endswith("_") and name != "n_clusters_" and isinstance(value, int | float | np.number | np.bool)
    }


def explain(model: Any, X: Any, *, columns: Sequence[str] | None = None, report_rows: bool = True) -> Report:
    """Describe the clusters of a fitted estimator or Pipeline.

    Behind a scaler, columns keep their own units. Behind a TableVectorizer, a ColumnTransformer or a selector, only
    the columns that were used are described. Behind a DocumentVectorizer, clusters are described by their terms.

    Parameters
    ----------
    model : a fitted gpuclust estimator, or a Pipeline that ends in one
    X : array, frame, texts or Dataset
        What it was fitted on.
    columns : sequence of str, optional
        The names of the columns, if `X` has none.
    report_rows : bool
        False leaves every row, id and quotation out of the page.

    Examples
    --------
    >>> from gpuclust import FuzzyCMeans
    >>> X = [[20], [21], [23], [70], [72]]
    >>> explain(FuzzyCMeans(2).fit(X), X, columns=["age"]).names
    ['low age', 'high age']
    """
    from sklearn.pipeline import Pipeline  # the commands have no need of these, which are slow to import

    from gpuclust.report.pipelines import dataset_of

    estimator = model[-1] if isinstance(model, Pipeline) else model
    if method_of(estimator) is None or "labels_" not in vars(estimator):
        raise InputError(_NEEDS_AN_ESTIMATOR)
    dataset = X if isinstance(X, Dataset) else dataset_of(model, X, estimator.metric, columns)
    if (count := dataset.features.shape[0]) != len(estimator.labels_):
        raise InputError(f"X has {count:,} rows, but the model was fitted on {len(estimator.labels_):,}")
    return Report(estimator, dataset, rows=report_rows)
