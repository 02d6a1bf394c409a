"""The time that work has left once the service is told to stop."""

import asyncio
import signal
import threading
from collections.abc import Callable
from functools import partial
from time import monotonic
from types import FrameType


class Drain:
    """The app hears of a stop only after uvicorn has drained requests, so this notes the signal.

    Requests and jobs then share one deadline.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(uvicorns := signal.getsignal(number)):
                    signal.signal(number, partial(self._note, uvicorns))

    async def wait_until(self, drained: Callable[[], bool]) -> None:
        if self._deadline is None:
            self._deadline = monotonic() + self._seconds
        while not drained() and monotonic() < self._deadline:
            await asyncio.sleep(0.05)

    def _note(self, pass_on: Callable[..., object], number: int, frame: FrameType | None) -> None:
        if self._deadline is None:
            self._deadline = monotonic() + self._seconds
        elif number == signal.SIGINT:  # A second Ctrl-C will not wait.
            self._deadline = monotonic()
        pass_on(number, frame)
