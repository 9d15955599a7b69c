"""Algorithms on graphs and trees that several methods share."""
