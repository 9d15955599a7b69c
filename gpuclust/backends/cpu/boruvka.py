"""The steps of a Borůvka round that need no search."""

import numpy as np

from gpuclust.backends.cpu.pairs import CACHED_VALUES
from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.boruvka import Edges
from gpuclust.backends.protocol.search import Components, Neighbors

_LAST = np.iinfo(np.int32).max


def lightest_listed(lists: Neighbors, membership: Components, rows: Array) -> Edges:
    k, component, core = lists.indices.shape[1], membership.component, membership.core
    edges = Edges(rows, np.empty(len(rows), np.int32), np.empty(len(rows)))

    def choose(span: slice) -> None:
        chosen = rows[span].astype(np.intp)
        # With a list in each column, NumPy reduces over all lists at once.
        listed = lists.indices.take(chosen, axis=0).T.astype(np.intp, order="C")
        is_foreign = component.take(listed) != component.take(chosen)
        if core is None:  # the first foreign entry is the least
            left = (is_foreign * np.arange(k, 0, -1, dtype=np.min_scalar_type(k))[:, None]).max(axis=0)
            slots = chosen * k + np.minimum(k - left, k - 1)
            edges.partner[span] = np.where(left, lists.indices.take(slots), -1)
            edges.weight[span] = np.where(left, lists.squared.take(slots), np.inf)
        else:
            weights = np.maximum(core.take(listed), core.take(chosen))
            np.maximum(weights, lists.squared.take(chosen, axis=0).T, out=weights)
            weights = np.where(is_foreign, weights, np.inf)
            weight = edges.weight[span] = weights.min(axis=0)
            edges.partner[span] = np.where(weight < np.inf, np.where(weights == weight, listed, _LAST).min(axis=0), -1)

    run_blocks(choose, spans(len(rows), 2 * CACHED_VALUES // max(k, 1)))
    return edges


def best_edges(edges: Edges, component: Array, count: int) -> Edges:
    owners = component.take(edges.row).astype(np.intp)
    best = Edges(np.zeros(count, np.int32), np.full(count, -1, np.int32), np.full(count, np.inf))
    np.minimum.at(best.weight, owners, edges.weight)
    lightest = np.flatnonzero((edges.weight == best.weight.take(owners)) & (edges.partner >= 0))
    owners, rows, partners = owners.take(lightest), edges.row.take(lightest), edges.partner.take(lightest)
    best.row[owners], best.partner[owners] = rows, partners
    if len(owners) > np.count_nonzero(best.partner >= 0):  # some component has a tie
        keys = np.minimum(rows, partners).astype(np.int64) << 32 | np.maximum(rows, partners)
        least_keys = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(least_keys, owners, keys)
        wins = np.flatnonzero(keys == least_keys.take(owners))
        best.row[owners[wins]], best.partner[owners[wins]] = rows[wins], partners[wins]
    return best


def merge(target: Array) -> Array:
    while not np.array_equal(jumped := target.take(target), target):
        target = jumped
    return target
