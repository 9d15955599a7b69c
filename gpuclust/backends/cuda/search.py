"""Which index suits the GPU, and at what sizes."""

import math

from gpuclust.backends.cuda.tile_index import TileIndex
from gpuclust.backends.cuda.tree_index import COMPILED_DIMENSIONS, TreeIndex
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Partition

_SCALES_OF_STRAYS = 3


def prefers_tree(n: int, d: int) -> bool:
    return d <= COMPILED_DIMENSIONS[-1]


def tile_rows(n: int, d: int) -> int:
    # A level of splitting takes as long as filtering 3e9 pairs. Growing with the root of n keeps the table of tile
    # pairs linear in n.
    return n if n <= 16384 else max(8192, 6 * math.isqrt(n))


def list_length(n: int, d: int) -> int:
    return 6


def tree_index(points: Array) -> TreeIndex:
    return TreeIndex(points)


def tile_index(points: Array, partition: Partition) -> TileIndex:
    index = TileIndex(points, partition)
    for _ in range(_SCALES_OF_STRAYS):
        if (finer := index.with_strays_apart()) is None:
            break
        index = finer
    return index
