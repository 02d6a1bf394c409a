"""A task's progress, on its way from a worker to the server."""

import threading
from time import monotonic

from fitline.contract.jobs import JobProgress
from fitline.workers.child import ask

REPORT_SECONDS = 0.2


class Reporter:
    """A fit may report every epoch, from several threads. Only a few reports are passed on."""

    def __init__(self) -> None:
        self._stage, self._due = "", 0.0
        self._pipe = threading.Lock()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        with self._pipe:
            if stage != self._stage or done == total or monotonic() >= self._due:
                ask(JobProgress(stage=stage, done=done, total=total))
                self._stage, self._due = stage, monotonic() + REPORT_SECONDS
