"""Jobs in SQL. The first write that ends a job decides its outcome."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Row, func, or_, select

from fitline.contract.jobs import EXAMPLE_JOB_ID, JobKind, JobList, JobProgress, JobState, JobStatus
from fitline.errors import ConflictError, FitlineError, NotFoundError, UnavailableError
from fitline.registry.candidate import ascii_json
from fitline.registry.database import Database, clock
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.schema import jobs
from fitline.wording import quote

_OPEN = jobs.c.ended_at.is_(None)
_CANCELLED = ConflictError("job_cancelled", "The job was cancelled, and stored no model.")
_LOST = UnavailableError(
    "job_lost",
    "The server process that had this job died, or lost the store for too long. No model was "
    "stored. Send the request again.",
)


@dataclass(frozen=True, slots=True)
class NewJob:
    job_id: str
    kind: JobKind
    request_id: str
    key: IdempotencyKey | None = None
    progress: JobProgress | None = None
    # For a job whose model exists already.
    model_id: str | None = None


class JobStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, job: NewJob) -> JobStatus:
        """Stores the job, unless its ID or its key is stored already: then returns that one."""
        key = job.key
        with self._database.writing() as connection:
            earlier = key.find_row(connection, jobs) if key else None
            if earlier := earlier or _find(connection, job.job_id):
                return _status(earlier)
            now = clock(connection)
            row = {
                "job_id": job.job_id,
                "position": (connection.scalar(select(func.max(jobs.c.position))) or 0) + 1,
                "kind": job.kind,
                "state": "queued",
                "request_id": job.request_id,
                "request_key": key and key.digest,
                "request_digest": key and key.request_digest,
            }
            connection.execute(jobs.insert(), row | {"created_at": now, "renewed_at": now})
            _record_progress(connection, job.job_id, job.progress)
            if job.model_id:
                succeed(connection, job.job_id, job.model_id)
            return _require(connection, job.job_id)

    def get(self, job_id: str) -> JobStatus:
        with self._database.reading() as connection:
            return _require(connection, job_id)

    def by_key(self, key: IdempotencyKey) -> JobStatus | None:
        with self._database.reading() as connection:
            row = key.find_row(connection, jobs)
        return _status(row) if row else None

    def page(self, limit: int, cursor: int | None, in_state: JobState | None) -> JobList:
        chosen = [jobs.c.state == in_state] if in_state else []
        older = [jobs.c.position < cursor] if cursor else []
        query = select(jobs).where(*chosen, *older).order_by(jobs.c.position.desc())
        with self._database.reading() as connection:
            rows = connection.execute(query.limit(limit + 1)).all()
            total = connection.scalar(select(func.count()).select_from(jobs).where(*chosen))
        return JobList(
            jobs=[_status(row) for row in rows[:limit]],
            total=total or 0,
            next_cursor=rows[limit - 1].position if len(rows) > limit else None,
        )

    def cancel(self, job_id: str) -> JobStatus:
        """Returns its final status, which stays as it was if it had ended."""
        with self._database.writing() as connection:
            _require(connection, job_id)
            _fail(connection, jobs.c.job_id == job_id, _CANCELLED, "cancelled")
            return _require(connection, job_id)

    def end(self, job_id: str, outcome: str | FitlineError) -> None:
        """With a problem, or with the ID of a model that another request stored."""
        with self._database.writing() as connection:
            if isinstance(outcome, str):
                succeed(connection, job_id, outcome)
            else:
                _fail(connection, jobs.c.job_id == job_id, outcome)

    def renew(self, reports: Mapping[str, JobProgress | None]) -> set[str]:
        """Renews these jobs' leases and stores their progress. Returns those that have ended."""
        with self._database.writing() as connection:
            update = jobs.update().where(_OPEN, jobs.c.job_id.in_(reports))
            renewal = update.values(renewed_at=clock(connection))
            renewed = set(connection.scalars(renewal.returning(jobs.c.job_id)))
            for job_id, progress in reports.items():
                _record_progress(connection, job_id, progress)
        return reports.keys() - renewed

    def sweep(self, lease_seconds: float, keep_seconds: float) -> None:
        """Fails the jobs that nobody renews, and deletes those that ended long ago."""
        with self._database.reading() as connection:
            now = clock(connection)
            lapsed = _OPEN & (jobs.c.renewed_at < now - lease_seconds)
            expired = (jobs.c.ended_at < now - keep_seconds) & (jobs.c.job_id != EXAMPLE_JOB_ID)
            due = connection.scalar(select(jobs.c.job_id).where(or_(lapsed, expired)).limit(1))
        if due:
            with self._database.writing() as connection:
                _fail(connection, lapsed, _LOST)
                connection.execute(jobs.delete().where(expired))
            self._database.erase_deleted()  # A problem may quote a cell.


def succeed(connection: Connection, job_id: str, model_id: str) -> bool:
    """False if the job has ended in any other way."""
    _end(connection, jobs.c.job_id == job_id, state="succeeded", model_id=model_id)
    row = _find(connection, job_id)
    return row is not None and row.model_id == model_id


def release_key(connection: Connection, model_id: str) -> None:
    """Of a deleted model's jobs: from now on, `spent_keys` answers for the key."""
    connection.execute(jobs.update().where(jobs.c.model_id == model_id).values(request_key=None))


def _record_progress(connection: Connection, job_id: str, progress: JobProgress | None) -> None:
    if progress:
        running = {"state": "running", "progress": ascii_json(progress.model_dump())}
        connection.execute(jobs.update().where(_OPEN, jobs.c.job_id == job_id).values(running))


def _fail(
    connection: Connection,
    which: ColumnElement[bool],
    error: FitlineError,
    ending: JobState = "failed",
) -> None:
    fields = {"status": error.status, "title": error.title, "code": error.code}
    problem = error.extra | fields | {"detail": error.detail}
    text = ascii_json(problem)
    # As with any request that fails, its key is not used up.
    _end(connection, which, state=ending, problem=text, request_key=None)


def _end(connection: Connection, which: ColumnElement[bool], **values: object) -> None:
    values |= {"ended_at": clock(connection), "progress": None}
    connection.execute(jobs.update().where(which, _OPEN).values(values))


def _find(connection: Connection, job_id: str) -> Row[*tuple[Any, ...]] | None:
    # PostgreSQL fails on some text, such as a NUL.
    if not re.fullmatch(r"[a-z0-9]{1,32}", job_id):
        return None
    return connection.execute(select(jobs).where(jobs.c.job_id == job_id)).first()


def _require(connection: Connection, job_id: str) -> JobStatus:
    row = _find(connection, job_id)
    if row is None:
        raise NotFoundError(
            "job_not_found",
            f"There is no job {quote(job_id)}. Jobs that have ended are forgotten in time, though "
            "their models stay. GET /jobs lists the rest.",
        )
    return _status(row)


def _status(row: Row[*tuple[Any, ...]]) -> JobStatus:
    return JobStatus(
        job_id=row.job_id,
        kind=row.kind,
        state=row.state,
        progress=row.progress and orjson.loads(row.progress),
        model_id=row.model_id,
        problem=row.problem and orjson.loads(row.problem) | {"request_id": row.request_id},
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        ended_at=row.ended_at and datetime.fromtimestamp(row.ended_at, UTC),
    )
