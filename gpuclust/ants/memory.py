"""What each object remembers: its nearest members of one block of landmarks.

The landmarks are a bounded random sample of the objects, or all of them, less repeats if many. A list depends on
nothing but its object's row and number and the landmarks, so any split of the rows into chunks gives the same lists.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends import Array, Backend, to_host
from gpuclust.backends.protocol.ants import LIST_WIDTH, MAX_LANDMARKS, Memory
from gpuclust.selection.quantise import Frame, choose_frame

SAMPLE_SIZE = 2048
_MOST_SITES = 64
_HARMLESS_REPEATS = 0.2
_SHORTEST_LIST = 10
_SHORTEST_FRONT = 8


@dataclass(frozen=True)
class Landmarks:
    objects: np.ndarray  # which object each is; object i below their count is either landmark i or none
    shuffled: np.ndarray  # their numbers in random order
    frame: Frame
    points: Array  # (landmarks, d) int32
    share: float  # of a block, that a list covers

    @property
    def block_size(self) -> int:
        return round(min(len(self.objects), LIST_WIDTH / self.share))

    @property
    def length(self) -> int:
        """Of the lists."""
        return max(round(self.block_size * self.share), min(_SHORTEST_LIST, self.block_size // 3), 1)

    @property
    def members(self) -> np.ndarray:
        """(blocks, block_size) int16. Blocks overlap where they must, so that all have one size."""
        count = len(self.objects)
        blocks = -(-count // self.block_size)
        places = np.arange(blocks)[:, None] * count // blocks + np.arange(self.block_size)
        return self.shuffled[places % count].astype(np.int16)

    @property
    def sample(self) -> np.ndarray:
        return self.shuffled[:SAMPLE_SIZE]


def draw_landmarks(n: int, seed: int) -> np.ndarray:
    """Which of n objects may be landmarks, as `Landmarks.objects`."""
    return _in_own_places(np.random.default_rng([seed, 0]).choice(n, min(n, MAX_LANDMARKS), replace=False))


def _in_own_places(drawn: np.ndarray) -> np.ndarray:
    drawn = np.sort(drawn)
    objects = np.arange(len(drawn))
    objects[~np.isin(objects, drawn)] = drawn[drawn >= len(drawn)]
    return objects


def arrange_landmarks(
    objects: np.ndarray, rows: Array, share: float, metric: str, seed: int, backend: Backend
) -> Landmarks:
    """Deal two or more landmarks, whose rows are `rows`, into blocks of which a list covers `share`."""
    shuffled = np.random.default_rng([seed, 1]).permutation(len(objects))
    frame = choose_frame(rows[shuffled[:SAMPLE_SIZE]], metric, backend)
    # Many copies would fill each other's lists, and make each row a cluster. With few distinct rows, that is right.
    firsts = np.unique(to_host(backend.rows.first_copies(rows)))
    if _MOST_SITES < len(firsts) < (1 - _HARMLESS_REPEATS) * len(objects):
        kept = _in_own_places(objects[firsts])
        order = np.argsort(objects)
        objects, rows = kept, rows[backend.arrays.asarray(order[np.searchsorted(objects, kept, sorter=order)])]
        shuffled = shuffled[shuffled < len(objects)]
    return Landmarks(objects, shuffled, frame, frame.quantise(rows, backend), share)


def remember(rows: Array, first: int, landmarks: Landmarks, backend: Backend) -> tuple[Array, Array]:
    """(lists, int64 fingerprints) of the objects from number `first` on, whose finite rows are `rows`."""
    asarray = backend.arrays.asarray
    numbers = np.flatnonzero((landmarks.objects >= first) & (landmarks.objects < first + len(rows)))
    own = backend.xp.full(len(rows), -1, np.int16)
    own[asarray(landmarks.objects[numbers] - first)] = asarray(numbers.astype(np.int16))
    points = landmarks.frame.quantise(rows, backend)
    known, members = asarray(landmarks.points), asarray(landmarks.members)
    lists = backend.ants.nearest_members(points, own, first, known, members, landmarks.length)
    multipliers = np.random.default_rng(0).integers(2**63, size=points.shape[1])
    return lists, (points * asarray(multipliers)).sum(axis=1)


def swap_landmarks(values: Array, landmarks: Landmarks, backend: Backend) -> None:
    """Exchange entries so that the landmarks' come first, as the rounds need. A second call undoes it."""
    places = np.flatnonzero(landmarks.objects != np.arange(len(landmarks.objects)))
    here, there = backend.arrays.asarray(places), backend.arrays.asarray(landmarks.objects[places])
    values[here], values[there] = values[there], values[here]


def recall(lists: Array, length: int, landmark_count: int, backend: Backend) -> Memory:
    """The memory made of the first `length` entries of lists in which the landmarks' come first."""
    xp = backend.xp
    in_strength = xp.zeros(landmark_count, np.int32)
    weights = xp.tile(xp.arange(length, 0, -1, dtype=np.int32), landmark_count)
    backend.arrays.add_at(in_strength, lists[:landmark_count, :length].astype(np.int64).ravel(), weights)
    return Memory(lists, length, in_strength)


def front(memory: Memory, part: float, backend: Backend) -> Memory:
    """The memory made of the nearest `part` of each list."""
    length = max(round(memory.length * part), _SHORTEST_FRONT)
    return memory if length >= memory.length else recall(memory.lists, length, len(memory.in_strength), backend)
