"""Spanning-tree clustering with min-max cuts."""
