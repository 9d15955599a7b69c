"""Launchers of the kernels that root and cut forests."""

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import Kernel, Struct
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.backends.protocol.trees import (
    DEGREE,
    LINKS,
    MEETING,
    CutRule,
    Cuts,
    Graph,
    Layout,
    Rooted,
    Similarity,
)

UNITE_ENDS = Kernel("forest/rooting.cu", "unite_ends")
READ_ROOTS = Kernel("forest/rooting.cu", "read_roots")
CHAIN_ARCS = Kernel("forest/rooting.cu", "chain_arcs")
START_TOUR = Kernel("forest/rooting.cu", "start_tour")
JUMP_AHEAD = Kernel("forest/rooting.cu", "jump_ahead")
READ_PLACES = Kernel("forest/rooting.cu", "read_places")
GROW_SIDES = Kernel("forest/rooting.cu", "grow_sides")
NEIGHBOR_MEANS = Kernel("forest/graph.cu", "neighbor_means")
WEIGH_LINKS = Kernel("forest/graph.cu", "weigh_links")
START_ANCESTOR_TABLE = Kernel("forest/graph.cu", "start_ancestor_table")
EXTEND_ANCESTOR_TABLE = Kernel("forest/graph.cu", "extend_ancestor_table")
FIND_ANCESTORS = Kernel("forest/graph.cu", "find_ancestors")
VOTE = Kernel("forest/graph.cu", "vote")
SUM_BETWEEN = Kernel("forest/graph.cu", "sum_between")
LAY_OUT = Kernel("forest/cutting.cu", "lay_out")
SCORE_CUTS = Kernel("forest/cutting.cu", "score_cuts")
BREAK_TIES = Kernel("forest/cutting.cu", "break_ties")
DESCRIBE_CUTS = Kernel("forest/cutting.cu", "describe_cuts")
MOVE_SUBTREES = Kernel("forest/cutting.cu", "move_subtrees")
DROP_LINKS = Kernel("forest/cutting.cu", "drop_links")

_GROWTH_THREADS = 128
_FRONTIER_SLOTS = 1 << 22  # with the arcs that they bar, about the size of an L2 cache
_FIRST_PAIRS_PER_LABEL = 32
_PAIR_ROWS_IN_ALL = 1 << 15


def lowest_connected(edges: Array, n: int) -> Array:
    up, lowest = cp.arange(n, dtype=np.int32), cp.empty(n, np.int32)
    UNITE_ENDS[()].each(len(edges), up, edges, np.int64(len(edges)))
    READ_ROOTS[()].each(n, lowest, up, np.int64(n))
    return lowest


def euler_tour(edges: Array) -> Array:
    arcs = np.int64(edges.size)
    first, sibling = cp.full(len(edges) + 1, -1, np.int32).view(np.uint32), cp.empty(edges.size, np.uint32)
    links, spare = cp.empty(edges.size, np.uint64), cp.empty(edges.size, np.uint64)
    CHAIN_ARCS[()].each(edges.size, first, sibling, edges, arcs)
    START_TOUR[()].each(edges.size, links, first, sibling, edges, arcs)
    for _ in range(-(-edges.size.bit_length() // 2)):
        JUMP_AHEAD[()].each(edges.size, spare, links, arcs)
        links, spare = spare, links
    places = spare.view(np.int64)
    READ_PLACES[()].each(edges.size, places, links, arcs)
    return places


def side_lengths(arcs: Array, starts: Array, tails: Array, lengths: Array, side_edges: int) -> Array:
    blocks = -(-min(len(arcs), _FRONTIER_SLOTS // side_edges + 1) // _GROWTH_THREADS)
    slots = blocks * _GROWTH_THREADS * side_edges
    means, scratch = cp.empty(len(arcs)), (cp.empty(slots, np.uint64), cp.empty(slots, np.uint32))
    tree = Struct(arcs, starts, tails)
    GROW_SIDES[()].launch(
        blocks, _GROWTH_THREADS, means, tree, lengths, np.int64(len(arcs)), np.int32(side_edges), *scratch
    )
    return means


def neighbor_means(indices: Array, values: Array) -> Array:
    n, k = indices.shape
    means = cp.empty(n)
    NEIGHBOR_MEANS[()].each(n, means, indices, values, np.int64(n), np.int32(k))
    return means


def link(lists: Neighbors, parent: Array, parent_squared: Array, similarity: Similarity) -> Graph:
    n, k = lists.indices.shape
    graph = Graph(cp.empty((n, LINKS), np.int32), cp.empty((n, LINKS), np.int64))
    points = cp.empty((n, 4))
    points[:, 0], points[:, 1], points[:, 2] = similarity.wide, similarity.near, similarity.mass
    numbers = similarity.typical, *similarity.crowding_range, similarity.unit, similarity.limit
    rule = Struct(points, *map(np.float64, numbers))
    WEIGH_LINKS[()].each(
        n * LINKS, _graph(graph), lists.indices, lists.squared, np.int32(k), parent, parent_squared, rule
    )
    return graph


def common_ancestors(rooted: Rooted, graph: Graph, sums: Array) -> Array:
    n = len(rooted.parent)
    table, at = cp.empty((n.bit_length(), n), np.int32), cp.empty(n, np.int32)
    START_ANCESTOR_TABLE[()].each(n, table, at, rooted.parent, rooted.position, np.int64(n))
    for level in range(1, len(table)):
        EXTEND_ANCESTOR_TABLE[()].each(n, table, np.int32(level), np.int64(n))
    ancestors = cp.empty((n, LINKS), np.int32)
    FIND_ANCESTORS[()].each(
        n * LINKS, ancestors, sums[DEGREE], sums[MEETING], _graph(graph), rooted.position, at, table
    )
    return ancestors


def best_cuts(layout: Layout, rule: CutRule, pieces: np.ndarray) -> Cuts:
    n, packed = len(layout.piece), _layout(layout)
    runs, best = cp.asarray(pieces), cp.asarray(np.full((len(pieces), 6), -1, np.int64))
    laid, scores = cp.empty(3 * n + 1, np.int64), cp.empty(n, np.uint64)
    LAY_OUT[()].each(n, laid, packed)
    numbers = np.float64(rule.exponent), np.int32(rule.min_size), np.int32(rule.uses_graph)
    this_round = Struct(packed, Struct(rule.cost, rule.edge, *numbers), runs, cp.cumsum(laid))
    SCORE_CUTS[()].each(n, scores, best, this_round)
    BREAK_TIES[()].each(n, scores, best, this_round)
    DESCRIBE_CUTS[()].each(len(pieces), best, this_round, np.int64(len(pieces)))
    whole = best.get()
    real = whole.view(np.float64)
    return Cuts(child=whole[:, 2], position=whole[:, 3], span=whole[:, 4], score=real[:, 0], min_max=real[:, 5])


def split(layout: Layout, links: tuple[Graph, Array] | None, moves: np.ndarray) -> None:
    n, packed, on_device = len(layout.piece), _layout(layout), cp.asarray(moves)
    MOVE_SUBTREES[()].each(n, packed, on_device)
    if links is not None:
        DROP_LINKS[()].each(n * LINKS, packed, on_device, _graph(links[0]), links[1])


def vote(graph: Graph, labels: Array) -> Array:
    elected = cp.empty_like(labels)
    VOTE[()].each(len(labels) * LINKS, elected, labels, _graph(graph))
    return elected


def links_between(graph: Graph, labels: Array, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bits = (count * _FIRST_PAIRS_PER_LABEL).bit_length()
    while True:
        copies = max(1, _PAIR_ROWS_IN_ALL >> bits)
        tables = cp.zeros((copies, (1 << bits) + 1, 2), np.int64)
        tables[:, :, 0] = -1
        SUM_BETWEEN[()].each(len(labels) * LINKS, tables, np.int32(bits), np.int32(copies), labels, _graph(graph))
        rows = tables.get()
        if (rows[:, -1, 0] == -1).all():
            break
        bits += 2
    keys, weights = rows[rows[:, :, 0] >= 0].T
    pairs, of_row = np.unique(keys, return_inverse=True)
    totals = np.zeros(len(pairs), np.int64)
    np.add.at(totals, of_row, weights)
    return pairs >> 32, pairs & 0xFFFFFFFF, totals


def _graph(graph: Graph) -> Struct:
    return Struct(graph.neighbors, graph.weights, np.int64(len(graph.neighbors)))


def _layout(layout: Layout) -> Struct:
    return Struct(layout.position, layout.span, layout.piece, layout.sums, np.int64(len(layout.piece)))
