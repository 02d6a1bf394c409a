"""A fit that is running on a server."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

from fitline.client.bodies import Body
from fitline.client.errors import NetworkError, as_error
from fitline.client.progress import Progress, showing
from fitline.client.transport import Transport
from fitline.contract.jobs import JobState, JobStatus
from fitline.contract.stored import StoredFit
from fitline.errors import ConflictError, FitlineError, UnavailableError

if TYPE_CHECKING:
    from fitline.client.model import Model

Finish = Callable[[StoredFit], "Model"]

# A fit that takes less is answered in one request, with no job to poll.
QUICK_SECONDS = 1
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


class Job:
    """`status` is the server's whole answer, as last seen."""

    def __init__(self, transport: Transport, status: JobStatus, finish: Finish) -> None:
        self.status = status
        self._transport = transport
        self._finish = finish
        self._path = f"/jobs/{quote(status.job_id, safe='')}"

    @property
    def job_id(self) -> str:
        return self.status.job_id

    @property
    def state(self) -> JobState:
        return self.status.state

    def refresh(self) -> Self:
        self.status = self._transport.ask(JobStatus, "GET", self._path)
        return self

    def wait(self, progress: Progress | bool = True, *, timeout: float | None = None) -> "Model":
        """The job's model, or its problem raised. `progress` may be a `(stage, done, total)` call.

        After `timeout` seconds it raises `TimeoutError`. Neither that nor Ctrl-C cancels the job.
        """
        if self.status.ended_at is None:
            with showing(progress) as report:
                self._follow(report, math.inf if timeout is None else timeout)
        if self.status.problem:
            raise as_error(self.status.problem)
        path = f"/models/{quote(self.status.model_id or '', safe='')}"
        return self._finish(self._transport.ask(StoredFit, "GET", path))

    def cancel(self) -> bool:
        """True if the job is cancelled; False if it had already succeeded or failed."""
        try:
            self.status = self._transport.ask(JobStatus, "DELETE", self._path)
        except ConflictError:
            self.refresh()
        return self.state == "cancelled"

    def __repr__(self) -> str:
        return f"<fitline.Job {self.job_id}: {self.state}>"

    def _follow(self, report: Progress, timeout: float) -> None:
        started = heard = time.monotonic()
        while True:
            try:
                if self.refresh().status.ended_at:
                    return
                heard, seen = time.monotonic(), self.status.progress
                now = (seen.stage, seen.done, seen.total) if seen else ("Queued", 0, None)
            except (NetworkError, UnavailableError):
                # The job outlasts a restart of its store, and a server that drains finishes it.
                if time.monotonic() - heard > (self._transport.timeout or math.inf):
                    raise
                now = ("Waiting for the server", 0, None)
            report(*now)
            waited = time.monotonic() - started
            if waited >= timeout:
                raise TimeoutError(f"Job {self.job_id} is still {self.state}.")
            time.sleep(min(max(waited / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE))


def once(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": quote(key or secrets.token_hex(16))}


def start(transport: Transport, body: Body, key: str | None, finish: Finish) -> Job:
    with body.opened(once(key) | {"Prefer": "respond-async"}) as request:
        return Job(transport, transport.ask(JobStatus, "POST", "/fit", **request), finish)


def see_through(
    transport: Transport,
    path: str,
    body: Body,
    key: str | None,
    progress: Progress | bool,
    finish: Finish,
) -> "Model":
    """Makes a model, by way of a job if it takes long. An interrupted caller leaves none behind."""
    with body.opened(once(key) | {"Prefer": f"respond-async, wait={QUICK_SECONDS}"}) as request:
        response = transport.send("POST", path, **request)
    if response.status_code != 202:
        return finish(transport.read(StoredFit, response))
    job = Job(transport, transport.read(JobStatus, response), finish)
    try:
        return job.wait(progress)
    except FitlineError as error:
        error.extra.setdefault("job_id", job.job_id)
        raise
    except BaseException as interruption:
        if job.status.ended_at is None:
            interruption.add_note(_abandon(job))
        raise


def _abandon(job: Job) -> str:
    with suppress(FitlineError):
        job.cancel()
    if job.status.model_id:
        return f"The job had already stored the model {job.status.model_id}."
    if job.status.problem:
        return "The job is stopped, and stored no model."
    return f"The server could not be told, so job {job.job_id} may still be running."
