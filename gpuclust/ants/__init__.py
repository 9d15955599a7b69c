"""Parallel ant clustering."""
