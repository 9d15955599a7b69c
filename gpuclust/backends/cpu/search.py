"""Exact searches among the rows of a matrix."""

import numpy as np

from gpuclust.backends.cpu.threads import map_blocks
from gpuclust.backends.protocol.search import Neighbors, Partition


def prefers_tree(n, d):
    return False


def tile_rows(n, d):
    return max(512, n // 1000)


def list_length(n, d):
    return 8


def tree_index(points):
    n = len(points)
    return TileIndex(points, Partition(np.arange(n, dtype=np.int32), np.array([0, n])))


def tile_index(points, partition):
    return TileIndex(points, partition)


class TileIndex:
    def __init__(self, points, partition):
        self.points = points
        self.tiles = np.split(partition.order, partition.starts[1:-1])
        self.sizes = np.diff(partition.starts)
        self.centres = np.array([points[rows].mean(axis=0, dtype=float) for rows in self.tiles])

    def _reaches(self, centres):
        reaches = np.empty((len(self.tiles), len(centres)))
        for t, rows in enumerate(self.tiles):
            lines = centres - self.centres[t]
            length = np.linalg.norm(lines, axis=1)
            far = ((self.points[rows] - self.centres[t]) @ lines.T).max(axis=0)
            reaches[t] = far / np.maximum(length, 1e-300) - length * (0.5 - 1e-9)
        return reaches

    def _gaps(self, source):
        ours = self._reaches(source.centres)
        return np.maximum(-ours.T - (ours if source is self else source._reaches(self.centres)), 0) ** 2

    def _lower(self, x, tiles):
        columns = np.concatenate([self.tiles[t] for t in tiles])
        centre = x.mean(axis=0, dtype=float)
        x, y = x - centre, self.points[columns] - centre
        slack = 1e-15 * (x.shape[1] + 8)
        lower = (-2 * x) @ y.T
        xx, yy = (x * x).sum(axis=1), (y * y).sum(axis=1)
        lower += (xx * (1 - slack))[:, None]
        lower += yy * (1 - slack)
        return lower, columns

    def _exact(self, x, columns):
        difference = x.astype(float) - self.points[columns]
        return np.einsum("ij,ij->i", difference, difference)

    def _pairs(self, x, gaps, limit):
        tiles = np.flatnonzero(gaps <= limit.max())
        found = [(np.empty(0, int), np.empty(0, np.int32), np.empty(0))]
        for start in range(0, len(tiles), 4):
            lower, columns = self._lower(x, tiles[start : start + 4])
            i, j = np.divmod(np.flatnonzero(lower <= limit[:, None]), len(columns))
            found.append((i, columns[j], self._exact(x[i], columns[j])))
        return map(np.concatenate, zip(*found))

    def nearest(self, k, queries=None):
        source = queries or self
        gaps = self._gaps(source)
        n = len(source.points)
        result = Neighbors(np.empty((n, k)), np.empty((n, k), np.int32))

        def work(t):
            rows = source.tiles[t]
            x = source.points[rows]
            near = np.argsort(((self.centres - source.centres[t]) ** 2).sum(axis=1))
            lower, columns = self._lower(x, near[: np.searchsorted(self.sizes[near].cumsum(), k + 800) + 1])
            wanted = k + (queries is None)
            seeds = columns[np.argpartition(lower, wanted - 1, axis=1)[:, :wanted]]
            limit = np.max([self._exact(x, column) for column in seeds.T], axis=0)
            i, j, squared = self._pairs(x, gaps[t], limit)
            if queries is None:
                squared[rows[i] == j] = np.inf
            order = np.lexsort((j, squared, i))
            chosen = order[np.searchsorted(i[order], np.arange(len(rows)))[:, None] + np.arange(k)]
            result.squared[rows], result.indices[rows] = squared[chosen], j[chosen]

        list(map_blocks(work, range(len(source.tiles))))
        return result

    def _within(self, limit):
        for rows, gaps in zip(self.tiles, self._gaps(self)):
            i, j, squared = self._pairs(self.points[rows], gaps, np.full(len(rows), limit))
            keep = (squared <= limit) & (rows[i] != j)
            yield rows[i[keep]], j[keep], squared[keep]

    def count_within(self, limit):
        return sum(np.bincount(i, minlength=len(self.points)) for i, _, _ in self._within(limit))

    def fill_within(self, limit, row_starts):
        i, j, squared = map(np.concatenate, zip(*self._within(limit)))
        order = np.lexsort((j, i))
        return squared[order], j[order]

    def nearest_foreign(self, rows, own, bound, queries=None):
        source, theirs = queries or (self, own)
        n = len(source.points)
        weight, partner = np.full(n, np.inf), np.full(n, -1, np.int32)
        wanted = np.zeros(n, bool)
        wanted[rows] = True
        bound = bound.copy()
        if source is not self or not hasattr(self, "gaps"):
            table = self._gaps(source)
            if source is self:
                self.gaps = table
        else:
            table = self.gaps
        spans = np.array([(own.component[t].min(), own.component[t].max()) for t in self.tiles])
        for tile, gaps in zip(source.tiles, table):
            q = tile[wanted[tile]]
            if not len(q):
                continue
            x, component = source.points[q], theirs.component[q]
            tiles = np.argsort(gaps)
            if component.min() == component.max():
                tiles = tiles[(spans[tiles] != component[0]).any(axis=1)]
            for start in range(0, len(tiles), 4):
                if gaps[tiles[start]] > bound[component].max():
                    break
                lower, columns = self._lower(x, tiles[start : start + 4])
                if own.core is not None:
                    lower = np.maximum(np.maximum(lower, own.core[columns]), theirs.core[q, None])
                lower[component[:, None] == own.component[columns]] = np.inf

                def weigh(i, j):
                    w = self._exact(x[i], j)
                    if own.core is not None:
                        w = np.maximum(np.maximum(w, own.core[j]), theirs.core[q[i]])
                    return np.where(component[i] == own.component[j], np.inf, w)

                np.minimum.at(bound, component, weigh(np.arange(len(q)), columns[lower.argmin(axis=1)]))
                i, j = np.nonzero(lower <= np.minimum(bound[component], 1e308)[:, None])
                w = np.concatenate([weight[q], weigh(i, columns[j])])
                i, j = np.concatenate([np.arange(len(q)), i]), np.concatenate([partner[q], columns[j]])
                order = np.lexsort((j, w, i))
                chosen = order[np.searchsorted(i[order], np.arange(len(q)))]
                weight[q], partner[q] = w[chosen], j[chosen]
        return weight[rows], partner[rows]
