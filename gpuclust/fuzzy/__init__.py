"""Immune-seeded fuzzy c-means."""
