"""Columns of any kind to scaled rows."""
