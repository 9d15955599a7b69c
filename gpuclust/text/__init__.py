"""Texts to unit rows."""
