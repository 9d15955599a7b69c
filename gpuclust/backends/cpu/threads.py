"""Blocks of work on threads, each with one BLAS thread so that rounding never depends on the core count."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from threading import RLock, get_ident, local
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from gpuclust.backends.host import core_limit, usable_cores

Block = TypeVar("Block")
Result = TypeVar("Result")

# BLAS has one thread count for the process: the first of overlapping callers lowers it, and the last restores it.
_limit_lock = RLock()
_limit = ExitStack()
_limit_holders: list[int] = []  # threads, once for each hold
_unlimited_threads = 1
_this_thread = local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many threads as BLAS may use, so OMP_NUM_THREADS, threadpoolctl and Dask workers all apply. 1 in a block."""
    if getattr(_this_thread, "is_in_pool", False):
        return 1
    with _limit_lock:
        if _limit_holders:
            return _unlimited_threads
        # threadpoolctl cannot see Apple's Accelerate, and BLAS sees no quota.
        threads = max((library.num_threads for library in _blas().lib_controllers), default=0) or usable_cores()
    return int(min(threads, core_limit()))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For matrix products on the host, whose rounding must not depend on the core count."""
    global _unlimited_threads
    holder = get_ident()
    with _limit_lock:
        if not _limit_holders:
            _unlimited_threads = thread_count()
            _limit.enter_context(_blas().limit(limits=1))
        _limit_holders.append(holder)
    try:
        yield
    finally:
        with _limit_lock:
            if holder in _limit_holders:
                _limit_holders.remove(holder)
            if not _limit_holders:
                _limit.close()


def _after_fork_in_child() -> None:
    """Only the forking thread lives on, so the others will never end their holds."""
    global _limit_lock
    _limit_lock = RLock()
    _limit_holders[:] = [holder for holder in _limit_holders if holder == get_ident()]
    if not _limit_holders:
        _limit.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _limit_lock.acquire(),
        after_in_parent=lambda: _limit_lock.release(),
        after_in_child=_after_fork_in_child,
    )


def map_blocks(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """Yield work(block) in the order of `blocks`, with a bounded number of results in flight."""
    threads = thread_count()
    with one_blas_thread():
        blocks = iter(blocks)
        first = list(islice(blocks, min(threads, 2)))
        if len(first) < 2:
            yield from map(work, chain(first, blocks))
            return
        with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "is_in_pool", True)) as pool:
            pending: deque[Future[Result]] = deque()
            for block in chain(first, blocks):
                pending.append(pool.submit(work, block))
                if len(pending) >= 4 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def run_blocks(work: Callable[[Block], object], blocks: Iterable[Block]) -> None:
    """`map_blocks` for work that stores its own results."""
    deque(map_blocks(work, blocks), maxlen=0)


def spans(count: int, step: int) -> list[slice]:
    """range(count) in slices of `step`, or of 1 if that is less."""
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
