"""Checks of the arguments that only fuzzy c-means has."""

import warnings
from typing import Any

import numpy as np

from gpuclust.backends import CPU, to_host
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.sampling import seed_of
from gpuclust.core.space import headroom
from gpuclust.core.validation import as_matrix, check_choice, check_integer, check_number
from gpuclust.errors import InputError, parameter
from gpuclust.fuzzy.points import WeightedPoints
from gpuclust.fuzzy.seeding import Goal

_INITS = ("immune", "k-means++", "random")


def checked_init(init: Any, columns: int) -> str | np.ndarray:
    if isinstance(init, str):
        check_choice("init (unless an array of centres)", init, _INITS)
        return init
    try:
        centers = np.array(to_host(as_matrix(init)), np.float64, order="C")
    except (InputError, TypeError) as error:
        raise InputError(f"init must be one of {_INITS} or a 2-D array of centres") from error
    if centers.shape[1] != columns or not np.isfinite(centers).all():
        raise InputError(f"init must hold finite centres with {columns} columns, like X")
    if len(np.unique(centers, axis=0)) < len(centers):
        warnings.warn("init holds equal centres. They can never part, so some clusters will be empty.", stacklevel=3)
    return centers


def placed_init(init: str | np.ndarray, data: WeightedPoints) -> str | np.ndarray:
    if isinstance(init, str):
        return init
    centers = data.space.transform(init, CPU)
    if abs(centers).max() > 2.0 ** headroom(data.dtype):
        raise InputError("init holds a centre too far from the rows of X")
    return centers


def checked_goal(n_clusters: Any, sigma: Any, init: str | np.ndarray) -> Goal:
    if n_clusters is not None:
        check_integer("n_clusters", n_clusters, 1)
    if not isinstance(init, str):
        if n_clusters not in (None, len(init)):
            raise InputError(f"init has {len(init)} centres, but n_clusters is {n_clusters}")
        n_clusters = len(init)
    if sigma is None:
        return Goal(n_clusters and int(n_clusters))
    check_number("sigma", sigma, 0, 1, above=True)
    if n_clusters is not None:
        raise InputError(
            f"{parameter('sigma')} sets the count, so it cannot go with {parameter('n_clusters')} or given centres"
        )
    return Goal(sigma=float(sigma))


def kept_seed(random_state: Any, checkpoint: Checkpoint) -> int:
    """A seed that is drawn afresh is kept, so that a resumed fit seeds alike."""
    if saved := checkpoint.load("seed"):
        return int(saved["seed"])
    seed = seed_of(random_state)
    if not isinstance(random_state, int | np.integer):
        checkpoint.save("seed", seed=seed)
    return seed
