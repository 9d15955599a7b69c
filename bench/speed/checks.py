"""Checks of timed results against float64 brute force, cheap enough for ten million rows.

They run where the rows are, on the host or the device, and use none of gpuclust's searches.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from bench.speed.model import Check
from gpuclust.backends import is_on_device, to_host

TOLERANCE = 1e-6
_FEWEST_ROWS, _MOST_ROWS, _SECONDS = 8, 256, 0.5


def module_of(array: Any) -> Any:
    return sys.modules["cupy"] if is_on_device(array) else np


def on_host(array: Any) -> np.ndarray:
    return array.cpu().numpy() if hasattr(array, "cpu") else to_host(array)


def blocks(X: Any) -> Iterator[slice]:
    rows = max(1, (1 << (26 if is_on_device(X) else 17)) // X.shape[1])
    return (slice(start, start + rows) for start in range(0, len(X), rows))


def _lengths(differences: Any) -> Any:
    return module_of(differences).sqrt((differences * differences).sum(axis=1))


def distances_from(X: Any, row: int) -> Any:
    """Distances from one row to all, with infinity for the row itself."""
    origin = X[row].astype(np.float64)
    distances = module_of(X).concatenate([_lengths(X[block] - origin) for block in blocks(X)])
    distances[row] = np.inf
    return distances


def sampled_rows(n: int) -> list[int]:
    return np.random.default_rng(1).choice(n, min(n, _MOST_ROWS), replace=False).tolist()


def _while_time_lasts(rows: Iterable[int]) -> Iterator[int]:
    start = time.perf_counter()
    for done, row in enumerate(rows):
        if done >= _FEWEST_ROWS and time.perf_counter() - start > _SECONDS:
            return
        yield row


def check_nearest(X: Any, k: int, indices: Any, distances: Any = None) -> Check:
    """`indices` may list a row itself too. `distances`, if given, must be the k least."""
    xp, hits, honest = module_of(X), [], True
    for row in _while_time_lasts(sampled_rows(len(X))):
        true = distances_from(X, row)
        least = to_host(xp.sort(true)[:k])
        listed = [other for other in dict.fromkeys(on_host(indices[row]).tolist()) if other not in (row, -1)][:k]
        listed_at = to_host(true[xp.asarray(listed, dtype=np.int64)])
        hits.append(min(np.sum(listed_at <= least[-1] * (1 + TOLERANCE)), _rank_matches(listed_at, least)))
        if distances is not None:
            honest &= np.allclose(on_host(distances[row]), least, rtol=TOLERANCE, atol=0)
    recall = sum(hits) / (k * len(hits))
    if not honest:
        return Check(False, "wrong distances")
    return Check(bool(recall == 1), f"exact on {len(hits)} rows" if recall == 1 else f"recall {recall:.4f}")


def _rank_matches(found: np.ndarray, least: np.ndarray) -> int:
    """How many were found, when ties at the last distance cannot stand in for nearer rows."""
    inside = least[-1] * (1 - TOLERANCE)
    return len(least) - max(0, np.sum(least < inside) - np.sum(found < inside))


def check_radius(X: Any, radius: float, neighbors_of: Callable[[int], Any]) -> Check:
    xp, counts = module_of(X), []
    for row in _while_time_lasts(sampled_rows(len(X))):
        true = distances_from(X, row)
        due, allowed = (set(xp.flatnonzero(true <= radius * (1 + side * TOLERANCE)).tolist()) for side in (-1, 1))
        listed = set(on_host(neighbors_of(row)).tolist()) - {row}
        counts.append((len(due), len(due - listed), len(listed - allowed)))
    pairs, missed, extra = np.sum(counts, axis=0)
    if missed or extra:
        return Check(False, f"{missed} missed and {extra} false among {pairs} pairs")
    return Check(True, f"exact on {len(counts)} rows, {pairs / len(counts):.0f} neighbours each")


def check_tree(X: Any, edges: Any, weights: Any) -> Check:
    """The edges span the rows and have their true lengths, and no sampled row has a shortcut.

    A tree is minimal exactly when no pair is nearer than the heaviest edge on the path between them. Half the
    sampled rows are ends of the heaviest edges, which is where approximate trees go wrong.
    """
    xp, n, ends = module_of(X), len(X), to_host(edges)
    graph = sparse.csr_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(n, n))
    reached, parents = sparse.csgraph.breadth_first_order(graph, 0, directed=False)
    if len(ends) != n - 1 or len(reached) != n:
        return Check(False, "no spanning tree")
    pieces = (edges[block] for block in blocks(X))
    lengths = xp.concatenate([_lengths(X[part[:, 0]].astype(np.float64) - X[part[:, 1]]) for part in pieces])
    parents[0] = 0
    above, climb = xp.asarray(parents), xp.zeros(n)
    climb[xp.where(above[edges[:, 0]] == edges[:, 1], edges[:, 0], edges[:, 1])] = lengths
    heavy_ends = edges[xp.argsort(lengths)[::-1][: _MOST_ROWS // 2]].ravel().tolist()
    rows = (row for pair in zip(heavy_ends, sampled_rows(n), strict=False) for row in pair)
    has_shortcut = [
        bool((distances_from(X, row) < _heaviest_on_paths(row, parents, above, climb) * (1 - TOLERANCE)).any())
        for row in _while_time_lasts(rows)
    ]
    if any(has_shortcut):
        return Check(False, f"not minimal at {sum(has_shortcut)} of {len(has_shortcut)} rows")
    error = float((abs(weights - lengths) / xp.maximum(lengths, 1e-300)).max())
    if not error <= TOLERANCE:
        return Check(False, f"weights off by {error:.1e}")
    return Check(True, f"exact on {len(has_shortcut)} rows")


def check_reachability_tree(X: Any, min_samples: int, edges: Any, weights: Any) -> Check:
    """The edges span the rows, and sampled ones weigh the most of their length and their ends' core distances."""
    xp, n, ends = module_of(X), len(X), to_host(edges)
    graph = sparse.csr_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(n, n))
    if len(ends) != n - 1 or sparse.csgraph.connected_components(graph, directed=False)[0] != 1:
        return Check(False, "no spanning tree")
    right = []
    for edge in _while_time_lasts(sampled_rows(n - 1)):
        one, other = (distances_from(X, int(end)) for end in ends[edge])
        parts = one[int(ends[edge, 1])], xp.sort(one)[min_samples - 2], xp.sort(other)[min_samples - 2]
        right.append(np.isclose(float(weights[edge]), max(map(float, parts)), rtol=TOLERANCE, atol=0))
    return Check(all(right), f"right weights on {sum(right)} of {len(right)} edges")


def _heaviest_on_paths(row: int, parents: np.ndarray, above: Any, climb: Any) -> Any:
    """The heaviest edge between `row` and each row: the tree is hung from `row`, then pointers double."""
    path = [row]
    while path[-1]:
        path.append(int(parents[path[-1]]))
    xp = module_of(above)
    path, above, heaviest = xp.asarray(path), above.copy(), climb.copy()
    above[path[1:]], heaviest[path[1:]] = path[:-1], climb[path[:-1]]
    above[row], heaviest[row] = row, 0
    while (above != row).any():
        heaviest, above = xp.maximum(heaviest, heaviest[above]), above[above]
    return heaviest


def check_labels(labels: Any, n: int, truth: np.ndarray | None, least_ari: float = -1) -> Check:
    labels = on_host(labels)
    if labels.shape != (n,) or labels.min() < -1:
        return Check(False, "not one label for each row")
    finding = f"{np.count_nonzero(np.bincount(labels + 1)[1:])} clusters, {np.mean(labels < 0):.0%} noise"
    if truth is None:
        return Check(True, finding)
    step = max(1, n // 200_000)
    ari = adjusted_rand_score(truth[::step], labels[::step])
    return Check(ari >= least_ari, f"{finding}, ARI {ari:.3f}")
