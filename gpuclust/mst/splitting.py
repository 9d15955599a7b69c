"""Cutting the forest from the top down. Each round makes the best cut of every piece that is still open."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.trees import (
    BY_MIN_MAX,
    BY_SCORE,
    CLOSED,
    SIZE,
    CutRule,
    Graph,
    Layout,
    Rooted,
)
from gpuclust.graph.agglomeration import groups_under

# A cut with a smaller Mcut may be a border between clusters, and is always made. The bar tightens as pieces multiply:
# smooth data then ends in few pieces. It stays put for plain gaps, so that any number of small clusters is reached.
CLEAN_MIN_MAX = 0.3
PLAIN_GAP = 2.0  # times the spacing
_PLAIN_GAP_COST = 1 / (2 * PLAIN_GAP) ** 2  # the factor has a term for each end
# A piece that lost many links when it was cut off looks clean wherever it is cut, so this share of its loss counts.
# Without it, a cloud in many dimensions crumbles into pieces whose number grows with the rows.
_LEAK_WEIGHT = 0.3


@dataclass(frozen=True)
class Pieces:
    """The first `trees` pieces are what is left of the forest's trees. Each later one was cut from an earlier one."""

    of_point: Array  # (m,) int32; -1 outside the trees
    trees: int
    # On the host, for each piece:
    source: np.ndarray  # the piece that it was cut from
    child: np.ndarray  # the point below that cut
    order: np.ndarray  # the pieces as they appear when cuts are made best first
    min_max: np.ndarray  # of its own cleanest cut, which was not made; infinite if it has none

    def __len__(self) -> int:
        return len(self.source)


def split_forest(
    rooted: Rooted,
    roots: Array,
    tree_of_point: Array,
    copies: Array,
    rule: CutRule,
    graph: Graph | None,
    wanted: int,
    backend: Backend,
) -> Pieces:
    """Make at least the cuts that give the best `wanted` pieces and, with a graph, every clean cut."""
    sums = backend.xp.zeros((3, len(copies)), np.int64)
    sums[SIZE] = copies
    links = None if graph is None else (graph, backend.trees.common_ancestors(rooted, graph, sums))
    layout = Layout(rooted.position.copy(), rooted.span.copy(), tree_of_point.copy(), sums)
    trees = len(roots)
    first, span = to_host(rooted.position[roots]), to_host(rooted.span[roots])
    runs = np.column_stack([first, first + span, np.full(trees, BY_SCORE)]).astype(np.int32)
    source, child, score = np.arange(trees), np.zeros(trees, np.int64), np.full(trees, -np.inf)
    min_max, leak = np.empty(0), np.zeros(trees)
    while (mode := runs[:, 2].copy()).any():
        cuts = backend.trees.best_cuts(layout, rule, runs)
        found = np.flatnonzero(cuts.child >= 0)
        scores = np.where(mode == BY_SCORE, cuts.score, np.inf)
        # Cuts that are yet unknown can only put a cut further back, so one that is not wanted now never will be.
        first_made = _best_first(trees, np.append(source, found), np.append(score, scores[found]), wanted)
        is_cut = np.zeros(len(runs), bool)
        is_cut[found[first_made[first_made >= len(runs)] - len(runs)]] = True
        is_cut[_under_bar(np.maximum(cuts.min_max, _LEAK_WEIGHT * leak), wanted)] = True
        is_cut |= (to_host(rule.cost[cuts.child]) < _PLAIN_GAP_COST) & (cuts.min_max < CLEAN_MIN_MAX)
        # The score favours even cuts, so a piece is searched for a small, clean one before it is closed.
        searches = (cuts.child >= 0) & (mode == BY_SCORE) & (graph is not None)
        runs[~is_cut, 2] = np.where(searches, BY_MIN_MAX, CLOSED)[~is_cut]
        min_max = np.where(mode == CLOSED, np.resize(min_max, len(mode)), cuts.min_max)
        if (cut := np.flatnonzero(is_cut)).size:
            below = cuts.span[cut] / (runs[cut, 1] - runs[cut, 0])  # the smaller side bears more of an Mcut
            leak = np.append(leak, leak[cut] + cuts.min_max[cut] * (1 - below))
            leak[cut] += cuts.min_max[cut] * below
            runs = _split(layout, links, runs, cut, cuts.position[cut], cuts.span[cut], backend)
            source, child = np.append(source, cut), np.append(child, cuts.child[cut])
            score = np.append(score, scores[cut])
    return Pieces(layout.piece, trees, source, child, _best_first(trees, source, score, len(source)), min_max)


def _under_bar(min_max: np.ndarray, wanted: int) -> np.ndarray:
    """The pieces whose cuts are clean, if they are made cleanest first and each past `wanted` tightens the bar."""
    order = np.argsort(min_max, kind="stable")
    pieces = len(order) + np.arange(len(order))
    return order[min_max[order] < CLEAN_MIN_MAX * np.sqrt(np.minimum(1, wanted / pieces))]


def _split(
    layout: Layout,
    links: tuple[Graph, Array] | None,
    runs: np.ndarray,
    cut: np.ndarray,
    position: np.ndarray,
    span: np.ndarray,
    backend: Backend,
) -> np.ndarray:
    new, end = len(runs) + np.arange(len(cut)), runs[cut, 1]
    moves = np.full((len(runs) + len(cut), 4), -1, np.int32)
    moves[cut], moves[new, 0] = np.column_stack([new, position, span, end]), cut
    backend.trees.split(layout, links, moves)
    runs = np.concatenate([runs, runs[cut]])
    runs[cut, 1] = runs[new, 0] = end - span
    return runs


def _best_first(trees: int, source: np.ndarray, score: np.ndarray, count: int) -> np.ndarray:
    """The first `count` pieces to appear if the least-scoring cut on offer is made, one at a time."""
    # After a cut, the next cut of each half is on offer: of the new piece, and of the one that it came from.
    by_source = trees + np.argsort(source[trees:], kind="stable")
    is_first = np.diff(source[by_source], prepend=-1) != 0
    offers = np.full((len(source), 2), -1)
    offers[source[by_source[is_first]], 0] = by_source[is_first]
    offers[by_source[:-1], 1] = np.where(is_first[1:], -1, by_source[1:])
    queue, order = [(-math.inf, tree) for tree in range(trees)], list[int]()
    while queue and len(order) < count:
        order.append(heapq.heappop(queue)[1])
        for offer in offers[order[-1]].tolist():
            if offer >= 0:
                heapq.heappush(queue, (score.item(offer), offer))
    return np.array(order)


def first_cuts(pieces: Pieces, count: int) -> np.ndarray:
    """Each piece's cluster once the best cuts have made `count` clusters, or as near to that as there can be."""
    top, kept = pieces.source.copy(), pieces.order[: max(count, pieces.trees)]
    top[kept] = kept
    return groups_under(top)
