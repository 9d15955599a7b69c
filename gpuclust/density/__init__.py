"""Density-based clustering on the exact mutual-reachability tree: HDBSCAN and DBSCAN."""
