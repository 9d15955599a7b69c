"""Folders and corpora to documents."""
