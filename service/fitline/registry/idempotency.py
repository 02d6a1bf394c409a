"""Telling a retry from a new request, even once the first try's model has been deleted."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from sqlalchemy import Connection, Row, Select, Table, bindparam, literal, select

from fitline.errors import ConflictError, InvalidError
from fitline.registry.schema import models, spent_keys

KEEP_KEYS_SECONDS = 24 * 3600

Query = Select[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    """Digests of an `Idempotency-Key` and of the request that carried it."""

    digest: str
    # The first release stored a key with its quotes.
    quoted_digest: str
    request_digest: str

    @classmethod
    def of(cls, header: str, request_digest: str) -> Self:
        """The header may be bare, or a quoted string as RFC 8941 writes it."""
        if quoted := re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', header):
            header = re.sub(r"\\(.)", r"\1", quoted[1])
        spellings = header, '"' + re.sub(r'["\\]', r"\\\g<0>", header) + '"'
        bare, in_quotes = (hashlib.sha256(text.encode()).hexdigest() for text in spellings)
        return cls(bare, in_quotes, request_digest)

    def find_row(
        self, connection: Connection, table: Table, query: Query | None = None
    ) -> Row[*tuple[Any, ...]] | None:
        """The row stored under this key. Raises if it was stored for a different request."""
        spellings = {"bare": self.digest, "quoted": self.quoted_digest}
        row = connection.execute(_under_a_key(table, query), spellings).first()
        if row and row.first_digest != self.request_digest:
            raise InvalidError(
                "idempotency_key_reused",
                "This Idempotency-Key was already used for a different request. Use a new key for "
                "each new request, and the same one only to retry.",
            )
        return row

    def refuse_if_spent(self, connection: Connection) -> None:
        if row := self.find_row(connection, spent_keys):
            made = f"{row.name}@{row.version}" if row.name else row.model_id
            raise ConflictError(
                "model_deleted",
                f"An earlier try with this Idempotency-Key made {made}, which has since been "
                "deleted, so nothing was done now. Any version that was built on it has its rows. "
                "To do the work a second time, send a new key.",
                {"model_id": row.model_id, "name": row.name, "version": row.version},
            )


@lru_cache(maxsize=8)
def _under_a_key(table: Table, query: Query | None) -> Query:
    """Building a statement takes longer than running it, and a fit runs five of these."""
    query = select(table) if query is None else query
    key, digest = table.c.request_key, table.c.request_digest.label("first_digest")
    return query.add_columns(digest).where(
        (key == bindparam("bare")) | (key == bindparam("quoted"))
    )


def keep_key(connection: Connection, model_id: str, now: float) -> None:
    """Of a model that is about to be deleted."""
    kept = ["request_key", "request_digest", "model_id", "name", "version"]
    rows = select(*(models.c[name] for name in kept), literal(now)).where(
        models.c.model_id == model_id, models.c.request_key.is_not(None)
    )
    connection.execute(spent_keys.insert().from_select([*kept, "deleted_at"], rows))
