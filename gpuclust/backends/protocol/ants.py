"""The ants' moves under both rules. All of it is integer arithmetic, so every backend gives the same bits.

Rounds are synchronous: all ants read the places that the last round left. Random numbers are a hash of the round's
key, the ant's number and a slot. The constants are repeated in kernels/ants/ants.cuh.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gpuclust.backends.protocol import Array

ONE = 1 << 16  # probabilities, and the memory rule's swarm similarity, have 16 fraction bits
POINT_RADIUS = 1 << 18  # no quantised point is longer, so a squared distance and a landmark number fit 53 bits

SIDE = 64
CELLS = SIDE * SIDE  # cell number = SIDE * y + x
LIST_WIDTH = 64
MAX_LANDMARKS = 1 << 14
CROWDING = ONE * CELLS // 32  # over n: what each other object in a cell costs while sorting
DROP_SLOPE = 10

SIMILARITY_BITS = 10  # fraction bits of the classic rule's similarities
PLACE_BITS = 15  # place = y << PLACE_BITS | x, plus LIFTED while an ant holds the object
LIFTED = 1 << 2 * PLACE_BITS


@dataclass(frozen=True)
class Memory:
    """What each object remembers. The first len(in_strength) objects are the landmarks, which alone are remembered."""

    lists: Array  # (n, LIST_WIDTH) int16 landmark numbers, nearest first
    length: int  # the entries in use; entry e weighs length - e
    in_strength: Array  # (landmarks,) int32: the weight that the landmarks' lists put on each

    @property
    def list_weight(self) -> int:
        return self.length * (self.length + 1) // 2


@dataclass(frozen=True)
class Stage:
    """With a radius above 1 the ants sort: they shun crowds, scout beside objects, and sometimes anywhere."""

    radius: int  # of the tent kernel, in cells; at most SIDE / 2
    resolution: int  # ONE times the weight of the similarity expected by chance; at most ONE while sorting, else 2**27


@dataclass(frozen=True)
class Plane:
    """The classic rule's state. Ant a of A tends the objects a, a + A, a + 2A and so on, so no two ants conflict."""

    places: Array  # (n,) int32
    loads: Array  # (ants,) int32: the object that each ant holds, or -1
    side: int
    radius: int  # of observation
    slope: int  # ONE times the slope of the probability curves


class AntPrimitives(Protocol):
    """Points are (n, d) int32, at most POINT_RADIUS long."""

    def nearest_members(
        self, points: Array, own: Array, blocks: Array, landmarks: Array, members: Array, length: int
    ) -> Array:
        """`Memory.lists` of points: each one's `length` nearest members of a block, then zeros.

        `members` is (blocks, size) int16 landmark numbers, and point i searches block blocks[i] (int16).
        It leaves out landmark own[i] (int16; -1 for none). Ties go to the lower number. `length` others must be left.
        """

    def move_objects(self, memory: Memory, cells: Array, stage: Stage, keys: Sequence[int]) -> None:
        """Run a round of the memory rule for each 32-bit key, updating `cells`, (n,) int16."""

    def adjacency(self, memory: Memory, heaps: Array, count: int) -> Array:
        """(count, count) int32 weight of the memories from each heap to each. `heaps` is (landmarks,) int16."""

    def similarities(self, points: Array, factor: float, squared: bool) -> Array:
        """(n, n) int16: 2**SIMILARITY_BITS - round(factor * distance), or its square, clipped; 0 on the diagonal."""

    def classic_rounds(self, similarities: Array, plane: Plane, keys: Sequence[int]) -> None:
        """Run a round of the classic rule for each 32-bit key, updating the arrays of `plane`."""
