"""Threads for work on many rows, in place of BLAS's own.

BLAS gains little from threads on tall, thin blocks, and runs up to twenty times slower when another
process wants the same cores. Splitting the rows instead also keeps results independent of the
number of cores.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

T = TypeVar("T")
U = TypeVar("U")

MOST_THREADS = 4
# Less work than this, in numbers read, does not pay for a thread.
_WORTH_A_THREAD = 1_000_000


def in_threads(work: Callable[[T], U], items: Sequence[T], cells: int) -> list[U]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(MOST_THREADS, cores or 1, len(items), cells // _WORTH_A_THREAD)
    if threads < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _blas().limit(limits=1):
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
