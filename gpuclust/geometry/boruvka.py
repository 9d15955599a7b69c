"""Borůvka's rounds, under the total order (weight, lower index, higher index)."""

from dataclasses import dataclass, fields

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend, count_true
from gpuclust.backends.protocol.boruvka import Edges
from gpuclust.backends.protocol.search import Components, Neighbors, SearchIndex
from gpuclust.core.checkpoint import Checkpoint

# Components whose lists cannot prove their best edge wait while this share of all components can:
# most are absorbed meanwhile, and never need a search.
_SHARE_THAT_KEEPS_OTHERS_WAITING = 0.2


@dataclass(frozen=True)
class _State:
    """Invariant: an edge that leaves a component and is in no list weighs at least the floors at its row."""

    component: Array  # (n,)
    row_floor: Array  # (n,)
    component_floor: Array  # (components,)
    listing: Array  # the rows that may still list another component
    # The forest so far fills the first n - components slots.
    ends: Array  # (n - 1, 2)
    weights: Array  # (n - 1,)


def boruvka(
    index: SearchIndex,
    lists: Neighbors,
    core: Array | None,
    limit: float,
    backend: Backend,
    checkpoint: Checkpoint,
) -> tuple[Array, Array]:
    """The minimum spanning forest of the edges that weigh at most `limit`: (ends, squared weights), in no order."""
    n = len(lists.indices)
    limit = min(limit, float(np.finfo(np.float64).max))  # infinity then means "no edge"
    if stored := checkpoint.load("round"):
        state = _State(**{name: backend.arrays.asarray(array) for name, array in stored.items()})
    else:
        state = _first_state(lists, core, backend)
    with progress.task("Joining the tree", float(np.log(len(state.component_floor)))) as advance:
        while (count := len(state.component_floor)) > 1:
            following = _round(state, index, lists, core, limit, backend)
            if following is None:
                break
            state = following
            checkpoint.save("round", **{field.name: getattr(state, field.name) for field in fields(state)})
            advance(float(np.log(count / len(state.component_floor))))
    found = n - len(state.component_floor)
    return state.ends[:found], state.weights[:found]


def _first_state(lists: Neighbors, core: Array | None, backend: Backend) -> _State:
    xp = backend.xp
    n, k = lists.indices.shape
    floor = xp.full(n, np.inf) if k == n - 1 else lists.squared[:, -1].copy()
    if core is not None:
        floor = xp.maximum(floor, core)
    rows = xp.arange(n, dtype=np.int32)
    return _State(rows, floor, floor.copy(), rows, xp.empty((n - 1, 2), np.int32), xp.empty(n - 1))


def _round(
    state: _State, index: SearchIndex, lists: Neighbors, core: Array | None, limit: float, backend: Backend
) -> _State | None:
    """Join components along edges proven least. None when no edge is left."""
    xp = backend.xp
    count = len(state.component_floor)
    membership = Components(state.component, core)
    listed = backend.boruvka.lightest_listed(lists, membership, state.listing)
    best = backend.boruvka.best_edges(listed, state.component, count)
    bound = xp.minimum(best.weight, limit)
    in_doubt = state.component_floor <= bound  # a tie may still win on its indices
    joins = ~in_doubt & (best.weight <= limit)
    doubts = count_true(in_doubt)
    if doubts and count_true(joins) < _SHARE_THAT_KEEPS_OTHERS_WAITING * doubts:
        best, in_doubt = _settle_doubts(state, index, membership, best, bound, in_doubt, backend)
        joins = ~in_doubt & (best.weight <= limit)
    joining = xp.flatnonzero(joins)
    return _join(state, best, joining, listed.row[listed.partner >= 0], backend) if joining.size else None


def _settle_doubts(
    state: _State,
    index: SearchIndex,
    membership: Components,
    best: Edges,
    bound: Array,
    in_doubt: Array,
    backend: Backend,
) -> tuple[Edges, Array]:
    """Search again from the rows whose unlisted edges could win, and raise their floors in place.

    Returns the best edges and the components still in doubt: at most the costliest one, which others will reach.
    """
    xp = backend.xp
    count = len(bound)
    rows = xp.flatnonzero(state.row_floor <= xp.where(in_doubt, bound, -1.0)[state.component]).astype(np.int32)
    cost = xp.zeros(count, np.int32)
    backend.arrays.add_at(cost, state.component[rows], 1)
    excused = in_doubt & (xp.arange(count) == cost.argmax())
    rows = rows[~excused[state.component[rows]]]
    if rows.size:
        weight, partner = index.nearest_foreign(rows, membership, bound)
        candidates = Edges(
            xp.concatenate([best.row, rows]),
            xp.concatenate([best.partner, partner]),
            xp.concatenate([best.weight, weight]),
        )
        best = backend.boruvka.best_edges(candidates, state.component, count)
    # Where nothing lies within the limit, nothing ever will, so the floor becomes infinite.
    least = xp.where(best.weight <= bound, best.weight, np.inf)
    state.row_floor[rows] = xp.maximum(state.row_floor[rows], least[state.component[rows]])
    state.component_floor[...] = xp.where(in_doubt & ~excused, least, state.component_floor)
    return best, excused


def boruvka_of_edges(ends: Array, weights: Array, n: int, backend: Backend) -> tuple[Array, Array]:
    """The minimum spanning forest of a list of edges among n points, which may repeat: (ends, weights), in no order."""
    xp = backend.xp
    component, count = xp.arange(n, dtype=np.int32), n
    edges = Edges(
        xp.concatenate([ends[:, 0], ends[:, 1]]), xp.concatenate([ends[:, 1], ends[:, 0]]), xp.tile(weights, 2)
    )
    found_ends, found_weights = [ends[:0]], [weights[:0]]
    while edges.row.size:
        best = backend.boruvka.best_edges(edges, component, count)
        renumbered, added = _hook(best, xp.flatnonzero(best.partner >= 0), component, backend)
        found_ends.append(xp.stack([best.row[added], best.partner[added]], axis=1))
        found_weights.append(best.weight[added])
        component, count = renumbered[component], count - added.size
        crossing = xp.flatnonzero(component[edges.row] != component[edges.partner])
        edges = Edges(edges.row[crossing], edges.partner[crossing], edges.weight[crossing])
    return xp.concatenate(found_ends), xp.concatenate(found_weights)


def _hook(best: Edges, joining: Array, component: Array, backend: Backend) -> tuple[Array, Array]:
    """Merge the `joining` components along their best edges: (each one's new number, those whose edge is added)."""
    xp = backend.xp
    components = xp.arange(len(best.row), dtype=np.int32)
    target = components.copy()
    target[joining] = component[best.partner[joining]]
    # Under a total order the only cycles are two components that chose the same edge. The lower becomes the root.
    is_root = (target[target] == components) & (components <= target)
    numbers = xp.cumsum(is_root, dtype=np.int32) - 1
    return numbers[backend.boruvka.merge(xp.where(is_root, components, target))], xp.flatnonzero(~is_root)


def _join(state: _State, best: Edges, joining: Array, listing: Array, backend: Backend) -> _State:
    xp = backend.xp
    count = len(state.component_floor)
    renumbered, added = _hook(best, joining, state.component, backend)
    slots = slice(len(state.component) - count, len(state.component) - count + added.size)
    state.ends[slots, 0], state.ends[slots, 1], state.weights[slots] = (
        best.row[added],
        best.partner[added],
        best.weight[added],
    )
    floor = xp.full(count - added.size, np.inf)
    backend.arrays.minimum_at(floor, renumbered, state.component_floor)
    return _State(renumbered[state.component], state.row_floor, floor, listing, state.ends, state.weights)
