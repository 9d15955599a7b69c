"""Spanning-tree models."""

from gpuclust.persistence.schemas import Migrations, clusterer

KINDS = clusterer("mst", {})
FROM_VERSION_1: Migrations = {}
