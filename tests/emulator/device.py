"""The emulated cards, their memory, and counts of what they do."""

import ctypes
import math
import os
import weakref
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

TOTAL_BYTES = 4 << 30
POISON = 0x7FFD  # repeated, it is NaN in every float type and far out of range as an index
_GUARD_BYTES = 1024
_ALIGNMENT = 256
_POOL_STEP = 512


class KernelError(RuntimeError):
    """A kernel or its launch did something that is an error, or undefined, on a GPU."""


class OutOfMemoryError(MemoryError):
    pass


@dataclass(frozen=True)
class Card:
    capability: int
    shared_bytes: int


# Each capability is a device of its own, so what the backend caches by device stays right.
CARDS = (Card(90, 227 << 10), Card(75, 64 << 10), Card(86, 99 << 10))
_current = 0
_tallies: list[Counter] = []


def current_id():
    return _current


def current_card():
    return CARDS[_current]


@contextmanager
def capability(number):
    """Emulate sm_90, sm_86 or sm_75 inside the block."""
    global _current
    before, _current = _current, [card.capability for card in CARDS].index(number)
    try:
        yield
    finally:
        _current = before


@contextmanager
def tally():
    """Counts of what happens inside the block.

    The keys are "launches", each kernel's name, "downloads", "bytes downloaded", "largest download" (in
    elements) and "peak bytes".
    """
    _tallies.append(counts := Counter())
    try:
        yield counts
    finally:
        _tallies.pop()


def count(name, amount=1):
    for counts in _tallies:
        counts[name] += amount


def count_largest(name, amount):
    for counts in _tallies:
        counts[name] = max(counts[name], amount)


class Allocation:
    """Poisoned bytes between two guards. It is freed with the last NumPy view of them."""

    def __init__(self, buffer, nbytes):
        key, release = id(buffer), POOL.release
        self.buffer = weakref.ref(buffer, lambda _: release(key))
        address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        self.offset = _GUARD_BYTES + -(address + _GUARD_BYTES) % _ALIGNMENT
        self.address, self.nbytes = address + self.offset, nbytes
        self._guards = self._read_guards()

    def _read_guards(self):
        content = self.buffer().data.cast("B")
        return bytes(content[: self.offset]), bytes(content[self.offset + self.nbytes :])

    def was_overrun(self):
        """Whether a guard has changed since the last call."""
        before, self._guards = self._guards, self._read_guards()
        return before != self._guards


def _rounded(nbytes):
    return -(-nbytes // _POOL_STEP) * _POOL_STEP


class MemoryPool:
    def __init__(self):
        self.allocations = {}
        self._used = self._held = 0
        limit = os.environ.get("CUPY_GPU_MEMORY_LIMIT", "0")
        self._limit = int(float(limit[:-1]) / 100 * TOTAL_BYTES) if limit.endswith("%") else int(limit)

    def allocate(self, shape, dtype, order="C"):
        nbytes = math.prod(shape) * dtype.itemsize
        if (used := self._used + _rounded(nbytes)) > (self._limit or TOTAL_BYTES):
            raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
        self._used, self._held = used, max(self._held, used)
        count_largest("peak bytes", used)
        buffer = np.empty((nbytes + _ALIGNMENT) // 2 + _GUARD_BYTES + 1, np.uint16)
        buffer.fill(POISON)
        self.allocations[id(buffer)] = allocation = Allocation(buffer, nbytes)
        return np.ndarray(shape, dtype, buffer, allocation.offset, order=order)

    def release(self, key):
        self._used -= _rounded(self.allocations.pop(key).nbytes)

    def owner(self, view):
        """The allocation that a NumPy array lies in, or None."""
        while getattr(view, "base", None) is not None:
            view = view.base
        return self.allocations.get(id(view))

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._held

    def free_bytes(self):
        return self._held - self._used

    def free_all_blocks(self):
        self._held = self._used

    def get_limit(self):
        return self._limit

    def set_limit(self, size=None, fraction=None):
        self._limit = int(fraction * TOTAL_BYTES) if fraction else size or 0


POOL = MemoryPool()
