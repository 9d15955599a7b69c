"""Moving whole pieces between clusters. Where clusters overlap, cuts and joins both misplace some."""

import math
from collections.abc import Sequence

import numpy as np

from gpuclust.backends import Backend
from gpuclust.mst.merging import PieceGraph

_MOST_ROUNDS = 48  # groups settle sooner; in one cloud, borders can drift for hundreds
_EXACT_BITS = 51


def refine_normalised_cuts(graph: PieceGraph, labellings: Sequence[np.ndarray], backend: Backend) -> np.ndarray:
    """For each labelling, each piece's cluster after moves that lower the normalised cut. No cluster is emptied."""
    scale = 2.0 ** (_EXACT_BITS - math.frexp(graph.volume.sum())[1])
    links, assoc = (graph.links * scale).ceil(), np.ceil(graph.assoc * scale)
    links.eliminate_zeros()
    return backend.refinement.refine(links, assoc, np.array(labellings, np.int32), _MOST_ROUNDS)
