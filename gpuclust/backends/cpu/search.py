"""Exact searches among the rows of a matrix: which index to use, and how large to make its parts."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.tile_index import TileIndex
from gpuclust.backends.cpu.tree_index import TreeIndex

tile_index = TileIndex
tree_index = TreeIndex


def prefers_tree(n: int, d: int) -> bool:
    # The two were measured to be level at about 1,000 rows in 4 dimensions, and ten times as many for each further one.
    return d <= 3 or (d <= 8 and n >= 10 ** (d - 1))


def reads_as_is(dtype: Any, d: int) -> bool:
    return dtype in (np.float32, np.float64)


def tile_rows(n: int, d: int) -> int:
    # Tiles grow with n, so that tables over pairs of tiles do not.
    return max(1024, n // 1000)


def list_length(n: int, d: int) -> int:
    # In many dimensions a longer list costs little, and spares searches from rows in tight groups.
    return 8 if d < 96 else 16
