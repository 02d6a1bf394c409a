"""The inside of a worker process."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO

from fitline.contract.jobs import JobProgress
from fitline.errors import FitlineError, TooLargeError
from fitline.logs import configure_logging, describe_fault
from fitline.workers.protocol import HEADER, Outcome, Parts, Question, WorkerFaultError, pickled

_REPORT_SECONDS = 0.2

_inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
_outbox: BinaryIO


def ask(question: object) -> Any:
    """From inside a task: has the server call the `answer` given to `Lane.run`, and waits."""
    _send(pickled(Question(question)))
    return pickle.loads(_inbox.get()).unwrap()


class ProgressReporter:
    """Sends progress to the server, throttled: a fit may report every epoch, from many threads."""

    def __init__(self) -> None:
        self._stage, self._due = "", 0.0
        self._pipe = threading.Lock()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        with self._pipe:
            if stage != self._stage or done == total or monotonic() >= self._due:
                ask(JobProgress(stage=stage, done=done, total=total))
                self._stage, self._due = stage, monotonic() + _REPORT_SECONDS


def main(preload: list[str]) -> None:
    global _outbox
    _outbox, sys.stderr = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(2), "w")
    # What a library prints would corrupt the pipe or the log, and a panic may quote a row.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    _leave_shutdown_to_server()
    configure_logging("warning")
    threading.Thread(target=_listen, daemon=True).start()
    for module in preload:
        import_module(module)
    gc.freeze()  # Else a full collection walks every module, for a tenth of a second of some task.
    _send(pickled(Outcome()))
    while True:
        _send(_run_task(_inbox.get()))


def _leave_shutdown_to_server() -> None:
    # Ctrl-C and systemd signal the whole group, and the server must be able to drain.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        with suppress(OSError):
            # When memory runs out, the kernel should take a worker and spare the server.
            Path("/proc/self/oom_score_adj").write_text("1000")


def _listen() -> None:
    """Queues the server's messages, and exits when the server closes the pipe or dies."""
    pipe = sys.stdin.buffer
    try:
        while len(header := pipe.read(HEADER.size)) == HEADER.size:
            _inbox.put(pipe.read(HEADER.unpack(header)[0]))
    finally:
        os._exit(0)


def _run_task(task: bytes) -> Parts:
    try:
        return pickled(Outcome(pickle.loads(task)()))
    except FitlineError as refusal:
        return pickled(Outcome(error=refusal))
    except BaseException as fault:  # A panic in a Rust library is no Exception.
        return pickled(Outcome(error=_as_error(fault)))


def _as_error(fault: BaseException) -> Exception:
    # The second is how a Rust library reports that Python could not allocate.
    if isinstance(fault, MemoryError) or str(fault) == "PyObject pointer is null":
        return TooLargeError(
            "out_of_memory",
            "This request needs more memory than the service has. Send fewer rows or terms.",
        )
    return WorkerFaultError(describe_fault(fault))


def _send(parts: Parts) -> None:
    try:
        _outbox.writelines(parts)
        _outbox.flush()
    except BrokenPipeError:
        os._exit(0)
