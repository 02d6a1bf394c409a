"""What the server and a worker say to each other: length-prefixed pickles on private pipes."""

import pickle
import struct
from dataclasses import dataclass
from typing import Any

HEADER = struct.Struct("!Q")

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


def frame(message: object) -> tuple[bytes, bytes]:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(payload)), payload
