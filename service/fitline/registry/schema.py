"""The store's tables."""

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.schema import UniqueConstraint

from fitline.registry.sqlite import ErasableJson

SCHEMA_VERSION = 3
# What takes a store from each version to the next, in SQL that SQLite and PostgreSQL share.
MIGRATIONS = {
    # With this default, a replica of the earlier release that still runs labels its models right.
    1: ["ALTER TABLE fitline_models ADD COLUMN format_version INTEGER NOT NULL DEFAULT 1"],
    2: [
        "ALTER TABLE fitline_names ADD COLUMN emptied_at DOUBLE PRECISION",
        "CREATE TABLE fitline_spent_keys (model_id TEXT NOT NULL PRIMARY KEY, name TEXT, "
        "version INTEGER, request_key TEXT NOT NULL, request_digest TEXT NOT NULL, "
        "deleted_at DOUBLE PRECISION NOT NULL)",
        "CREATE INDEX ix_fitline_spent_keys_request_key ON fitline_spent_keys (request_key)",
        "CREATE INDEX ix_fitline_spent_keys_deleted_at ON fitline_spent_keys (deleted_at)",
    ],
}

metadata = MetaData()

# One row. Every write first locks it, and every change to a model or an alias raises `revision`.
state = Table(
    "fitline_state",
    metadata,
    Column("schema_version", Integer, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

models = Table(
    "fitline_models",
    metadata,
    Column("model_id", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False, unique=True),
    Column("name", Text),
    Column("version", Integer),
    Column("request_key", Text, unique=True),
    Column("request_digest", Text),
    Column("summary", ErasableJson, nullable=False),
    Column("document", LargeBinary, nullable=False),
    Column("format_version", Integer, nullable=False, server_default="1"),
    UniqueConstraint("name", "version"),
)

# Outlives the models, so that `name@3` never comes to mean a different one.
names = Table(
    "fitline_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_version", Integer, nullable=False),
    Column("emptied_at", Double),  # when a model was last deleted by this name alone
)

# The idempotency keys of models that were deleted lately.
spent_keys = Table(
    "fitline_spent_keys",
    metadata,
    Column("model_id", Text, primary_key=True),
    Column("name", Text),
    Column("version", Integer),
    Column("request_key", Text, nullable=False, index=True),
    Column("request_digest", Text, nullable=False),
    Column("deleted_at", Double, nullable=False, index=True),
)

aliases = Table(
    "fitline_aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("model_id", Text, nullable=False, index=True),
)

# Times are seconds since 1970 by the store's clock, which all replicas share.
jobs = Table(
    "fitline_jobs",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("position", BigInteger, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("request_key", Text, unique=True),
    Column("request_digest", Text),
    Column("progress", Text),
    Column("model_id", Text, index=True),
    Column("problem", ErasableJson),
    Column("created_at", Double, nullable=False),
    Column("renewed_at", Double, nullable=False),
    Column("ended_at", Double, index=True),
)

# One row for each recent revision, from which replicas learn what to drop from their caches.
changes = Table(
    "fitline_changes",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text),
    Column("deleted_id", Text),
)
