"""Joining pieces from the bottom up, on the host. Unlike a cut, a join need not follow the tree."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpuclust.mst.splitting import groups_under

# Pairs with at least this Mcut go first, by their links relative to chance. By Mcut alone the largest group would
# swallow every scrap, since it has the most links to each.
_NO_BORDER = 0.5


@dataclass(frozen=True)
class PieceGraph:
    """The neighbour graph summed over pieces."""

    sizes: np.ndarray  # rows
    assoc: np.ndarray  # twice the weight within a piece
    first: np.ndarray  # pairs of different pieces that links join
    second: np.ndarray
    cut: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> "PieceGraph":
        apart = first != second
        assoc = 2 * np.bincount(first[~apart], weights[~apart], len(sizes))
        return cls(sizes, np.maximum(assoc, 1.0), first[apart], second[apart], weights[apart].astype(np.float64))

    def worst_border(self, cluster: np.ndarray, doubt: float, exponent: float) -> float:
        """The highest score between two clusters of pieces, as in `CutRule` at a cost of 1."""
        first, second = cluster[self.first], cluster[self.second]
        same = first == second
        assoc = np.bincount(cluster, self.assoc) + 2 * np.bincount(first[same], self.cut[same], cluster.max() + 1)
        pairs = (np.minimum(first, second)[~same], np.maximum(first, second)[~same])
        borders = sparse.csr_array((self.cut[~same], pairs), shape=(len(assoc), len(assoc))).tocoo()
        sizes = np.bincount(cluster, self.sizes)
        min_max = borders.data / assoc[borders.row] + borders.data / assoc[borders.col]
        unevenness = 1 / sizes[borders.row] + 1 / sizes[borders.col]
        return float(np.max((min_max + doubt * unevenness) * unevenness**exponent, initial=0))


@dataclass(frozen=True)
class Hierarchy:
    """Nodes: the p pieces, then one for each join."""

    children: np.ndarray  # (p - 1, 2) nodes
    cut: np.ndarray  # (p - 1,) the weight between them
    assoc: np.ndarray  # (2p - 1,)
    volume: np.ndarray  # (2p - 1,) assoc and the weight to all other nodes
    sizes: np.ndarray  # (2p - 1,)

    def min_max(self) -> np.ndarray:
        """(p - 1,) the Mcut between the groups of each join."""
        return (self.cut[:, None] / self.assoc[self.children]).sum(axis=1)

    def totals(self, of_pieces: np.ndarray) -> np.ndarray:
        """(2p - 1,) the sum of the pieces' values under each node."""
        totals = of_pieces.tolist()
        for a, b in self.children.tolist():
            totals.append(totals[a] + totals[b])
        return np.array(totals)

    def clusters(self, count: int) -> np.ndarray:
        """Each piece's cluster when `count` are left."""
        pieces = len(self.children) + 1
        top = np.arange(2 * pieces - count)
        top[self.children[: pieces - count]] = top[pieces:, None]
        return groups_under(top)[:pieces]


def join_pieces(graph: PieceGraph) -> Hierarchy:
    """Join the two most linked groups, again and again. Groups that no link joins come last."""
    assoc, sizes = graph.assoc.tolist(), graph.sizes.tolist()
    borders: dict[int, dict[int, float]] = {piece: {} for piece in range(len(sizes))}
    for a, b, cut in zip(graph.first.tolist(), graph.second.tolist(), graph.cut.tolist(), strict=True):
        borders[a][b] = borders[b][a] = cut
    volume = [within + sum(borders[piece].values()) for piece, within in enumerate(assoc)]
    volume_in_all = sum(volume)

    # The queue holds each group's best partner when last looked at. A pair that has changed since is offered by its
    # newer member, so the first entry whose two groups both still exist is the best of all.
    queue: list[tuple[float, int, int]] = []

    def offer(group: int) -> None:
        most, partner, own = 0.0, None, assoc[group]
        for other, cut in borders[group].items():
            if (urgency := cut / own + cut / assoc[other]) >= _NO_BORDER:
                urgency = _NO_BORDER + cut * volume_in_all / (volume[group] * volume[other])
            if urgency > most:
                most, partner = urgency, other
        if partner is not None:
            heapq.heappush(queue, (-most, group, partner))

    for piece in borders:
        offer(piece)
    children, cuts = [], []
    while len(borders) > 1:
        a, b = heapq.heappop(queue)[1:] if queue else (next(iter(borders)), next(reversed(borders)))
        if a not in borders:
            continue
        if b not in borders:
            offer(a)
            continue
        joined, cut = len(sizes), borders[a].pop(b, 0.0)
        borders[b].pop(a, None)
        around: dict[int, float] = {}
        for part in (a, b):
            for other, weight in borders.pop(part).items():
                del borders[other][part]
                around[other] = borders[other][joined] = around.get(other, 0.0) + weight
        borders[joined] = around
        children.append((a, b))
        cuts.append(cut)
        assoc.append(assoc[a] + assoc[b] + 2 * cut)
        volume.append(volume[a] + volume[b])
        sizes.append(sizes[a] + sizes[b])
        offer(joined)
    return Hierarchy(np.array(children, int).reshape(-1, 2), np.array(cuts), *map(np.array, (assoc, volume, sizes)))
