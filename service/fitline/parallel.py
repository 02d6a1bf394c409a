"""Threads for work on many rows, in place of BLAS's own.

BLAS gains little from threads on tall, thin blocks, and runs up to twenty times slower when another
process wants the same cores. Splitting the rows instead also keeps results independent of the
number of cores.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

T = TypeVar("T")
U = TypeVar("U")

MOST_THREADS = 4
# Less work than this, in numbers read, does not pay for a thread.
_WORTH_A_THREAD = 1_000_000


def in_threads(work: Callable[[T], U], items: Sequence[T], cells: int) -> list[U]:
    threads = min(MOST_THREADS, _cores(), len(items), cells // _WORTH_A_THREAD)
    if threads < 2:
        return [work(item) for item in items]
    results: dict[int, U] = {}
    waiting = enumerate(items)

    def take_turns() -> None:
        for number, item in waiting:
            results[number] = work(item)

    # The caller works too: waking it after each item would cost as much as a small one.
    # Helpers share its context, which holds numpy's rules for overflow.
    with ThreadPoolExecutor(threads - 1) as pool:
        helpers = [pool.submit(copy_context().run, take_turns) for _ in range(threads - 1)]
        take_turns()
    for helper in helpers:
        helper.result()
    return [results[number] for number in range(len(items))]


def reading_ahead(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """The results in order, with work on the next two under way while the caller uses each."""
    waiting = iter(items)
    first = list(islice(waiting, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(2) as pool:
        started = deque(pool.submit(work, item) for item in first)
        for item in waiting:
            started.append(pool.submit(work, item))
            yield started.popleft().result()
        while started:
            yield started.popleft().result()


def meanwhile(work: Callable[[], T], cells: int) -> Callable[[], T]:
    """Starts the work beside the caller's own. What comes back waits for its result."""
    if cells < _WORTH_A_THREAD:
        return cache(work)
    pool = ThreadPoolExecutor(1)
    started = pool.submit(work)
    pool.shutdown(wait=False)
    return started.result


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _blas().limit(limits=1):
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
