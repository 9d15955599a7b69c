"""Rooting and cutting forests with NumPy and SciPy."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gpuclust.backends.cpu.threads import map_blocks
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors
from gpuclust.backends.protocol.trees import (
    BY_MIN_MAX,
    CLOSED,
    DEGREE,
    LINKS,
    MEETING,
    SIZE,
    CutRule,
    Cuts,
    Graph,
    Layout,
    Rooted,
    Similarity,
)

_BLOCK_ROWS = 4096  # a block's links stay in the cache
_FRONTIER_SLOTS_AT_ONCE = 1 << 18


def _blocks(n: int, rows: int = _BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + rows, n)) for start in range(0, n, rows)]


def lowest_connected(edges: Array, n: int) -> Array:
    joined = sparse.csr_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(n, n))
    count, component = csgraph.connected_components(joined, directed=False)
    lowest = np.full(count, n, np.int32)
    np.minimum.at(lowest, component, np.arange(n, dtype=np.int32))
    return lowest[component]


def euler_tour(edges: Array) -> Array:
    tails = edges.ravel()
    count = len(tails)
    arcs = np.sort(tails.astype(np.int64) << 32 | np.arange(count)) & 0xFFFFFFFF
    ends = np.cumsum(np.bincount(tails))
    following = np.roll(arcs, -1)
    following[ends - 1] = arcs[np.append(0, ends[:-1])]
    successor = np.empty(count, np.int32)
    successor[arcs ^ 1] = following
    cycle = sparse.csr_array((np.ones(count), successor, np.arange(count + 1, dtype=np.int32)), shape=(count, count))
    places = np.empty(count, np.int64)
    places[csgraph.breadth_first_order(cycle, arcs[-1], return_predecessors=False)] = np.arange(count)
    return places


def side_lengths(arcs: Array, starts: Array, tails: Array, lengths: Array, side_edges: int) -> Array:
    # The frontier holds only the lowest unused arc of each point reached, so a step adds at most one slot.
    none = len(arcs)
    sibling = np.full(none + 2, none)
    sibling[arcs[:-1]] = np.where(tails[arcs[1:]] == tails[arcs[:-1]], arcs[1:], none)
    onward = np.append(arcs[starts[tails[np.arange(none) ^ 1]]], none)
    length = np.append(lengths, 0)

    def unless(arc: Array, barred: Array) -> Array:
        return np.where(arc == barred, sibling[arc], arc)

    def grow(block: slice) -> Array:
        entry = np.arange(block.start, block.stop)
        each = np.arange(len(entry))
        frontier, barred = np.full((2, len(entry), side_edges + 1), none)
        frontier[:, 0], barred[:, 0] = unless(onward[entry], entry ^ 1), entry ^ 1
        total, grown = np.zeros((2, len(entry)))
        for step in range(1, side_edges + 1):
            slot = frontier[:, :step].argmin(axis=1)
            arc = frontier[each, slot]
            total += length[arc >> 1]
            grown += arc != none
            frontier[each, slot] = unless(sibling[arc], barred[each, slot])
            frontier[:, step], barred[:, step] = unless(onward[arc], arc ^ 1), arc ^ 1
        return np.divide(total, grown, out=np.full(len(entry), np.inf), where=grown > 0)

    blocks = _blocks(none, max(1, _FRONTIER_SLOTS_AT_ONCE // side_edges))
    return np.concatenate([np.empty(0), *map_blocks(grow, blocks)])


def neighbor_means(indices: Array, values: Array) -> Array:
    return sum(values.take(column) for column in indices.T) / indices.shape[1]


def link(lists: Neighbors, parent: Array, parent_squared: Array, similarity: Similarity) -> Graph:
    n, k = lists.indices.shape
    graph = Graph(np.empty((n, LINKS), np.int32), np.empty((n, LINKS), np.int64))
    wide, near, mass = similarity.wide, similarity.near, similarity.mass

    def fill(block: slice) -> None:
        own = np.arange(block.start, block.stop)[:, None]
        other, squared = own.repeat(LINKS, axis=1), np.zeros((len(own), LINKS))
        other[:, :k], squared[:, :k] = lists.indices[block], lists.squared[block]
        other[:, -1], squared[:, -1] = parent[block], parent_squared[block]
        unused = (other == own) | (squared > similarity.limit)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            crowding = similarity.typical / np.maximum(np.maximum(squared, wide[own]), wide.take(other))
            closeness = np.fmin(1, near[own] * near.take(other) / squared)
        np.clip(crowding, *similarity.crowding_range, out=crowding)
        weights = crowding * np.sqrt(crowding) * closeness * (mass[own] * similarity.unit * mass.take(other))
        np.maximum(weights, 1, out=weights)
        weights[unused] = 0
        graph.neighbors[block], graph.weights[block] = np.where(unused, own, other), weights

    list(map_blocks(fill, _blocks(n)))
    return graph


def common_ancestors(rooted: Rooted, graph: Graph, sums: Array) -> Array:
    # The ancestor of the points at positions a < b is the earliest parent of those at a + 1 to b.
    n = len(rooted.parent)
    at = np.empty(n, np.int32)
    at[rooted.position] = np.arange(n, dtype=np.int32)
    table = np.zeros((n.bit_length(), n + 1), np.int32)
    table[0, :n] = rooted.position[rooted.parent[at]]
    for level in range(1, len(table)):
        step = 1 << (level - 1)
        np.minimum(table[level - 1, :-step], table[level - 1, step:], out=table[level, :-step])
    levels = np.maximum(np.frexp(np.arange(n))[1] - 1, 0).astype(np.int64)
    from_first, from_last = levels * (n + 1) + 1, levels * (n + 1) + 1 - (1 << levels)
    ancestors = np.empty((n, LINKS), np.int32)

    def find(block: slice) -> None:
        own, other = rooted.position[block, None], rooted.position.take(graph.neighbors[block])
        first, last = np.minimum(own, other), np.maximum(own, other)
        apart = (last - first).astype(np.intp)
        earliest = np.minimum(table.take(from_first.take(apart) + first), table.take(from_last.take(apart) + last))
        ancestors[block] = at.take(np.where(apart == 0, first, earliest))

    list(map_blocks(find, _blocks(n)))
    sums[DEGREE] += graph.weights.sum(axis=1)
    np.add.at(sums[DEGREE], graph.neighbors.ravel(), graph.weights.ravel())
    np.add.at(sums[MEETING], ancestors.ravel(), graph.weights.ravel())
    return ancestors


def best_cuts(layout: Layout, rule: CutRule, pieces: np.ndarray) -> Cuts:
    first, end, mode = pieces.T
    running = np.zeros((3, len(layout.position) + 1), np.int64)
    for row in (SIZE, DEGREE, MEETING) if rule.uses_graph else (SIZE,):
        running[row, 1:][layout.position] = layout.sums[row]
        np.cumsum(running[row], out=running[row])
    whole = running[:, end] - running[:, first]

    def below(row: int, children: Array) -> Array:
        position = layout.position.take(children)
        return running[row].take(position + layout.span.take(children)) - running[row].take(position)

    children = np.flatnonzero(np.append(mode != CLOSED, False).take(layout.piece) & (rule.cost < np.inf))
    size = below(SIZE, children)
    rest = whole[SIZE].take(layout.piece.take(children)) - size
    allowed = np.flatnonzero(np.minimum(size, rest) >= rule.min_size)
    children, size, rest = children[allowed], size[allowed], rest[allowed]
    piece = layout.piece[children]
    min_max = np.ones(len(children))
    if rule.uses_graph:
        within = below(MEETING, children)
        cut = below(DEGREE, children) - 2 * within
        min_max = cut / np.maximum(2 * within, 1) + cut / np.maximum(2 * (whole[MEETING][piece] - within - cut), 1)
    score = min_max * rule.cost[children] * (1 / size + 1 / rest) ** rule.exponent
    score = np.where(mode[piece] == BY_MIN_MAX, min_max, score)

    least = np.full(len(pieces), np.inf)
    np.minimum.at(least, piece, score)
    tied = np.flatnonzero(score == least[piece])
    highest = np.full(len(pieces), -1, np.int32)
    np.maximum.at(highest, piece[tied], rule.edge[children[tied]])
    best = tied[rule.edge[children[tied]] == highest[piece[tied]]]
    child, best_min_max = np.full(len(pieces), -1), np.full(len(pieces), np.inf)
    child[piece[best]], best_min_max[piece[best]] = children[best], min_max[best]
    return Cuts(child, layout.position[child], layout.span[child], least, best_min_max)


def split(layout: Layout, links: tuple[Graph, Array] | None, moves: np.ndarray) -> None:
    points = np.flatnonzero(np.append(moves[:, 0] >= 0, False).take(layout.piece))
    piece, position, span = layout.piece[points], layout.position[points], layout.span[points]
    half, start, length, end = moves.take(piece, axis=0).T
    follows = position >= start + length
    leaves = (position >= start) & ~follows
    layout.span[points] = span - length * ((position < start) & (position + span > start))
    layout.position[points] = position + leaves * (end - length - start) - follows * length
    layout.piece[points] = np.where(leaves, half, piece)
    if links is None:
        return
    graph, ancestors = links
    other_half = np.where(leaves, piece, half)

    def parted(block: slice) -> Array:
        reached = layout.piece.take(graph.neighbors.take(points[block], axis=0))
        found = np.flatnonzero(reached == other_half[block, None])
        return points[block][found // LINKS] * LINKS + found % LINKS

    slots = np.concatenate([parted(block) for block in _blocks(len(points))])
    weights = graph.weights.take(slots)
    np.subtract.at(layout.sums[DEGREE], slots // LINKS, weights)
    np.subtract.at(layout.sums[DEGREE], graph.neighbors.take(slots), weights)
    np.subtract.at(layout.sums[MEETING], ancestors.take(slots), weights)


def vote(graph: Graph, labels: Array) -> Array:
    def elect(block: slice) -> Array:
        elected, ballots, weights = labels[block].copy(), labels.take(graph.neighbors[block]), graph.weights[block]
        held = np.einsum("ij,ij->i", weights, ballots == elected[:, None])
        rows = np.flatnonzero(2 * held < np.einsum("ij->i", weights))
        ballots = ballots[rows]
        totals = np.einsum("ijk,ik->ij", ballots[:, :, None] == ballots[:, None, :], weights[rows])
        most = totals.max(axis=1)
        winner = np.where(totals == most[:, None], ballots, np.iinfo(np.int32).max).min(axis=1)
        elected[rows] = np.where(most > held[rows], winner, elected[rows])
        return elected

    return np.concatenate(list(map_blocks(elect, _blocks(len(labels)))))


def links_between(graph: Graph, labels: Array, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def summed(first: Array, second: Array, weights: Array) -> tuple[Array, Array, Array]:
        kept = np.flatnonzero((first >= 0) & (weights > 0))
        pairs = sparse.csr_array((weights[kept], (first[kept], second[kept])), shape=(count, count)).tocoo()
        return pairs.row, pairs.col, pairs.data

    def of_block(block: slice) -> tuple[Array, Array, Array]:
        own, reached, weights = labels[block], labels.take(graph.neighbors[block]), graph.weights[block]
        stays = reached == own[:, None]
        slots = np.flatnonzero(~stays)
        starts, ends = np.append(own, own[slots // LINKS]), np.append(own, reached.take(slots))
        weights = np.append(np.einsum("ij,ij->i", weights, stays), weights.take(slots))
        return summed(np.minimum(starts, ends), np.maximum(starts, ends), weights)

    return summed(*map(np.concatenate, zip(*map_blocks(of_block, _blocks(len(labels))), strict=True)))
