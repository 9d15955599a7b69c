"""The paper's rule: ants pick objects up, carry them to random places, and drop them among similar ones."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuclust.ants.quantise import choose_frame
from gpuclust.ants.result import Nest
from gpuclust.ants.rounds import round_keys, run_resumably
from gpuclust.ants.rows import Objects
from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIFTED, ONE, PLACE_BITS, SIMILARITY_BITS, Plane
from gpuclust.checkpoint import Checkpoint
from gpuclust.errors import InputError

MAX_OBJECTS = 20_000  # all their similarities are held, two bytes each
_STEPS_PER_UNIT = 32  # the plane has a square unit for each object
_OBJECTS_PER_ANT = 8
_MOVES_PER_OBJECT = 200
_SIMILAR_SHARE = 0.2  # of all pairs, under alpha="auto"
_ALPHA_SAMPLE_SIZE = 512
_ROUNDS_PER_CHECKPOINT = 200
_COLLECTED_PER_OBSERVED = 0.5


@dataclass(frozen=True)
class ClassicRule:
    metric: str
    seed: int
    count: int | None
    alpha: float | None
    radius: float
    slope: float
    ants: int | None
    rounds: int | None

    def run(self, objects: Objects, checkpoint: Checkpoint, backend: Backend) -> Nest:
        """Cluster two or more objects."""
        n = len(objects)
        if n > MAX_OBJECTS:
            raise InputError(f"rule='classic' takes at most {MAX_OBJECTS:,} rows, not {n:,}; use rule='memory'")
        backend.require(n * (2 * n + 20 * objects.matrix.shape[1]), f"the classic rule on {n:,} rows")
        random = np.random.default_rng(self.seed)
        rows = objects.read(slice(None), backend)
        sample = random.permutation(n)[:_ALPHA_SAMPLE_SIZE]
        frame = choose_frame(rows[sample], self.metric, backend)
        points = frame.quantise(rows, backend)
        factor = 2**SIMILARITY_BITS / self._alpha_in_steps(to_host(points[sample]), frame.step_length)
        similarities = backend.ants.similarities(points, factor, self.metric == "cosine")

        plane = self._scatter(n, random, backend)
        keys = round_keys(self.rounds or _MOVES_PER_OBJECT * n // len(plane.loads), self.seed)
        steps = [
            partial(backend.ants.classic_rounds, similarities, plane, keys[start : start + _ROUNDS_PER_CHECKPOINT])
            for start in range(0, len(keys), _ROUNDS_PER_CHECKPOINT)
        ]
        run_resumably("carrying", steps, {"places": plane.places, "loads": plane.loads}, checkpoint, backend)

        # An object that is still held goes back where it was picked up.
        places = np.stack(np.divmod(to_host(plane.places) % LIFTED, 1 << PLACE_BITS)[::-1], axis=1)
        reach = plane.radius * _COLLECTED_PER_OBSERVED
        heaps = collect(places, reach)
        reason = "Each cluster is a group of objects that the ants left close together on the plane."
        if self.count:
            heaps, reason = _steer(heaps, to_host(points), self.count), "The count was given."
        positions = backend.arrays.adopt((places / _STEPS_PER_UNIT).astype(np.float32))
        return Nest(backend.arrays.adopt(heaps), int(heaps.max()) + 1, positions, reason)

    def _alpha_in_steps(self, sample: np.ndarray, step_length: float) -> float:
        """The distance between points at which similarity is zero; its square under cosine."""
        from scipy.spatial.distance import pdist

        if self.alpha is None:
            distances = pdist(sample, "sqeuclidean" if self.metric == "cosine" else "euclidean")
            steps = float(np.quantile(distances, _SIMILAR_SHARE))
        elif self.metric == "cosine":  # the paper's 10 (1 - cos) is 5 times the squared distance of unit rows
            steps = self.alpha / 5 / step_length / step_length
        else:
            steps = self.alpha / step_length
        return max(steps, 0.5)

    def _scatter(self, n: int, random: np.random.Generator, backend: Backend) -> Plane:
        side = round(_STEPS_PER_UNIT * math.sqrt(n))
        x, y = random.integers(side, size=(2, n), dtype=np.int32)
        loads = backend.xp.full(min(self.ants or -(-n // _OBJECTS_PER_ANT), n), -1, np.int32)
        radius = round(min(self.radius * _STEPS_PER_UNIT, 2 * side))
        return Plane(backend.arrays.adopt(y << PLACE_BITS | x), loads, side, radius, round(self.slope * ONE))


def collect(places: np.ndarray, radius: float) -> np.ndarray:
    """Number the groups of places that are connected by steps of at most `radius`."""
    from sklearn.cluster import DBSCAN

    return DBSCAN(max(radius, 0.5), min_samples=1).fit_predict(places)


def _steer(heaps: np.ndarray, points: Array, count: int) -> np.ndarray:
    """Keep the `count` largest heaps, and move each other heap onto the kept one whose centre is nearest."""
    from sklearn.metrics import pairwise_distances_argmin

    sizes = np.bincount(heaps)
    if count > len(sizes):
        raise InputError(f"n_clusters is {count:,}, but the ants made only {len(sizes):,} heaps; lower alpha or radius")
    centres = np.zeros((len(sizes), points.shape[1]))
    np.add.at(centres, heaps, points)
    centres = np.rint(centres / sizes[:, None])
    kept = np.argsort(-sizes, kind="stable")[:count]
    numbers = pairwise_distances_argmin(centres, centres[kept])
    numbers[kept] = np.arange(count)
    return numbers[heaps]
