"""What the server and a worker say to each other: pickles on private pipes.

The server's have their length in front, so that a worker can read on before it unpickles them.
"""

import pickle
import struct
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

HEADER = struct.Struct("!Q")
Parts = list[memoryview]

# A second BLAS thread gains little, and would take the core that answers small requests.
ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@dataclass(frozen=True, slots=True)
class Question:
    """A running task waits for the server to answer this."""

    value: Any


@dataclass(frozen=True, slots=True)
class Outcome:
    value: Any = None
    error: Exception | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class WorkerFaultError(Exception):
    """A bug in a worker. Its one argument describes the exception for the log."""


def pickled(message: object) -> Parts:
    """The pickle in pieces, among which large arrays and bytes stand uncopied."""
    parts: list[Any] = []
    pickle.dump(message, SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
    return [pickle.PickleBuffer(part).raw() for part in parts]
