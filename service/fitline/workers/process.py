"""One worker process, as the server sees it.

A thread of its own starts it and uses its pipes, so that neither a fork nor a large message ever
holds up the event loop.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from fitline import memory
from fitline.workers.protocol import HEADER, ONE_BLAS_THREAD, Parts, pickled

# Virtual machines hand idle huge pages back to their host, and take five times as long to fill one.
_SMALL_PAGES = {"NUMPY_MADVISE_HUGEPAGE": "0"}
# glibc raises its limits to these only once it has freed a block that large. Below them, it hands
# each array of a small fit back to the kernel, and must fault the next one in.
_REUSED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}


class WorkerLostError(Exception):
    """The process has ended."""


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "worker")
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped: asyncio.Future[None] | None = None
        self._killed = False
        self.bytes_at_start = 0

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def bytes_held(self) -> int:
        return memory.held_by(self._process.pid) if self._process else 0

    @property
    def growth(self) -> int:
        return self.bytes_held - self.bytes_at_start

    async def start(self, preload: Sequence[str], niceness: int) -> None:
        await asyncio.wrap_future(self._thread.submit(self._start, preload, niceness))

    async def exchange(self, message: object) -> Any:
        """Sends a message, and gives the worker's next one."""
        # Pickled here, since the event loop may add to a model's cached answers at any time.
        return await asyncio.wrap_future(self._thread.submit(self._exchange, pickled(message)))

    def kill(self) -> asyncio.Future[None]:
        """What comes back is done once the process has gone."""
        if self._stopped is None:
            self._killed = True
            if self._process:
                self._process.kill()
            self._stopped = asyncio.wrap_future(self._thread.submit(self._reap))
            self._thread.shutdown(wait=False)
        return self._stopped

    def _start(self, preload: Sequence[str], niceness: int) -> None:
        self._process = subprocess.Popen(
            # -P keeps the current folder, which may hold anything, off the import path.
            [sys.executable, "-P", "-m", "fitline.workers", *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Rust's backtrace printer deadlocks when the panic came from a lack of memory.
            env=ONE_BLAS_THREAD
            | _SMALL_PAGES
            | _REUSED_MEMORY
            | dict(os.environ)
            | {"RUST_BACKTRACE": "0"},
        )
        # So that the server gets a core at once. Set before the worker has threads, to cover them.
        with suppress(OSError):
            own = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PROCESS, self._process.pid, own + niceness)
        if self._killed:
            self._process.kill()
        self._exchange([])
        self.bytes_at_start = self.bytes_held

    def _exchange(self, parts: Parts) -> Any:
        assert self._process is not None
        to_worker, from_worker = self._process.stdin, self._process.stdout
        assert to_worker is not None
        assert from_worker is not None
        try:
            if parts:
                to_worker.writelines([HEADER.pack(sum(part.nbytes for part in parts)), *parts])
                to_worker.flush()
            # Reads arrays and long bytes straight into their places, without the interpreter lock.
            return pickle.load(from_worker)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise WorkerLostError from None

    def _reap(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:  # Closes the pipes, and waits.
                pass
