"""Exact searches among the rows of a matrix."""

from gpuclust.backends.cpu.tile_index import TileIndex
from gpuclust.backends.cpu.tree_index import TreeIndex

tile_index = TileIndex
tree_index = TreeIndex


def prefers_tree(n: int, d: int) -> bool:
    return d <= 4


def tile_rows(n: int, d: int) -> int:
    # Tables over pairs of tiles stay small as long as tiles grow with n.
    return max(1024, n // 1000)


def list_length(n: int, d: int) -> int:
    return 8
