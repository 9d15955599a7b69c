"""The rows that a report looks at. Past some tens of thousands, more rows change nothing that it shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, to_host
from gpuclust.core.sampling import draw_positions
from gpuclust.core.space import Space
from gpuclust.io.dataset import Dataset
from gpuclust.preprocessing.fields import Field
from gpuclust.report.variables import Variable, variables_of

_BATCH = 1 << 20
_MOST_ROWS = 50_000
_MOST_CELLS = 5_000_000
_FEWEST_OF_A_CLUSTER = 30


@dataclass(frozen=True)
class ReportSample:
    rows: np.ndarray  # ascending positions among the usable items
    labels: np.ndarray
    weights: np.ndarray  # how many items each sampled row stands for
    features: Any
    variables: list[Variable]  # a table's clustered columns; of an embedding, the described ones
    entries: Any  # or the weight of each page or term, as CSR

    def among(self, places: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "ReportSample":
        """Some of these rows, under other labels."""
        variables = [variable.among(places, weights) for variable in self.variables]
        entries = None if self.entries is None else self.entries[places]
        return ReportSample(self.rows[places], labels, weights, self.features[places], variables, entries)

    def leading_entries(self, place: int, count: int) -> list[int]:
        """The pages or terms that weigh most in one row."""
        span = slice(self.entries.indptr[place], self.entries.indptr[place + 1])
        return self.entries.indices[span][np.argsort(-self.entries.data[span], kind="stable")[:count]].tolist()


def take(matrix: Any, rows: np.ndarray) -> Any:
    """These ascending rows of a host, device, sparse or lazy matrix, on the host."""
    taken = matrix[rows]
    return sparse.csr_array(taken) if sparse.issparse(taken) else to_host(taken)


def described_variables(dataset: Dataset, rows: np.ndarray | slice, weights: np.ndarray) -> Iterator[Variable]:
    described = None if dataset.described is None else dataset.described[rows]
    return variables_of(described, dataset.described_columns, weights)


def read_sample(dataset: Dataset, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> ReportSample:
    features = take(dataset.features, rows)
    if dataset.is_embedding:
        return ReportSample(rows, labels, weights, features, list(described_variables(dataset, rows, weights)), None)
    profile = features if dataset.profile is dataset.features else take(dataset.profile, rows)
    if dataset.kind != "table":
        return ReportSample(rows, labels, weights, features, [], sparse.csr_array(profile, dtype=np.float64))
    fields = dataset.columns or [Field(name, "number") for name in dataset.profile_names]
    variables = variables_of(profile, fields, weights, dataset.unused_columns)
    return ReportSample(rows, labels, weights, features, list(variables), None)


def as_euclidean(features: Any, metric: str) -> Any:
    """Rows whose straight distances rank as those of `metric` do."""
    return Space(metric, is_double=True).transform(features.astype(np.float64), CPU)


def middle(rows: Any) -> np.ndarray:
    """The median of each column, over up to 1,000 of the rows. Of sparse rows, where that is 0, the mean."""
    return rows.mean(axis=0) if sparse.issparse(rows) else np.median(rows[:: rows.shape[0] // 1001 + 1], axis=0)


def cluster_sizes(labels: np.ndarray, count: int) -> np.ndarray:
    """(count + 1,) sizes, the last of them that of the label -1."""
    sizes = np.zeros(count + 1, np.int64)
    for start in range(0, labels.size, _BATCH):
        sizes += np.bincount(labels[start : start + _BATCH] % (count + 1), minlength=count + 1)
    return sizes


def draw_sample(dataset: Dataset, labels: np.ndarray, sizes: np.ndarray, described: np.ndarray) -> ReportSample:
    """A fair sample, topped up so that each of the `described` clusters is well represented."""
    columns = max(dataset.features.shape[1], len(dataset.profile_names) if dataset.kind == "table" else 0)
    budget = min(_MOST_ROWS, max(_MOST_CELLS // columns, 5000))
    rows = np.sort(draw_positions(labels.size, budget))
    quota = max(_FEWEST_OF_A_CLUSTER, budget // max(2 * described.size, 1))
    is_short = np.zeros(sizes.size, bool)
    is_short[described] = (cluster_sizes(labels[rows], sizes.size - 1) < np.minimum(sizes, quota))[described]
    if is_short.any():
        members = np.flatnonzero(is_short[labels])
        members = members[draw_positions(members.size, members.size)]
        members = members[np.argsort(labels[members], kind="stable")]
        ranks = np.arange(members.size) - np.searchsorted(labels[members], labels[members])
        rows = np.union1d(rows[~is_short[labels[rows]]], members[ranks < quota])
    sampled = labels[rows]
    return read_sample(dataset, rows, sampled, sizes[sampled] / cluster_sizes(sampled, sizes.size - 1)[sampled])


def identify(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """What to call these usable items: their ids or, in a table that has none, their titles."""
    skipped = np.flatnonzero(~dataset.usable)
    items = rows + np.searchsorted(skipped - np.arange(skipped.size), rows, side="right")
    ids = [str(dataset.ids[item]) for item in items.tolist()]
    if dataset.kind != "table" or dataset.captions is None:
        return ids
    return [f"{dataset.captions[row] or ''} (row {number})" for row, number in zip(rows.tolist(), ids, strict=True)]
