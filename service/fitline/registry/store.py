"""Models, names and aliases in SQL. A model is an opaque document here."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, false, func, select

from fitline.contract.models import EXAMPLE_IDS, NAME_PATTERN, Alias, ModelList, ModelSummary
from fitline.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from fitline.registry.candidate import Record
from fitline.registry.database import MAX_VALUE_BYTES, Database, clock, too_large_to_store
from fitline.registry.idempotency import KEEP_KEYS_SECONDS, IdempotencyKey, keep_key
from fitline.registry.jobs import release_key, succeed
from fitline.registry.schema import aliases, changes, models, names, spent_keys, state
from fitline.wording import quote, quoted

KEPT_CHANGES = 10_000
PIECE_BYTES = 2**24
# For how long a request to delete a bare name may be a retry of the last.
RETRY_SECONDS = 600

_IDENTITY = select(models.c.model_id, models.c.name, models.c.version, models.c.revision)
_REVISION = select(state.c.revision)
_NEXT_REVISION = state.update().values(revision=state.c.revision + 1).returning(state.c.revision)
_PRUNE_CHANGES = changes.delete().where(changes.c.revision <= bindparam("oldest"))
# An ID, `name`, `name@3` or `name@live`.
_REFERENCE = re.compile(r"([\w.-]{1,100})(?:@([1-9]\d{0,8}|[A-Za-z][\w.-]{0,99}))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Identity:
    model_id: str
    name: str | None
    version: int | None
    revision: int


class StaleParentError(Exception):
    """The model that a new version was built on is no longer its name's newest."""


@dataclass(frozen=True, slots=True)
class Changes:
    revision: int
    # False when the log no longer reaches back far enough, or the store was rolled back.
    complete: bool = True
    names: frozenset[str] = frozenset()
    deleted_ids: frozenset[str] = frozenset()


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def add(
        self,
        record: Record,
        key: IdempotencyKey | None = None,
        parent: str | None = None,
        job_id: str | None = None,
    ) -> Identity:
        """Stores the record, unless its ID or its key is stored already: then returns that one.

        `parent` must be its name's newest version. The job succeeds in the same transaction.
        """
        if len(record.document) > MAX_VALUE_BYTES:
            raise too_large_to_store()
        with self._writing() as (connection, change):
            stored = _by_key(connection, key) if key else None
            # A job tries again when it cannot tell whether its last try was committed.
            if stored is None and (job_id or record.model_id in EXAMPLE_IDS):
                stored = _by_id(connection, record.model_id)
            if stored is None:
                if parent and _require(connection, record.name or "").model_id != parent:
                    raise StaleParentError
                stored = _insert(connection, record, key, change["revision"])
                change["name"] = record.name
            if job_id and not succeed(connection, job_id, stored.model_id):
                raise ConflictError("job_ended", "The job ended before its model was stored.")
        return stored

    def delete(self, reference: str, up_to: int | None = None) -> list[Identity]:
        """One model or, with `up_to`, a name's versions up to that one. All of them, or none."""
        with self.database.writing() as connection:
            now = clock(connection)
            if up_to is None:
                doomed = [_only_model(connection, reference, now)]
            else:
                doomed = _versions_up_to(connection, reference, up_to)
            for found in doomed:
                _check_deletable(connection, found)
                with _logged(connection) as change:
                    keep_key(connection, found.model_id, now)
                    connection.execute(models.delete().where(models.c.model_id == found.model_id))
                    release_key(connection, found.model_id)
                    change.update(name=found.name, deleted_id=found.model_id)
        self.database.erase_deleted()
        return doomed

    def sweep(self) -> None:
        """Forgets the keys of models that were deleted long ago, and finishes erasing."""
        with self.database.reading() as connection:
            expired = spent_keys.c.deleted_at < clock(connection) - KEEP_KEYS_SECONDS
            due = connection.scalar(select(spent_keys.c.model_id).where(expired).limit(1))
        if due:
            with self.database.writing() as connection:
                connection.execute(spent_keys.delete().where(expired))
        self.database.erase_if_due()

    def set_alias(self, name: str, alias: str, version: int) -> Alias:
        with self._writing() as (connection, change):
            target = _require(connection, f"{name}@{version}")
            previous = _resolve(connection, f"{name}@{alias}")
            _remove_alias(connection, name, alias)
            connection.execute(
                aliases.insert().values(name=name, alias=alias, model_id=target.model_id)
            )
            change["name"] = name
        return Alias(
            name=name,
            alias=alias,
            version=version,
            model_id=target.model_id,
            previous_version=previous.version if previous else None,
        )

    def delete_alias(self, name: str, alias: str) -> None:
        with self._writing() as (connection, change):
            if not _remove_alias(connection, name, alias):
                raise NotFoundError(
                    "alias_not_found",
                    f"{quote(name)} has no alias {quote(alias)}. GET /models lists aliases.",
                )
            change["name"] = name

    def resolve(self, references: Sequence[str]) -> list[Identity | None]:
        with self.database.reading() as connection:
            return [_resolve(connection, reference) for reference in references]

    def by_key(self, key: IdempotencyKey) -> Identity | None:
        with self.database.reading() as connection:
            return _by_key(connection, key)

    def document(self, model_id: str) -> tuple[int, bytes] | None:
        """With its format's version. In pieces, since a driver holds the interpreter's lock while
        it copies one, and PostgreSQL sends none over 512 MB."""
        size, chosen = func.length(models.c.document), models.c.model_id == model_id
        with self.database.reading() as connection:
            row = connection.execute(select(models.c.format_version, size).where(chosen)).first()
            if row is None:
                return None
            pieces = [
                connection.scalar(
                    select(func.substr(models.c.document, at, PIECE_BYTES)).where(chosen)
                )
                for at in range(1, row[1] + 1, PIECE_BYTES)
            ]
        # A piece is None if the model was deleted meanwhile.
        return (row.format_version, b"".join(pieces)) if pieces and None not in pieces else None

    def page(
        self, limit: int, cursor: int | None, name: str | None, prefix: str, root_path: str
    ) -> ModelList:
        named = [models.c.name == name] if name else []
        named += [_named_from(prefix)] if prefix else []
        older = [models.c.revision < cursor] if cursor else []
        query = _IDENTITY.add_columns(models.c.summary).where(*named, *older)
        with self.database.reading() as connection:
            rows = connection.execute(
                query.order_by(models.c.revision.desc()).limit(limit + 1)
            ).all()
            total = connection.scalar(select(func.count()).select_from(models).where(*named))
            pointing = _aliases_of(connection, [row.model_id for row in rows])
        return ModelList(
            models=[
                _summary(row, pointing.get(row.model_id, []), root_path) for row in rows[:limit]
            ],
            total=total or 0,
            next_cursor=rows[limit - 1].revision if len(rows) > limit else None,
        )

    def changes_since(self, seen: int) -> Changes:
        with self.database.reading() as connection:
            revision: int = connection.execute(_REVISION).scalar_one()
            if revision == seen:
                return Changes(revision)
            query = select(changes).where(changes.c.revision.between(seen + 1, revision))
            rows = connection.execute(query).all()
        return Changes(
            revision,
            complete=len(rows) == revision - seen,
            names=frozenset(row.name for row in rows if row.name),
            deleted_ids=frozenset(row.deleted_id for row in rows if row.deleted_id),
        )

    @contextmanager
    def _writing(self) -> Iterator[tuple[Connection, dict[str, Any]]]:
        with self.database.writing() as connection, _logged(connection) as change:
            yield connection, change


@contextmanager
def _logged(connection: Connection) -> Iterator[dict[str, Any]]:
    """A new revision, and its entry in the change log for the caller to fill."""
    revision = connection.execute(_NEXT_REVISION).scalar_one()
    change = {"revision": revision, "name": None, "deleted_id": None}
    yield change
    connection.execute(changes.insert(), change)
    if revision % 100 == 0:
        connection.execute(_PRUNE_CHANGES, {"oldest": revision - KEPT_CHANGES})


def _by_id(connection: Connection, model_id: str) -> Identity | None:
    row = connection.execute(_IDENTITY.where(models.c.model_id == model_id)).first()
    return Identity(*row) if row else None


def _resolve(connection: Connection, reference: str) -> Identity | None:
    name, qualifier = split_reference(reference)
    query = _IDENTITY.where(models.c.name == name)
    if qualifier is None:
        if found := _by_id(connection, name):
            return found
        query = query.order_by(models.c.version.desc()).limit(1)
    elif qualifier.isdigit():
        query = query.where(models.c.version == int(qualifier))
    else:
        query = query.where(aliases.c.model_id == models.c.model_id, aliases.c.alias == qualifier)
    row = connection.execute(query).first()
    return Identity(*row) if row else None


def _require(connection: Connection, reference: str) -> Identity:
    found = _resolve(connection, reference)
    if found is None:
        raise model_not_found(reference)
    return found


def _by_key(connection: Connection, key: IdempotencyKey) -> Identity | None:
    row = key.find_row(connection, models, _IDENTITY)
    if row is None:
        key.refuse_if_spent(connection)
        return None
    return Identity(row.model_id, row.name, row.version, row.revision)


def _only_model(connection: Connection, reference: str, now: float) -> Identity:
    """A bare name will do only where a retry could not delete a second model."""
    found = _require(connection, reference)
    if reference != found.name or found.model_id in EXAMPLE_IDS:
        return found
    total = connection.scalar(select(func.count()).where(models.c.name == reference))
    named = names.c.name == reference
    emptied_at = connection.scalar(select(names.c.emptied_at).where(named))
    if total != 1:
        cause = f"has {total:,} versions"
    elif emptied_at and now - emptied_at < RETRY_SECONDS:
        cause = "was deleted minutes ago and has a new version since, which a retry must spare"
    else:
        connection.execute(names.update().where(named).values(emptied_at=now))
        return found
    raise ConflictError(
        "version_needed",
        f"{quote(reference)} {cause}. Nothing was deleted. Name one version, as in "
        f"{reference}@{found.version}, or delete them all with `?up_to={found.version}`.",
        {"newest_version": found.version},
    )


def _versions_up_to(connection: Connection, reference: str, up_to: int) -> list[Identity]:
    if _require(connection, reference).name != reference:
        detail = f"`up_to` goes with a bare name, and {quote(reference)} is one model."
        raise InvalidError("invalid_request", detail)
    query = _IDENTITY.where(models.c.name == reference, models.c.version <= up_to)
    # The last stored go first, so that SQLite moves fewer pages into the gaps.
    rows = connection.execute(query.order_by(models.c.version.desc())).all()
    if not rows:
        raise NotFoundError("model_not_found", f"{quote(reference)} has no version up to {up_to}.")
    return [Identity(*row) for row in rows]


def _check_deletable(connection: Connection, found: Identity) -> None:
    if found.model_id in EXAMPLE_IDS:
        raise ForbiddenError(
            "protected_model", "The examples cannot be deleted: /docs relies on them."
        )
    if pointing := _aliases_of(connection, [found.model_id]).get(found.model_id):
        raise ConflictError(
            "model_in_use",
            f"{found.name}@{found.version} is in use as {quoted(pointing)}. Point each "
            "alias at another version, or delete it, first.",
        )


def _insert(
    connection: Connection, record: Record, key: IdempotencyKey | None, revision: int
) -> Identity:
    version = _next_version(connection, record.name) if record.name else None
    row = {
        "model_id": record.model_id,
        "revision": revision,
        "name": record.name,
        "version": version,
        "request_key": key and key.digest,
        "request_digest": key and key.request_digest,
        "summary": record.summary,
        "document": record.document,
        "format_version": record.format_version,
    }
    connection.execute(models.insert(), row)
    return Identity(record.model_id, record.name, version, revision)


def _next_version(connection: Connection, name: str) -> int:
    if _by_id(connection, name):
        raise InvalidError(
            "name_taken", f"`name` cannot be {quote(name)}, which is a model's ID. Choose another."
        )
    bump = names.update().where(names.c.name == name).values(last_version=names.c.last_version + 1)
    version: int | None = connection.scalar(bump.returning(names.c.last_version))
    if version is None:
        connection.execute(names.insert().values(name=name, last_version=1))
    return version or 1


def _remove_alias(connection: Connection, name: str, alias: str) -> bool:
    removal = aliases.delete().where(aliases.c.name == name, aliases.c.alias == alias)
    return connection.execute(removal).rowcount > 0


def _aliases_of(connection: Connection, model_ids: Sequence[str]) -> dict[str, list[str]]:
    pointing: dict[str, list[str]] = {}
    query = select(aliases).where(aliases.c.model_id.in_(model_ids)).order_by(aliases.c.alias)
    for row in connection.execute(query):
        pointing.setdefault(row.model_id, []).append(row.alias)
    return pointing


def _named_from(prefix: str) -> ColumnElement[bool]:
    """Not LIKE, which ignores case in SQLite alone."""
    if not re.fullmatch(NAME_PATTERN, prefix):  # PostgreSQL could not even be sent some text.
        return false()
    return func.substr(models.c.name, 1, len(prefix)) == prefix


def _summary(row: Row[*tuple[Any, ...]], pointing: list[str], root_path: str) -> ModelSummary:
    return ModelSummary(
        model_id=row.model_id,
        name=row.name,
        version=row.version,
        aliases=pointing,
        report=f"{root_path}/models/{row.model_id}/report",
        **json.loads(row.summary),
    )


def split_reference(reference: str) -> tuple[str, str | None]:
    """The ID or name, and the version or alias. What cannot name a model is not found."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise model_not_found(reference)
    return match[1], match[2]


def model_not_found(reference: str) -> NotFoundError:
    return NotFoundError(
        "model_not_found",
        f"There is no model {quote(reference)}. Give an ID from /fit, a name, name@version or "
        "name@alias; GET /models lists them.",
    )
