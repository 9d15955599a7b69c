"""Spanning trees, coordinates and neighbour searches."""

from gpuclust.persistence.schemas import Kind, Migrations

KINDS = {
    "spanning-tree": Kind("gpuclust.geometry.spanning:SpanningTree", {"edges": "edges ends", "weights": "edges"}),
    "space": Kind("gpuclust.core.space:Space", {"exponent": "", "origin": "?columns"}),
    "extent": Kind("gpuclust.core.extent:Extent", {"center": "?columns", "last_octave": "", "wild_octaves": "octaves"}),
}
FROM_VERSION_1: Migrations = {}
