"""Following a job on a server until it has stored a fit."""

import math
import secrets
import time
from contextlib import suppress
from typing import Self
from urllib.parse import quote

from fitline.client.errors import NetworkError, as_error
from fitline.client.payloads import Payload
from fitline.client.transport import Transport
from fitline.contract.fit import StoredFit
from fitline.contract.jobs import JobState, JobStatus
from fitline.errors import ConflictError, FitlineError, UnavailableError
from fitline.formatting.progress import Progress, progress_display

# A fit that takes less is answered in one request, with no job to poll.
QUICK_SECONDS = 1
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


class JobHandle:
    """Polls and cancels a job. It gives the fit's answer, which the caller makes a model of."""

    def __init__(self, transport: Transport, status: JobStatus) -> None:
        self.status = status
        self._transport = transport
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

    def _result(self, progress: Progress | bool, timeout: float | None = None) -> StoredFit:
        if self.status.ended_at is None:
            with progress_display(progress) as report:
                self._follow(report, math.inf if timeout is None else timeout)
        if self.status.problem:
            raise as_error(self.status.problem)
        path = f"/models/{quote(self.status.model_id or '', safe='')}"
        return self._transport.ask(StoredFit, "GET", path)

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


def idempotency_header(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": quote(key or secrets.token_hex(16))}


def fit_and_wait(
    transport: Transport, path: str, payload: Payload, key: str | None, progress: Progress | bool
) -> StoredFit:
    """Follows the job if the fit becomes one, and cancels it if the caller is interrupted."""
    prefer = f"respond-async, wait={QUICK_SECONDS}"
    response = payload.post(transport, path, Prefer=prefer, **idempotency_header(key))
    if response.status_code != 202:
        return transport.read(StoredFit, response)
    job = JobHandle(transport, transport.read(JobStatus, response))
    try:
        return job._result(progress)
    except FitlineError as error:
        error.extra.setdefault("job_id", job.job_id)
        raise
    except BaseException as interruption:
        if job.status.ended_at is None:
            interruption.add_note(_cancel_and_describe(job))
        raise


def _cancel_and_describe(job: JobHandle) -> str:
    with suppress(FitlineError):
        job.cancel()
    if job.status.model_id:
        return f"The job had already stored the model {job.status.model_id}."
    if job.status.problem:
        return "The job is stopped, and stored no model."
    return f"The server could not be told, so job {job.job_id} may still be running."
