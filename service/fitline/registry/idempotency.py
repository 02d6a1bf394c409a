"""Telling a retry from a new request, even once the first try's model has been deleted."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection, Row, Select, Table, literal, select

from fitline.errors import ConflictError, InvalidError
from fitline.registry.schema import models, spent_keys

KEEP_KEYS_SECONDS = 24 * 3600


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
        self, connection: Connection, table: Table, query: Select[*tuple[Any, ...]]
    ) -> Row[*tuple[Any, ...]] | None:
        """The row stored under this key. Raises if it was stored for a different request."""
        query = query.add_columns(table.c.request_digest.label("first_digest"))
        same_key = table.c.request_key.in_([self.digest, self.quoted_digest])
        row = connection.execute(query.where(same_key)).first()
        if row and row.first_digest != self.request_digest:
            raise InvalidError(
                "idempotency_key_reused",
                "This Idempotency-Key was already used for a different request. Use a new key for "
                "each new request, and the same one only to retry.",
            )
        return row

    def refuse_if_spent(self, connection: Connection) -> None:
        if row := self.find_row(connection, spent_keys, select(spent_keys)):
            made = f"{row.name}@{row.version}" if row.name else row.model_id
            raise ConflictError(
                "model_deleted",
                f"An earlier try with this Idempotency-Key made {made}, which has since been "
                "deleted, so nothing was done now. Any version that was built on it has its rows. "
                "To do the work a second time, send a new key.",
                {"model_id": row.model_id, "name": row.name, "version": row.version},
            )


def keep_key(connection: Connection, model_id: str, now: float) -> None:
    """Of a model that is about to be deleted."""
    kept = ["request_key", "request_digest", "model_id", "name", "version"]
    rows = select(*(models.c[name] for name in kept), literal(now)).where(
        models.c.model_id == model_id, models.c.request_key.is_not(None)
    )
    connection.execute(spent_keys.insert().from_select([*kept, "deleted_at"], rows))
