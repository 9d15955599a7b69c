"""What each object remembers: its nearest members of one block of landmarks.

The landmarks are a bounded random sample of the objects, or all of them. An object's list depends on nothing but its
own row, its number and the landmarks, so any split of the rows into chunks gives the same lists.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.ants.quantise import Frame, choose_frame
from gpuclust.backends import Array, Backend
from gpuclust.backends.protocol.ants import LIST_WIDTH, MAX_LANDMARKS, Memory

SAMPLE_SIZE = 2048
_SHORTEST_LIST = 10
_SHORTEST_FRONT = 8


@dataclass(frozen=True)
class Landmarks:
    objects: np.ndarray  # which object each is; object i below their count is either landmark i or none
    shuffled: np.ndarray  # their numbers in random order
    frame: Frame
    points: Array  # (landmarks, d) int32
    members: Array  # (blocks, size) int16
    length: int  # of the lists

    @property
    def sample(self) -> np.ndarray:
        return self.shuffled[:SAMPLE_SIZE]


def draw_landmarks(n: int, seed: int) -> np.ndarray:
    """Which of n objects are the landmarks, as `Landmarks.objects`."""
    drawn = np.sort(np.random.default_rng([seed, 0]).choice(n, min(n, MAX_LANDMARKS), replace=False))
    objects = np.arange(len(drawn))
    objects[~np.isin(objects, drawn)] = drawn[drawn >= len(drawn)]
    return objects


def arrange_landmarks(
    objects: np.ndarray, rows: Array, share: float, metric: str, seed: int, backend: Backend
) -> Landmarks:
    """Deal two or more landmarks, whose rows are `rows`, into blocks of which a list covers `share`."""
    count = len(objects)
    shuffled = np.random.default_rng([seed, 1]).permutation(count)
    size = round(min(count, LIST_WIDTH / share))
    length = max(round(size * share), min(_SHORTEST_LIST, size // 3), 1)
    blocks = -(-count // size)
    # Blocks overlap where they must, so that all have one size.
    members = shuffled[(np.arange(blocks)[:, None] * count // blocks + np.arange(size)) % count].astype(np.int16)
    frame = choose_frame(rows[shuffled[:SAMPLE_SIZE]], metric, backend)
    return Landmarks(objects, shuffled, frame, frame.quantise(rows, backend), backend.arrays.adopt(members), length)


def remember(rows: Array, first: int, landmarks: Landmarks, backend: Backend) -> tuple[Array, Array]:
    """(lists, int64 fingerprints) of the objects from number `first` on, whose finite rows are `rows`."""
    adopt = backend.arrays.adopt
    numbers = np.flatnonzero((landmarks.objects >= first) & (landmarks.objects < first + len(rows)))
    own = backend.xp.full(len(rows), -1, np.int16)
    own[adopt(landmarks.objects[numbers] - first)] = adopt(numbers.astype(np.int16))
    points = landmarks.frame.quantise(rows, backend)
    known, members = adopt(landmarks.points), adopt(landmarks.members)
    lists = backend.ants.nearest_members(points, own, first, known, members, landmarks.length)
    multipliers = np.random.default_rng(0).integers(2**63, size=points.shape[1])
    return lists, (points * adopt(multipliers)).sum(axis=1)


def swap_landmarks(values: Array, landmarks: Landmarks, backend: Backend) -> None:
    """Exchange entries so that the landmarks' come first, as the rounds need. A second call undoes it."""
    places = np.flatnonzero(landmarks.objects != np.arange(len(landmarks.objects)))
    here, there = backend.arrays.adopt(places), backend.arrays.adopt(landmarks.objects[places])
    values[here], values[there] = values[there], values[here]


def recall(lists: Array, length: int, landmark_count: int, backend: Backend) -> Memory:
    """The memory made of the first `length` entries of lists in which the landmarks' come first."""
    xp = backend.xp
    popularity = xp.zeros(landmark_count, np.int32)
    weights = xp.tile(xp.arange(length, 0, -1, dtype=np.int32), landmark_count)
    backend.arrays.add_at(popularity, lists[:landmark_count, :length].astype(np.int64).ravel(), weights)
    return Memory(lists, length, popularity)


def front(memory: Memory, part: float, backend: Backend) -> Memory:
    """The memory made of the nearest `part` of each list."""
    length = max(round(memory.length * part), _SHORTEST_FRONT)
    return memory if length >= memory.length else recall(memory.lists, length, len(memory.popularity), backend)
