"""Reads partitions on the workers of a Dask cluster.

Tasks and results are pickled between our own processes, so the cluster must be trusted.
"""

import pickle
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from itertools import islice
from time import monotonic
from typing import Any

from fitline.design.dataset import G
from fitline.errors import FitlineError, UnavailableError
from fitline.streams.reader import Task, Tick
from fitline.wording import quote

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}")
CONNECT_SECONDS = 5.0
# Long enough for a supervisor to replace the only worker.
NO_WORKER_SECONDS = 20.0
_POLL_SECONDS = 1.0
# Tasks under way for each thread: enough to keep it busy, and a bound on the results that wait.
_AHEAD = 3


@contextmanager
def connect(address: str) -> Iterator["ClusterRunner"]:
    """The scheduler drops a client's tasks when it leaves, whether it closes or is killed."""
    if not _ADDRESS.fullmatch(address):
        raise UnavailableError(
            "scheduler_unreachable",
            "FITLINE_DASK_SCHEDULER or --scheduler is not an address such as tcp://127.0.0.1:8786.",
        )
    try:
        dask = import_module("distributed")
    except ImportError:
        raise UnavailableError(
            "dask_not_installed",
            "A Dask scheduler is set, but Dask is not installed. "
            "Install Fitline with its `dask` extra.",
        ) from None
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False, name="fitline")
    except (OSError, ValueError):
        raise _unreachable() from None
    with client:
        yield ClusterRunner(client)


class ClusterRunner:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = 0
        # For each partition in each pass: the bytes of the task, and of its result.
        self.traffic: list[tuple[int, int]] = []

    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]:
        waiting, ours = iter(tasks), version("fitline")
        under_way: deque[tuple[Any, int]] = deque()
        with _explained():
            self._count_threads()
        while True:
            with _explained():
                for task in islice(waiting, max(0, _AHEAD * self._threads + 1 - len(under_way))):
                    sent = pickle.dumps(task, pickle.HIGHEST_PROTOCOL)
                    future = self._client.submit(read_partition, sent, ours, pure=False)
                    under_way.append((future, len(sent)))
                if not under_way:
                    return
                future, size = under_way.popleft()
                answer = self._wait_for(future)
            self.traffic.append((size, len(answer)))
            if isinstance(outcome := pickle.loads(answer), Exception):
                raise outcome
            tick(outcome[1])
            yield outcome

    def _wait_for(self, future: Any) -> bytes:
        staffed = monotonic()
        while True:
            try:
                return bytes(future.result(timeout=_POLL_SECONDS))
            except TimeoutError:
                if future.done():  # The limit was for the task, not for fetching its result.
                    return bytes(future.result())
                if self._count_threads():
                    staffed = monotonic()
            if monotonic() - staffed > NO_WORKER_SECONDS:
                raise UnavailableError(
                    "no_cluster_workers",
                    f"The Dask cluster has had no worker for {NO_WORKER_SECONDS:g} seconds. "
                    "Start one with `dask worker`, and try again.",
                )

    def _count_threads(self) -> int:
        if self._client.status != "running":
            raise _unreachable()
        self._threads = sum(self._client.nthreads().values())
        return self._threads


def read_partition(sent: bytes, wanted_version: str) -> bytes:
    """Runs on a worker. Errors are returned, since Dask logs those raised, users' cells and all."""
    try:
        if version("fitline") != wanted_version:
            detail = f"A Dask worker has another Fitline than {wanted_version}. Install that one."
            raise UnavailableError("cluster_mismatch", detail)
        task: Task[Any] = pickle.loads(sent)
        _check_access(task)
        return pickle.dumps(task.run(), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        return pickle.dumps(error)


def _check_access(task: Task[Any]) -> None:
    file = task.partition.file
    try:
        with file.open():
            pass
    except FitlineError as error:
        if error.code == "source_changed":
            hint = " If it did not, a Dask worker has a copy of it in place of the shared file."
            raise type(error)(error.code, error.detail + hint) from None
        raise UnavailableError(
            "workers_cannot_read",
            f"A Dask worker cannot open {quote(file.name)}. Every worker needs the same files, "
            "shared and readable, at the same path as the process that asks for the fit.",
        ) from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FitlineError:
        raise
    except import_module("distributed").KilledWorker:
        raise UnavailableError(
            "worker_lost",
            "Several Dask workers died on the same partition, perhaps for want of memory. "
            "Give each thread 1 GB, and try again.",
        ) from None
    except (OSError, CancelledError):
        raise _unreachable() from None
    except Exception as fault:
        raise UnavailableError(
            "cluster_mismatch",
            f"The Dask cluster could not run a task ({type(fault).__name__}). Its scheduler and "
            "workers need the same versions of Python, Fitline and Dask as this process.",
        ) from None


def _unreachable() -> UnavailableError:
    return UnavailableError(
        "scheduler_unreachable",
        "The Dask scheduler does not answer. Check that it runs at the address in "
        "FITLINE_DASK_SCHEDULER or --scheduler, and try again.",
    )
