"""What a model keeps of its network, so that it can label rows at another count. No cell gives a row away."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends import CPU, to_host
from gpuclust.fuzzy.network import Network
from gpuclust.fuzzy.points import WeightedPoints
from gpuclust.fuzzy.sample import dense, group_means, sketch
from gpuclust.fuzzy.suppression import suppress
from gpuclust.graph.agglomeration import groups_under

ANONYMOUS_ROWS = 10  # the fewest that a stored vector may stand for


@dataclass(frozen=True)
class MemoryCells:
    """Each is the mean of at least ANONYMOUS_ROWS distinct rows, or is one of the model's centres."""

    values: np.ndarray  # (cells, d), or the data of a CSR matrix
    mass: np.ndarray
    columns: np.ndarray | None = None  # and its indices
    starts: np.ndarray | None = None

    def centers(self, count: int, width: int) -> np.ndarray:
        """(count, width), the heaviest first. `count` is at most the number of cells."""
        cells: Any = self.values
        if self.columns is not None:
            cells = sparse.csr_array((self.values, self.columns, self.starts), (len(self.mass), width))
        means, mass = group_means(
            cells, self.mass, suppress(dense(sketch(cells, CPU)), self.mass).settled().sides(count)
        )
        return dense(means[np.argsort(-mass, kind="stable")])


def memory_cells(network: Network, islands: np.ndarray, shares: np.ndarray, dtype: Any) -> MemoryCells | None:
    """`islands` are fitted centres, with these `shares` of the weight. None if the mainland has too few rows."""
    sample, merges, rows = network.sample, network.hierarchy.merges, np.bincount(network.cell_of)
    if len(sample) < ANONYMOUS_ROWS:
        return None
    # Small cells merge in Ward's order. Those that are left over join the nearest that is large enough.
    are_small = (merges.totals(rows)[merges.children] < ANONYMOUS_ROWS).all(axis=1)
    above = np.arange(merges.leaves + len(are_small))
    above[merges.children[are_small]] = above[merges.leaves :, None][are_small]
    groups = np.unique(groups_under(above)[: merges.leaves], return_inverse=True)[1]
    is_large = np.bincount(groups, rows) >= ANONYMOUS_ROWS
    centers = group_means(network.hierarchy.cells, network.hierarchy.mass, groups)[0]
    nearest = WeightedPoints.of(centers, np.ones(len(centers)), sample.backend).nearest(centers[is_large])[0]
    hosts = np.where(is_large, np.cumsum(is_large) - 1, nearest)
    cells, mass = group_means(sample.rows, sample.mass, hosts[groups][network.cell_of], sample.backend)
    mass = np.append(mass / mass.sum(), shares)
    if not sparse.issparse(cells):
        return MemoryCells(np.concatenate([to_host(cells), islands], dtype=dtype), mass)
    cells = sparse.vstack([cells, sparse.csr_array(islands)], "csr", dtype)
    return MemoryCells(cells.data, mass, cells.indices, cells.indptr)
