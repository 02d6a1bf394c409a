"""The inside of a worker process."""

import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from fitline.errors import FitlineError, TooLargeError
from fitline.logs import configure_logging, describe_fault
from fitline.workers.protocol import HEADER, Outcome, Question, WorkerFaultError, frame

_inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
_outbox: BinaryIO


def ask(question: object) -> Any:
    """From inside a task: what the `answer` given to `Lane.run` makes of the question."""
    _send(frame(Question(question)))
    return pickle.loads(_inbox.get()).unwrap()


def main(preload: list[str]) -> None:
    global _outbox
    # The pipe moves off standard output, where a stray print would corrupt it.
    _outbox = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _defer_to_server()
    configure_logging("warning")
    threading.Thread(target=_listen, daemon=True).start()
    for module in preload:
        import_module(module)
    _send(frame(Outcome()))
    while True:
        _send(_perform(_inbox.get()))


def _defer_to_server() -> None:
    # Ctrl-C and systemd signal the whole group, and the server must be able to drain.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(5)
            # When memory runs out, the kernel should take a worker and spare the server.
            Path("/proc/self/oom_score_adj").write_text("1000")


def _listen() -> None:
    """Queues the server's messages. When its pipe closes, the server is gone and so are we."""
    pipe = sys.stdin.buffer
    try:
        while len(header := pipe.read(HEADER.size)) == HEADER.size:
            _inbox.put(pipe.read(HEADER.unpack(header)[0]))
    finally:
        os._exit(0)


def _perform(task: bytes) -> tuple[bytes, bytes]:
    error: Exception
    try:
        return frame(Outcome(pickle.loads(task)()))
    except FitlineError as refusal:
        return frame(Outcome(error=refusal))
    except MemoryError:
        error = TooLargeError(
            "out_of_memory",
            "This request needs more memory than the service has. Send fewer rows or terms.",
        )
    except BaseException as fault:  # A panic in a Rust library is no Exception.
        error = WorkerFaultError(describe_fault(fault))
    return frame(Outcome(error=error))


def _send(parts: tuple[bytes, bytes]) -> None:
    try:
        _outbox.writelines(parts)
        _outbox.flush()
    except BrokenPipeError:
        os._exit(0)
