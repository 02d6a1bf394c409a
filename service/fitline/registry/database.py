"""Connections to SQLite or PostgreSQL. Every call blocks, so none runs on the event loop."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from fitline.errors import SetupError, UnavailableError
from fitline.registry.schema import MIGRATIONS, SCHEMA_VERSION, metadata, state
from fitline.settings import MEMORY

_POSTGRES_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "application_name": "fitline",
}
# A replica that freezes in the middle of a write must not hold up the others for ever.
_POSTGRES_TIMEOUTS = (
    "SELECT set_config('lock_timeout', '15s', true), "
    "set_config('idle_in_transaction_session_timeout', '10s', true)"
)


def store_unavailable() -> UnavailableError:
    return UnavailableError(
        "store_unavailable",
        "The model store is out of reach or out of space. Models in memory still predict. "
        "Try again shortly.",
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
        self._engine = _postgres(location) if self._is_postgres else _sqlite(self._path)

    def __str__(self) -> str:
        """Where the models are, without the password."""
        url = self._engine.url
        if self._is_postgres:
            return f"PostgreSQL database {url.database} on {url.host or 'this machine'}"
        return str(self._path or MEMORY)

    def open(self) -> None:
        """Creates whatever is missing, and brings an earlier release's tables up to date."""
        try:
            if self._path and not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            with self._engine.begin() as connection:
                found = self._create_tables(connection)
        except (OSError, SQLAlchemyError) as error:
            raise SetupError(
                "store_unavailable",
                f"Cannot open the store ({self}): {_reason(error)}. Check FITLINE_STORE.",
            ) from None
        if found > SCHEMA_VERSION:
            raise SetupError(
                "store_too_new", f"The store ({self}) was written by a later Fitline. Upgrade."
            )

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            self._reopen_if_replaced()
            with self._engine.begin() as connection:
                yield connection
        except (OSError, DBAPIError) as error:
            unavailable = store_unavailable()
            unavailable.add_note(_reason(error))
            raise unavailable from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is on disk once the block ends."""
        with self.reading() as connection:
            if self._is_postgres:
                connection.exec_driver_sql(_POSTGRES_TIMEOUTS)
            yield connection

    def _create_tables(self, connection: Connection) -> int:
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
        for version in range(found or SCHEMA_VERSION, SCHEMA_VERSION):
            connection.exec_driver_sql(MIGRATIONS[version])
            connection.execute(state.update().values(schema_version=version + 1))
        return found or SCHEMA_VERSION

    def _reopen_if_replaced(self) -> None:
        """SQLite would go on writing to a deleted or replaced file, and so lose the models."""
        if self._path is None:
            return
        file_id = os.stat(self._path).st_ino
        if self._file_id not in (None, file_id):
            self._engine.dispose()
        self._file_id = file_id


def _postgres(location: str) -> Engine:
    try:
        url = make_url(location).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise SetupError(
            "invalid_setting", "FITLINE_STORE should read postgresql://user:password@host/database."
        ) from None
    url = url.set(query={**_POSTGRES_DEFAULTS, **url.query})
    return create_engine(url, pool_pre_ping=True, hide_parameters=True)


def _sqlite(path: Path | None) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path) if path else None),
        connect_args={"timeout": 15, "check_same_thread": False},
        poolclass=None if path else StaticPool,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def _make_durable(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _reason(error: Exception) -> str:
    """The driver's first line: later ones may quote the statement's values."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
