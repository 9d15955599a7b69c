"""The steps of a Borůvka round that need no search. Edges are ordered by (weight, lower index, higher index)."""

from dataclasses import dataclass
from typing import Protocol

from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Components, Neighbors


@dataclass(frozen=True)
class Edges:
    """A slot with no edge has weight infinity and partner -1."""

    row: Array  # int32
    partner: Array  # int32
    weight: Array  # float64, squared


class BoruvkaPrimitives(Protocol):
    def lightest_listed(self, lists: Neighbors, membership: Components, rows: Array) -> Edges:
        """For each of `rows`, its least listed edge to another component."""

    def best_edges(self, edges: Edges, component: Array, count: int) -> Edges:
        """For each of `count` components, the least of the `edges` whose row lies in it."""

    def merge(self, target: Array) -> Array:
        """The root of each component, where c joins target[c], and roots point at themselves. No cycles."""
