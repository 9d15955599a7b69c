"""Blocks of work on threads, each with one BLAS thread so that rounding never depends on the core count."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many threads as BLAS may use, so OMP_NUM_THREADS, threadpoolctl and Dask workers all apply."""
    return max((library.num_threads for library in _blas().lib_controllers), default=os.cpu_count() or 1)


def map_blocks(work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """Yield work(block) in the order of `blocks`, with a bounded number of results in flight."""
    threads = thread_count()
    with _blas().limit(limits=1):
        if threads == 1:
            yield from map(work, blocks)
            return
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[Result]] = deque()
            for block in blocks:
                pending.append(pool.submit(work, block))
                if len(pending) >= 4 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
