"""Clone and mutate: antibodies (cells) move towards the antigens (rows) that stimulate them."""

import numpy as np

from gpuclust.backends.protocol.fuzzy import Model
from gpuclust.fuzzy.iteration import moved_centers
from gpuclust.fuzzy.rows import Rows

_RECRUITING_ROUNDS = 4


def recruit(cells: np.ndarray, count: int, antigens: Rows, mass: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Top `cells` up to `count` with rows drawn in proportion to mass x squared distance from the cells so far."""
    squared, fresh = np.full(len(mass), np.inf), cells
    for rounds_left in range(_RECRUITING_ROUNDS, 0, -1):
        if len(cells) >= count:
            break
        squared = np.minimum(squared, antigens.nearest(fresh)[1])
        odds = mass * squared / random.standard_exponential(len(mass))
        drawn = np.argsort(-odds)[: -(-(count - len(cells)) // rounds_left)]
        fresh = antigens.source[drawn].astype(np.float64)
        cells = np.concatenate([cells, fresh])
    return cells


def clone_and_mutate(cells: np.ndarray, antigens: Rows, rounds: int) -> np.ndarray:
    """Each row stimulates its nearest cell, whose clone mutates all the way to it. A cell becomes its clones' mean."""
    for _ in range(rounds):
        before, cells = cells, moved_centers(cells, antigens.center_sums(Model(cells, 1)))
        if np.array_equal(before, cells):
            break
    return cells
