"""The paper's rule: ants pick objects up, carry them to random places, and drop them among similar ones."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuclust.ants.result import Result
from gpuclust.ants.rounds import round_keys, run_resumably
from gpuclust.backends import Backend, to_host
from gpuclust.backends.protocol.ants import LIFTED, ONE, PLACE_BITS, SIMILARITY_BITS, Plane
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.rows import RowSource
from gpuclust.core.validation import too_few_rows
from gpuclust.errors import InputError, option
from gpuclust.selection.choice import Choice
from gpuclust.selection.quantise import choose_lattice

MAX_OBJECTS = 20_000  # all their similarities are held, two bytes each
MAX_SLOPE = 1000
_STEPS_PER_UNIT = 32  # the plane has a square unit for each object
_OBJECTS_PER_ANT = 8
_MOVES_PER_OBJECT = 200
_ALPHA_PER_MEAN_DISTANCE = 0.94
_SLOPE_SCALE = 0.3
_ALPHA_SAMPLE_SIZE = 512
_ROUNDS_PER_CHECKPOINT = 200
_COLLECTED_PER_OBSERVED = 1 / 3


@dataclass(frozen=True)
class ClassicRule:
    metric: str
    seed: int
    count: int | None
    alpha: float | None
    radius: float
    slope: float | None
    ants: int | None
    rounds: int | None

    def require_room(self, n: int, d: int, backend: Backend) -> None:
        if n > MAX_OBJECTS:
            raise InputError(
                f"the classic rule takes at most {MAX_OBJECTS:,} rows, not {n:,}; use {option('rule', 'memory')}"
            )
        backend.require(n * (2 * n + 20 * d), f"the classic rule on {n:,} rows")

    def run(self, objects: RowSource, checkpoint: Checkpoint) -> Result:
        """Cluster two or more objects."""
        n, backend = len(objects), objects.workers.backend
        random = np.random.default_rng(self.seed)
        rows = objects.read()
        sample = random.permutation(n)[:_ALPHA_SAMPLE_SIZE]
        lattice = choose_lattice(rows[sample], self.metric, backend)
        points = lattice.quantise(rows, backend)
        alpha, slope = self._calibrate(to_host(points[sample]), lattice.step_length)
        similarities = backend.ants.similarities(points, 2**SIMILARITY_BITS / alpha, self.metric == "cosine")

        plane = self._scatter(n, slope, random, backend)
        keys = round_keys(self.rounds or _MOVES_PER_OBJECT * n // len(plane.loads), self.seed)
        steps = [
            partial(backend.ants.classic_rounds, similarities, plane, keys[start : start + _ROUNDS_PER_CHECKPOINT])
            for start in range(0, len(keys), _ROUNDS_PER_CHECKPOINT)
        ]
        run_resumably("carrying", steps, {"places": plane.places, "loads": plane.loads}, checkpoint, backend)

        # An object that is still held goes back where it was picked up.
        places = np.stack(np.divmod(to_host(plane.places) % LIFTED, 1 << PLACE_BITS)[::-1], axis=1)
        first_copies = to_host(backend.rows.first_copies(points.astype(np.float32)))
        heaps = self._collect(places, plane.radius * _COLLECTED_PER_OBSERVED, first_copies)
        reason = "Each cluster is a group of items that the ants left close together on the plane."
        if self.count:
            heaps, reason = _steer(heaps, to_host(points), self.count), "The count was given."
        count = int(heaps.max()) + 1
        positions = backend.arrays.asarray((places / _STEPS_PER_UNIT).astype(np.float32))
        return Result(backend.arrays.asarray(heaps), np.arange(count), positions, Choice(count, reason))

    def _calibrate(self, sample: np.ndarray, step_length: float) -> tuple[float, float]:
        """(alpha as a distance between points, or its square under cosine; slope)."""
        from scipy.spatial.distance import pdist

        distances = pdist(sample, "sqeuclidean" if self.metric == "cosine" else "euclidean")
        if self.alpha is None:
            alpha = _ALPHA_PER_MEAN_DISTANCE * float(distances.mean())
        elif self.metric == "cosine":  # the paper's 10 (1 - cos) is 5 times the squared distance of unit rows
            alpha = self.alpha / 5 / step_length / step_length
        else:
            alpha = self.alpha / step_length
        alpha = max(alpha, 0.5)
        # Steeper curves freeze the first chance clumps; flatter ones let no heap form.
        alike = 1 - distances[distances < alpha] / alpha
        observed = max(math.pi * self.radius**2, 1) * (float(alike.mean()) if alike.size else 1) ** 2
        return alpha, self.slope or min(_SLOPE_SCALE / observed, MAX_SLOPE)

    def _scatter(self, n: int, slope: float, random: np.random.Generator, backend: Backend) -> Plane:
        side = round(_STEPS_PER_UNIT * math.sqrt(n))
        x, y = random.integers(side, size=(2, n), dtype=np.int32)
        loads = backend.xp.full(min(self.ants or -(-n // _OBJECTS_PER_ANT), n), -1, np.int32)
        radius = round(min(self.radius * _STEPS_PER_UNIT, 2 * side))
        return Plane(backend.arrays.asarray(y << PLACE_BITS | x), loads, side, radius, round(slope * ONE))

    def _collect(self, places: np.ndarray, radius: float, first_copies: np.ndarray) -> np.ndarray:
        """Heaps in which equal objects are together, collected more narrowly until there are enough."""
        while True:
            heaps = np.unique(collect(places, radius)[first_copies], return_inverse=True)[1]
            if (found := heaps.max() + 1) >= (self.count or 1):
                return heaps
            if radius < 1:
                raise too_few_rows("n_clusters", self.count or 1, found)
            radius *= 0.8


def collect(places: np.ndarray, radius: float) -> np.ndarray:
    """Number the groups of places that are connected by steps of at most `radius`."""
    from sklearn.cluster import DBSCAN

    return DBSCAN(max(radius, 0.5), min_samples=1).fit_predict(places)


def _steer(heaps: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Keep the `count` largest heaps, and move each other heap onto the kept one whose centre is nearest."""
    from sklearn.metrics import pairwise_distances_argmin

    sizes = np.bincount(heaps)
    centres = np.zeros((len(sizes), points.shape[1]))
    np.add.at(centres, heaps, points)
    centres = np.rint(centres / sizes[:, None])
    kept = np.argsort(-sizes, kind="stable")[:count]
    numbers = pairwise_distances_argmin(centres, centres[kept])
    numbers[kept] = np.arange(count)
    return numbers[heaps]
