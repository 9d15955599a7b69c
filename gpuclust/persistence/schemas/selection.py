"""The levels that a model keeps. A version-1 model has none, and says so when asked."""

from gpuclust.persistence.schemas import Kind, Migrations

KINDS = {
    "choice": Kind("gpuclust.selection.choice:Choice", {"counts": "counts", "scores": "counts", "ranked": "levels"}),
    "labellings": Kind(
        "gpuclust.selection.levels:Labellings",
        {"pieces": "rows", "labels": "levels pieces"},
        lambda kept: kept.pieces.dtype.kind == "u" and kept.pieces.max() < kept.labels.shape[1],
    ),
}
FROM_VERSION_1: Migrations = {}
