"""A weighted graph of groups of rows, whose links stay on the backend while they are many."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import CPU, Array, Backend, to_host
from gpuclust.backends.protocol.links import Links

_FEW_LINKS = 8192  # a pass over them takes the host no longer than its launches would


@dataclass(frozen=True)
class GroupGraph:
    """Weights are whole numbers, under 2**53 in all."""

    links: Links
    assoc: np.ndarray  # by group: twice the weight of the links within it
    backend: Backend

    @classmethod
    def of(cls, links: Links, assoc: np.ndarray, backend: Backend) -> "GroupGraph":
        """From links on either side."""
        backend = backend if len(links.weights) > _FEW_LINKS else CPU
        return cls(links.moved(backend.arrays.asarray), assoc, backend)

    def merged(self, numbers: np.ndarray) -> "GroupGraph":
        """With one group for those that have the same number."""
        links, within = self.backend.links.contract(self.links, numbers)
        return self.of(links, np.bincount(numbers, self.assoc) + 2 * within, self.backend)

    def at_ends(self, by_group: np.ndarray) -> tuple[Array, Array]:
        values = self.backend.arrays.asarray(by_group)
        return values.take(self.links.first), values.take(self.links.second)

    def cheapest_links(self, costs: Array) -> tuple[np.ndarray, np.ndarray]:
        """Each group's partner at the least of these positive costs, the lowest of equals; and that cost, or inf."""
        xp, minimum_at, count = self.backend.xp, self.backend.arrays.minimum_at, len(self.assoc)
        least, partner, ends = xp.full(count, np.inf), xp.full(count, count - 1), (self.links.first, self.links.second)
        for own in ends:
            minimum_at(least, own, costs)
        for own, other in (ends, ends[::-1]):
            minimum_at(partner, own, xp.where(costs == least.take(own), other, count - 1))
        return to_host(partner), to_host(least)
