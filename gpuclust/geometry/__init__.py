"""Exact neighbour search and spanning trees, written once for every backend."""
