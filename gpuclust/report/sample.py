"""The rows that a report looks at. Past some tens of thousands, more rows change nothing that it shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import to_host

_BATCH = 1 << 20
_MOST_ROWS = 50_000
_MOST_CELLS = 5_000_000
_FEWEST_OF_A_CLUSTER = 30


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray  # ascending positions among the usable items
    labels: np.ndarray
    weights: np.ndarray  # how many items each sampled row stands for

    def of(self, matrix: Any) -> Any:
        """These rows of a host, device, sparse or lazy matrix, on the host."""
        taken = matrix[self.rows]
        return sparse.csr_array(taken) if sparse.issparse(taken) else to_host(taken)


def cluster_sizes(labels: np.ndarray, count: int) -> np.ndarray:
    """(count + 1,) sizes, the last of them that of the label -1."""
    sizes = np.zeros(count + 1, np.int64)
    for start in range(0, labels.size, _BATCH):
        sizes += np.bincount(labels[start : start + _BATCH] % (count + 1), minlength=count + 1)
    return sizes


def draw_sample(labels: np.ndarray, sizes: np.ndarray, described: np.ndarray, columns: int) -> Sample:
    """A fair sample, topped up so that each of the `described` clusters is well represented."""
    budget = min(_MOST_ROWS, max(_MOST_CELLS // columns, 5000))
    rates = np.full(sizes.size, budget / max(labels.size, 1))
    quota = max(_FEWEST_OF_A_CLUSTER, budget / max(2 * described.size, 1))
    rates[described] = np.maximum(rates[described], quota / sizes[described])
    random = np.random.default_rng(0)
    drawn = [np.zeros(0, np.int64)]
    for start in range(0, labels.size, _BATCH):
        batch = labels[start : start + _BATCH]
        drawn.append(start + np.flatnonzero(random.random(batch.size) < rates[batch]))
    rows = np.concatenate(drawn)
    sampled = labels[rows]
    return Sample(rows, sampled, sizes[sampled] / cluster_sizes(sampled, sizes.size - 1)[sampled])
