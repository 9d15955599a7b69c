"""Which index suits the GPU, and at what sizes."""

import math

from gpuclust.backends.cuda.tile_index import TileIndex
from gpuclust.backends.cuda.tree_index import COMPILED_DIMENSIONS, TreeIndex
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Partition


def prefers_tree(n: int, d: int) -> bool:
    return d <= COMPILED_DIMENSIONS[-1]


def tile_rows(n: int, d: int) -> int:
    # Growing with the root of n keeps the table of tile pairs linear in n.
    return max(1024, 6 * math.isqrt(n))


def list_length(n: int, d: int) -> int:
    return 6


def tree_index(points: Array) -> TreeIndex:
    return TreeIndex(points)


def tile_index(points: Array, partition: Partition) -> TileIndex:
    return TileIndex(points, partition)
