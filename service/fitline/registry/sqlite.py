"""Connections to SQLite, which keep nothing of what was deleted."""

import logging
import sqlite3
from pathlib import Path

from sqlalchemy import (
    URL,
    Dialect,
    Engine,
    MetaData,
    StaticPool,
    Text,
    TypeDecorator,
    create_engine,
    event,
    literal,
)
from sqlalchemy.exc import OperationalError

from fitline.errors import SetupError

logger = logging.getLogger(__name__)

_OLDEST = (3, 35)  # for RETURNING
_BUSY_MILLISECONDS = 15_000
_FULL = 1  # of `auto_vacuum`
_PAGE_OF_SPACES = " " * 4096


class ErasableJson(TypeDecorator[str]):
    """JSON text that a deletion leaves no trace of, nor of the columns after it.

    A row's first page is shared with other rows, and SQLite leaves stale copies when it rearranges
    those. Leading spaces push the values onto pages of their own, which it does wipe.
    """

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return _PAGE_OF_SPACES + value if value and dialect.name == "sqlite" else value


def engine(path: Path | None) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise SetupError(
            "store_unavailable",
            f"This Python has SQLite {sqlite3.sqlite_version}, and the store needs 3.35 or later. "
            "Use a newer Python build or Fitline's image, or set FITLINE_STORE to a "
            "postgresql:// URL.",
        )
    made = create_engine(
        URL.create("sqlite", database=str(path) if path else None),
        connect_args={"timeout": _BUSY_MILLISECONDS / 1000, "check_same_thread": False},
        poolclass=None if path else StaticPool,
        hide_parameters=True,
    )

    @event.listens_for(made, "connect")
    def _configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    return made


def make_erasable(engine: Engine, tables: MetaData) -> None:
    """Rewrites the file, once, so that it gives freed pages back and keeps no stale values."""
    columns = [column for table in tables.sorted_tables for column in table.columns]
    with engine.connect() as connection:
        if connection.exec_driver_sql("PRAGMA auto_vacuum").scalar() == _FULL:
            return
        try:
            for column in (one for one in columns if isinstance(one.type, ErasableJson)):
                bare = column.table.update().where(column.op("GLOB")(literal("{*")))
                connection.execute(bare.values({column: literal(_PAGE_OF_SPACES).concat(column)}))
            connection.commit()
            connection.exec_driver_sql(f"PRAGMA auto_vacuum = {_FULL}")
            connection.exec_driver_sql("VACUUM")
        except OperationalError as error:
            message = "The store will not shrink until a start has room and time to rewrite it."
            logger.warning(message, extra={"fields": {"reason": str(error.orig)}})


def empty_log(engine: Engine, milliseconds: int) -> bool:
    """The write-ahead log holds earlier states of pages. False if a reader still needs them."""
    with engine.connect() as connection:
        # Writers wait for as long as this does.
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {milliseconds}")
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
