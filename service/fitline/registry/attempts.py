"""Telling a retry from a new request."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Select, Table

from fitline.errors import InvalidError


@dataclass(frozen=True, slots=True)
class Attempt:
    """Digests of an `Idempotency-Key` and of the request that carried it."""

    key: str
    digest: str

    def earlier(
        self, connection: Connection, table: Table, query: Select[*tuple[Any, ...]]
    ) -> Row[*tuple[Any, ...]] | None:
        """The row that an earlier try left in the table."""
        query = query.add_columns(table.c.request_digest.label("first_digest"))
        row = connection.execute(query.where(table.c.request_key == self.key)).first()
        if row and row.first_digest != self.digest:
            raise InvalidError(
                "idempotency_key_reused",
                "This Idempotency-Key was already used for a different request. Use a new key for "
                "each new request, and the same one only to retry.",
            )
        return row
