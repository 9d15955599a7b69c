"""Exact searches among the rows of a matrix: which index to use, and how large to make its parts."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from gpuclust.backends.cpu.rows import unit_rows
from gpuclust.backends.cpu.tile_index import HostTileIndex
from gpuclust.backends.cpu.tree_index import KdTreeIndex
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors

tile_index = HostTileIndex
tree_index = KdTreeIndex


def prefers_tree(n: int, d: int) -> bool:
    # The two were measured to be level at about 1,000 rows in 4 dimensions, and ten times as many for each further one.
    return d <= 3 or (d <= 8 and n >= 10 ** (d - 1))


def lie_thin(points: Array) -> bool:
    """A tree's work for a row follows the rows in the cube round its nearest ten; that of tiles, the root of n."""
    n, d = points.shape
    if n < 30_000 or d > 12:
        return False
    tree = cKDTree(points[:: max(4, n >> 16)], balanced_tree=False)
    asking = tree.data[:: tree.n // 128]
    in_cube = tree.query_ball_point(asking, tree.query(asking, [10])[0][:, 0], p=np.inf, return_length=True)
    return bool(in_cube.mean() < 0.35 * n**0.5)


def minds_copies(n: int, d: int) -> bool:
    return True


def reads_as_is(dtype: Any, d: int) -> bool:
    return dtype in (np.float32, np.float64)


def scales_on_reading(dtype: Any, d: int) -> bool:
    return False


def unit_points(rows: Array) -> Array:
    return unit_rows(rows)


def tile_rows(n: int, d: int) -> int:
    # Tiles grow with n, so that tables over pairs of tiles do not.
    return max(1024, n // 1000)


def lists_for_tree(index: HostTileIndex | KdTreeIndex, k: int, may_stop_short: bool = True) -> Neighbors:
    return index.lists_for_tree(k, may_stop_short) if isinstance(index, HostTileIndex) else index.nearest(k)


def list_length(n: int, d: int) -> int:
    # In very few or many dimensions a longer list costs little, and spares searches from rows in tight groups.
    return 10 if d <= 3 else 8 if d < 96 else 16 if d < 256 else 20
