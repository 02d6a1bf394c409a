"""Telling a retry from a new request."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Select, Table

from fitline.errors import InvalidError


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    """Digests of an `Idempotency-Key` and of the request that carried it."""

    digest: str
    request_digest: str

    def find_row(
        self, connection: Connection, table: Table, query: Select[*tuple[Any, ...]]
    ) -> Row[*tuple[Any, ...]] | None:
        """The row stored under this key. Raises if it was stored for a different request."""
        query = query.add_columns(table.c.request_digest.label("first_digest"))
        row = connection.execute(query.where(table.c.request_key == self.digest)).first()
        if row and row.first_digest != self.request_digest:
            raise InvalidError(
                "idempotency_key_reused",
                "This Idempotency-Key was already used for a different request. Use a new key for "
                "each new request, and the same one only to retry.",
            )
        return row
