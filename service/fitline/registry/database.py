"""Transactions on SQLite or PostgreSQL. Every call blocks, so none runs on the event loop."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from fitline.errors import SetupError, TooLargeError, UnavailableError
from fitline.registry import postgres, sqlite
from fitline.registry.schema import MIGRATIONS, SCHEMA_VERSION, metadata, state
from fitline.settings import MEMORY

# SQLite's limit, and just under PostgreSQL's, past which it hangs up without a reason.
MAX_VALUE_BYTES = 10**9

_LOCK = state.update().values(revision=state.c.revision)


def store_unavailable() -> UnavailableError:
    return UnavailableError(
        "store_unavailable",
        "The model store is out of reach or out of space. Models in memory still predict. "
        "Try again shortly.",
    )


def too_large_to_store() -> TooLargeError:
    return TooLargeError(
        "model_too_large",
        "The model is larger than the store takes, which is at most 1 GB. Nothing was stored. "
        "Fit it with fewer terms, or with fewer or shorter levels.",
    )


def clock(connection: Connection) -> float:
    """Seconds since 1970 at the store, so that replicas need not agree on the time."""
    query = (
        "SELECT extract(epoch FROM clock_timestamp())"
        if connection.dialect.name == "postgresql"
        else "SELECT (julianday('now') - 2440587.5) * 86400"
    )
    return float(connection.exec_driver_sql(query).scalar_one())


class Database:
    def __init__(self, location: str) -> None:
        self.durable = location != MEMORY
        self._is_postgres = "://" in location
        is_file = self.durable and not self._is_postgres
        self._path = Path(location).expanduser().absolute() if is_file else None
        self._file_id: int | None = None
        self._place = postgres.describe(location) if self._is_postgres else self._path or MEMORY
        self._engine = postgres.engine(location) if self._is_postgres else sqlite.engine(self._path)
        self._erasure_due = False

    def __str__(self) -> str:
        """Where the models are, without the password."""
        return str(self._place)

    def open(self) -> None:
        """Creates whatever is missing, and brings an earlier release's tables up to date."""
        try:
            if self._path and not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            with self._engine.begin() as connection:
                self._create_tables(connection)
            if self._path:
                sqlite.make_erasable(self._engine, metadata)
        except (OSError, SQLAlchemyError) as error:
            raise SetupError(
                "store_unavailable",
                f"Cannot open the store ({self}): {_reason(error)}. Check FITLINE_STORE.",
            ) from None
        self.erase_deleted()  # The last process may have died before it could.

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            self._reopen_if_replaced()
            with self._engine.begin() as connection:
                yield connection
        except (OSError, DBAPIError) as error:
            if _is_over_a_limit(error):
                raise too_large_to_store() from None
            unavailable = store_unavailable()
            unavailable.add_note(_reason(error))
            raise unavailable from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that no replica's overlaps, and that is on disk once the block ends."""
        with self.reading() as connection:
            if self._is_postgres:
                connection.exec_driver_sql(postgres.TIMEOUTS)
            connection.execute(_LOCK)
            yield connection

    def erase_deleted(self) -> None:
        """Clears SQLite's files of deleted rows or, if a reader is in the way, notes it as due."""
        self._erase(wait_milliseconds=1000)

    def erase_if_due(self) -> None:
        if self._erasure_due:
            self._erase(wait_milliseconds=0)

    def _erase(self, wait_milliseconds: int) -> None:
        if self._path is None:
            return
        # Cleared first, so that one thread's success cannot hide another's later failure.
        self._erasure_due = False
        with suppress(DBAPIError):
            if sqlite.empty_log(self._engine, wait_milliseconds):
                return
        self._erasure_due = True

    def _create_tables(self, connection: Connection) -> None:
        # Replicas that start together must not both create the tables.
        connection.exec_driver_sql(
            "SELECT pg_advisory_xact_lock(hashtext('fitline'))"
            if self._is_postgres
            else "BEGIN IMMEDIATE"
        )
        state.create(connection, checkfirst=True)
        found: int | None = connection.scalar(select(state.c.schema_version))
        if found is None:
            metadata.create_all(connection)
            connection.execute(state.insert().values(schema_version=SCHEMA_VERSION, revision=0))
        elif found > SCHEMA_VERSION:
            raise SetupError(
                "store_too_new", f"The store ({self}) was written by a later Fitline. Upgrade."
            )
        for version in range(found or SCHEMA_VERSION, SCHEMA_VERSION):
            for statement in MIGRATIONS[version]:
                connection.exec_driver_sql(statement)
            connection.execute(state.update().values(schema_version=version + 1))

    def _reopen_if_replaced(self) -> None:
        """SQLite would go on writing to a deleted or replaced file, and so lose the models."""
        if self._path is None:
            return
        file_id = os.stat(self._path).st_ino
        if self._file_id not in (None, file_id):
            self._engine.dispose()
        self._file_id = file_id


def _is_over_a_limit(error: Exception) -> bool:
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    return code in ("SQLITE_TOOBIG", "54000")


def _reason(error: Exception) -> str:
    """The driver's first line: later ones may quote the statement's values."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
