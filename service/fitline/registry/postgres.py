"""Connections to PostgreSQL, direct or through a pooler."""

import os
import re

from sqlalchemy import Engine, create_engine

from fitline.errors import SetupError

_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "application_name": "fitline",
    # In the database's own encoding, SQL_ASCII, the driver would give text as bytes.
    "client_encoding": "UTF8",
}
# A replica that freezes in the middle of a write must not hold up the others for ever.
TIMEOUTS = (
    "SELECT set_config('lock_timeout', '15s', true), "
    "set_config('idle_in_transaction_session_timeout', '10s', true)"
)


def engine(url: str) -> Engine:
    parameters = _parameters(url)
    if "," in parameters.get("host", "") and "PGTARGETSESSIONATTRS" not in os.environ:
        parameters.setdefault("target_session_attrs", "read-write")
    # A pooler gives each transaction any of its connections, where nothing has been prepared.
    arguments = _DEFAULTS | parameters | {"prepare_threshold": None}
    return create_engine(
        "postgresql+psycopg://", connect_args=arguments, pool_pre_ping=True, hide_parameters=True
    )


def describe(url: str) -> str:
    """Without the password."""
    parameters = _parameters(url)
    name, host = parameters.get("dbname", "by default"), parameters.get("host", "this machine")
    return f"PostgreSQL database {name} on {host}"


def _parameters(url: str) -> dict[str, str]:
    """As libpq reads the URL. Its own messages quote the URL, and so the password."""
    import psycopg  # Slow to load, and SQLite's users need none of it.

    refusal = SetupError(
        "invalid_setting",
        "FITLINE_STORE should read postgresql://user:password@host:port/database, with libpq's "
        "parameters after a `?`. Percent-encode any of @ / % in the password.",
    )
    # libpq would take a part of such a password for the host or the database.
    if re.match(r"\w+://[^@/]*[@/][^?]*@", url):
        raise refusal
    try:
        return {name: str(part) for name, part in psycopg.conninfo.conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        raise refusal from None
