"""The ant clustering estimator."""

import os
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from gpuclust.ants.classic import MAX_SLOPE, ClassicRule
from gpuclust.ants.colony import Colony, granularity_of
from gpuclust.ants.memory_rule import MemoryRule
from gpuclust.ants.result import Result
from gpuclust.backends import CPU, Array, to_host
from gpuclust.backends.memory import limited_to
from gpuclust.backends.protocol.ants import CELLS
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.core.estimator import like_input, numbers_by_size, rows_to_keep
from gpuclust.core.extent import measure_extent
from gpuclust.core.jobs import choose_workers
from gpuclust.core.rows import RowSource
from gpuclust.core.sampling import seed_of
from gpuclust.core.validation import METRICS, check_choice, check_integer, check_number, too_few_rows
from gpuclust.errors import InputError, option, parameter
from gpuclust.geometry.predict import nearest_labels
from gpuclust.selection.choice import Choice
from gpuclust.selection.levels import Labellings, LevelClusterer

RULES = ("memory", "classic")
_FINEST_GRANULARITY = 1e-4


class AntClustering(LevelClusterer):
    """Ants carry rows across a plane and heap the similar ones together, which gives clusters and a map.

    Parameters
    ----------
    n_clusters : int, optional
        Steer to this count, at most 4,096. It overrides `granularity`.
    granularity : "auto" or float from 0.0001 to 1
        The share of the rows that counts as similar to a row: smaller gives more clusters. Memory rule only.
    rule : "memory" or "classic"
        "classic" is the source paper's rule, kept as a reference. It takes at most 20,000 rows.
    metric : "cosine" or "euclidean"
        Under cosine, rows of zeros get the label -1.
    alpha, radius, slope, n_ants, n_rounds
        The classic rule's settings: the distance at which similarity is zero (cosine distances run from 0 to 20),
        the observation radius (the plane has a square unit for each row), the slope of the probability curves,
        the ants, and the rounds in which each of them acts once.
    random_state : int, RandomState or None
    backend : "auto", "cuda" or "cpu"
    memory_limit : int or str, optional
        Bytes, or a size such as "2GB". It never changes the result.
    checkpoint : path, optional
        A folder from which an interrupted fit resumes.

    Attributes
    ----------
    labels_ : (n,) int32, numbered from the largest cluster down
    n_clusters_ : int
    positions_ : (n, 2) float32 places on the map; -1 for rows labelled -1
    granularity_ : float, or None under the classic rule
    levels_ : the counts worth a look, ascending; `labels_at` gives their labels
    choice_ : why this count, whether the clusters are distinct, and how the other counts scored
    candidate_counts_, count_scores_ : the counts that were weighed, ascending, and how well each scores
    count_reason_ : str
    training_rows_ : the rows, which `predict` searches; a file or other row source is referred to, not copied
    backend_ : str

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, 32, centers=12, random_state=0)
    >>> AntClustering().fit(X).n_clusters_
    12

    References
    ----------
    Wu Bin, Fu Weipeng, Zheng Yi, Liu Shaohui and Shi Zhongzhi, "A Clustering Algorithm Based on Swarm Intelligence for
    Web Document", Journal of Computer Research and Development 39 (2002).
    """

    _colony: Colony | None = None  # gives any other count; a model file keeps only `_levels`

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        granularity: float | str = "auto",
        rule: str = "memory",
        metric: str = "cosine",
        alpha: float | str = "auto",
        radius: float = 3.0,
        slope: float | str = "auto",
        n_ants: int | None = None,
        n_rounds: int | None = None,
        random_state: Any = 0,
        backend: str = "auto",
        memory_limit: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.granularity = granularity
        self.rule = rule
        self.metric = metric
        self.alpha = alpha
        self.radius = radius
        self.slope = slope
        self.n_ants = n_ants
        self.n_rounds = n_rounds
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None) -> Self:
        rule = self._rule()
        matrix = self._matrix(X, fitting=True)
        n, d = matrix.shape
        cost = 1e-8 * n * n if self.rule == "classic" else 0.05 + n * (2e-5 + 1e-7 * d)
        with limited_to(self.memory_limit):
            workers = choose_workers(self.backend, cost, matrix)
            backend, xp = workers.backend, workers.backend.xp
            rule.require_room(n, d, backend)
            rows = RowSource(matrix, workers).placed(self.metric)
            self.extent_ = measure_extent(rows, self.metric)
            if rule.count and rule.count > len(rows):
                raise too_few_rows("n_clusters", rule.count, len(rows), "usable rows")
            if len(rows) > 1:
                result = rule.run(rows, Checkpoint.open(self.checkpoint, asdict(rule), matrix))
            else:
                rows.read()  # checks its values
                choice = Choice(len(rows), "There are too few rows to compare.")
                positions = xp.zeros((len(rows), 2), np.float32)
                result = Result(xp.zeros(len(rows), np.int16), np.arange(len(rows)), positions, choice)
        # The last piece is that of the rows without a place.
        pieces = to_host(rows.spread(result.pieces, len(result.heaps))).astype(np.uint16)
        self._colony = result.colony
        self._keep(result.heaps, pieces, result.choice, matrix)
        self.positions_ = like_input(rows.spread(result.positions), matrix)
        self.granularity_ = result.granularity
        self.training_rows_ = rows_to_keep(X, matrix)
        self.backend_ = workers.backend_name
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row's nearest training row; -1 for rows far outside the training data."""
        return nearest_labels(self, self._matrix(X, fitting=False))

    def _labels_at(self, n_clusters: int, X: Any) -> Array:
        if n_clusters == 1:
            labels = self._levels.at(self.n_clusters_).clip(max=0)
        elif n_clusters in self._levels.counts or self._colony is None:
            labels = self._levels.at(n_clusters)
        else:
            _check_room_on_plane(n_clusters)
            pieces = self._levels.pieces
            labels = _numbered([self._colony.at_count(n_clusters, CPU)], pieces)[0][pieces]
        if X is None:
            return like_input(labels, self.labels_)
        return nearest_labels(self, self._matrix(X, fitting=False), labels=labels)

    def _move_to(self, n_clusters: int, X: Any) -> None:
        """The map stays, since the heaps of any level lie together on it."""
        if self._colony is None:
            return super()._move_to(n_clusters, X)
        heaps = self._colony.at_count(n_clusters, CPU)
        self._keep(heaps, self._levels.pieces, self._choice.overruled(n_clusters, ""), self.labels_)
        self.granularity_ = granularity_of(heaps)

    def _keep(self, heaps: np.ndarray, pieces: np.ndarray, choice: Choice, like: Any) -> None:
        count = choice.n_clusters
        others = [self._colony.best[other] for other in choice.ranked if other != count] if self._colony else []
        self._levels = Labellings(pieces, _numbered([heaps, *others], pieces))
        self._record(choice)
        self.labels_ = like_input(self._levels.at(count), like)

    def _rule(self) -> MemoryRule | ClassicRule:
        check_choice("rule", self.rule, RULES)
        check_choice("metric", self.metric, METRICS)
        count, ants, rounds = (self._whole_number(name) for name in ("n_clusters", "n_ants", "n_rounds"))
        _check_room_on_plane(count or 1)
        granularity = _number_or_auto("granularity", self.granularity, _FINEST_GRANULARITY, 1)
        alpha = _number_or_auto("alpha", self.alpha, 0, np.inf)
        check_number("radius", self.radius, 0, 1000, above=True)
        slope = _number_or_auto("slope", self.slope, 0, MAX_SLOPE)
        seed = seed_of(self.random_state)
        if self.rule == "memory":
            return MemoryRule(self.metric, seed, granularity, count)
        if granularity:
            raise InputError(
                f"{parameter('granularity')} belongs to the memory rule; the classic one takes {option('alpha')}"
            )
        return ClassicRule(self.metric, seed, count, alpha, float(self.radius), slope, ants, rounds)

    def _whole_number(self, name: str) -> int | None:
        if (value := getattr(self, name)) is None:
            return None
        check_integer(name, value, 1)
        return int(value)


def _numbered(levels: list[np.ndarray], pieces: np.ndarray) -> np.ndarray:
    """(levels, pieces) labels from the largest cluster down, given each piece's heap and each row's piece."""
    size = len(levels[0]) + 1
    firsts = np.full(size, len(pieces))
    np.minimum.at(firsts, pieces, np.arange(len(pieces)))
    order = np.argsort(firsts, kind="stable")
    rows = np.bincount(pieces, minlength=size)[order]
    table = [np.append(heaps, -1).astype(np.int32) for heaps in levels]
    return np.array([numbers_by_size(heaps[order], heaps.max() + 1, CPU, rows)[heaps] for heaps in table])


def _check_room_on_plane(count: int) -> None:
    if count > CELLS:
        raise InputError(f"{parameter('n_clusters')} must be at most {CELLS:,}, the cells of the plane, not {count:,}")


def _number_or_auto(name: str, value: Any, minimum: float, maximum: float) -> float | None:
    if isinstance(value, str):
        if value != "auto":
            raise InputError(f"{parameter(name)} must be a number or 'auto', not {value!r}")
        return None
    check_number(name, value, minimum, maximum, above=minimum == 0)
    return float(value)
