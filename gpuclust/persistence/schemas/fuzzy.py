"""Fuzzy c-means models."""

from gpuclust.persistence.schemas import Kind, Migrations, clusterer

KINDS = {
    **clusterer(
        "fuzzy",
        {
            **dict.fromkeys(("cluster_centers_", "_centers"), "clusters columns"),
            **{"_numbers": "clusters", "_frame.exponent": "", "m_": ""},
        },
    ),
    "fuzzy-frame": Kind("gpuclust.fuzzy.frame:Frame"),
}
FROM_VERSION_1: Migrations = {}
