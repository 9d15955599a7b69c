"""Spanning trees, coordinates and neighbour searches."""

from gpuclust.persistence.schemas import Kind, Migrations

_SEARCHED = {"training_rows_": "rows columns", "n_samples_fit_": "=rows", "n_features_in_": "=columns"}

KINDS = {
    "nearest-neighbors": Kind("gpuclust.geometry.estimators:NearestNeighbors", _SEARCHED),
    "k-neighbors-transformer": Kind("gpuclust.geometry.estimators:KNeighborsTransformer", _SEARCHED),
    "spanning-tree": Kind("gpuclust.geometry.spanning:SpanningTree", {"edges": "edges ends", "weights": "edges"}),
    "space": Kind("gpuclust.core.space:Space", {"exponent": "", "origin": "?columns"}),
    "extent": Kind("gpuclust.core.extent:Extent", {"center": "?columns", "last_octave": "", "wild_octaves": "octaves"}),
}
FROM_VERSION_1: Migrations = {}
