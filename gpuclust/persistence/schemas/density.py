"""HDBSCAN and DBSCAN models."""

from gpuclust.persistence.schemas import Migrations, clusterer

KINDS = clusterer("hdbscan", {}) | clusterer("dbscan", {})
FROM_VERSION_1: Migrations = {}
