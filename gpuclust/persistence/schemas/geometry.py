"""Spanning trees, coordinates and neighbour searches."""

from gpuclust.persistence.schemas import Kind, Migrations

KINDS = {"spanning-tree": Kind("gpuclust.geometry.spanning:SpanningTree", {"edges": "edges ends", "weights": "edges"})}
FROM_VERSION_1: Migrations = {}
