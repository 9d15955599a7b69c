"""Running rounds in groups, each of which reports progress and leaves a checkpoint."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuclust import progress
from gpuclust.backends import Array, Backend
from gpuclust.core.checkpoint import Checkpoint


def round_keys(count: int, *seeds: int) -> list[int]:
    """A 32-bit key for each round of the stage that `seeds` name."""
    return np.random.SeedSequence(seeds).generate_state(count).tolist()


def run_resumably(
    name: str, steps: Sequence[Callable[[], None]], state: dict[str, Array], checkpoint: Checkpoint, backend: Backend
) -> None:
    """Call those `steps` that no earlier run finished. They update the arrays of `state` in place."""
    done = 0
    if saved := checkpoint.load(name):
        done = int(saved["done"])
        for field, array in state.items():
            array[...] = backend.arrays.asarray(saved[field])
    with progress.task(name.capitalize(), len(steps) - done) as advance:
        for number in range(done, len(steps)):
            steps[number]()
            checkpoint.save(name, done=number + 1, **state)
            advance(1)
