"""The store's tables."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.schema import UniqueConstraint

SCHEMA_VERSION = 1

metadata = MetaData()

# One row. Every write first raises `revision`, which also makes writers take turns.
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
    Column("summary", Text, nullable=False),
    Column("document", LargeBinary, nullable=False),
    UniqueConstraint("name", "version"),
)

# Outlives the models, so that `name@3` never comes to mean a different one.
names = Table(
    "fitline_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

aliases = Table(
    "fitline_aliases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("model_id", Text, nullable=False, index=True),
)

# One row for each recent revision, from which replicas learn what their caches must forget.
changes = Table(
    "fitline_changes",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text),
    Column("deleted_id", Text),
)
