"""Ant models."""

from gpuclust.persistence.schemas import Migrations, clusterer

KINDS = clusterer("ants", {})
FROM_VERSION_1: Migrations = {}
