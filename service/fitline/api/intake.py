"""Reads a body from the network, within the limits on size and silence."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

from fitline.api.body import Body, Form
from fitline.api.inflation import inflater_for
from fitline.api.multipart import MAX_FIELD_BYTES, FormReader
from fitline.api.spool import Spool
from fitline.errors import (
    InvalidError,
    StalledError,
    TooLargeError,
    UnsupportedMediaError,
)
from fitline.settings import Settings
from fitline.wording import quote

T = TypeVar("T")

# JSON up to this size is parsed on the event loop, in well under a millisecond.
SMALL_BODY = 2**15
FORM = "multipart/form-data"


class Intake:
    """`any_type` reads the body as it is, whatever its Content-Type claims."""

    def __init__(
        self, request: Request, settings: Settings, *, forms: bool = False, any_type: bool = False
    ) -> None:
        self.receive = request.receive
        self._settings = settings
        self._headers = headers = dict(request.scope["headers"])
        self._encoding = headers.get(b"content-encoding", b"identity").lower()
        self._is_form = not any_type and _is_form(headers.get(b"content-type", b""), forms)
        self._head: list[bytes] = []
        self._more = True

    async def small(self) -> bytes | None:
        """The whole body if it is small and plain. If not, `spooled` still has all of it."""
        if self._is_form or self._encoding != b"identity" or self._declared_size() > SMALL_BODY:
            return None
        size = 0
        while self._more and size <= SMALL_BODY:
            # The first chunk nearly always has it all, and a timer would cost more than it guards.
            chunk = await (self._patiently(self._next()) if self._head else self._next())
            self._head.append(chunk)
            size += len(chunk)
        return b"".join(self._head) if size <= SMALL_BODY else None

    async def require_small(self) -> bytes:
        body = await self.small()
        if body is None:
            raise TooLargeError(
                "body_too_large",
                f"This route takes no rows: send at most {SMALL_BODY:,} bytes, uncompressed.",
            )
        return body

    @asynccontextmanager
    async def spooled(self) -> AsyncIterator[Body]:
        self._check_size(self._declared_size())
        spool = Spool()
        try:
            form = await self._read_form(spool) if self._is_form else await self._read_plain(spool)
            yield Body(await spool.finish(), form)
        finally:
            spool.discard()

    async def _read_plain(self, spool: Spool) -> Form | None:
        async for chunk in self._chunks():
            spool.append(chunk)
            await spool.spill()
        return None

    async def _read_form(self, spool: Spool) -> Form:
        reader = FormReader(self._headers[b"content-type"].decode("latin-1"), spool)
        async for chunk in self._chunks():
            reader.feed(chunk)
            if spool.size > self._settings.max_file_size:
                raise self._too_large()
            await spool.spill()
        reader.finish()
        return Form(reader.fields, reader.has_file, int(self._settings.max_file_size))

    async def _chunks(self) -> AsyncIterator[bytes]:
        inflater = inflater_for(self._encoding)
        sent = inflated = 0
        while self._head or self._more:
            chunk = self._head.pop(0) if self._head else await self._patiently(self._next())
            sent += len(chunk)
            self._check_size(sent)
            for piece in inflater.inflate(chunk) if inflater else [chunk]:
                inflated += len(piece)
                self._check_size(inflated)
                yield piece
        if inflater:
            inflater.finish()

    async def _next(self) -> bytes:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        self._more = message.get("more_body", False)
        chunk: bytes = message.get("body", b"")
        return chunk

    async def _patiently(self, chunk: Awaitable[bytes]) -> bytes:
        seconds = self._settings.max_stall_seconds
        try:
            async with asyncio.timeout(seconds):
                return await chunk
        except TimeoutError:
            raise StalledError(
                "body_stalled", f"No more of the body came for {seconds:g} seconds. Send it again."
            ) from None

    def _declared_size(self) -> int:
        return int(self._headers.get(b"content-length", 0))

    def _check_size(self, size: int) -> None:
        settings = self._settings
        form_limit = settings.max_file_size + 2 * MAX_FIELD_BYTES
        if size > (form_limit if self._is_form else settings.max_json_size):
            raise self._too_large()

    def _too_large(self) -> TooLargeError:
        if self._is_form:
            limit = self._settings.max_file_size
            mend = "Send fewer rows or columns, or raise FITLINE_MAX_FILE_SIZE."
        else:
            limit = self._settings.max_json_size
            mend = "Upload the rows as a file, or raise FITLINE_MAX_JSON_SIZE."
        return TooLargeError(
            "body_too_large", f"The body is over the limit of {limit:,} bytes. {mend}"
        )


async def unless_gone(receive: Receive, work: Awaitable[T]) -> T:
    """Cancels the work if the caller hangs up. Any body must have been read."""
    task, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(_hang_up(receive))
    try:
        await asyncio.wait([task, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        hang_up.cancel()


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def refuse_query(request: Request) -> None:
    """An option in the URL would otherwise be ignored without a word."""
    if request.scope["query_string"] and request.query_params:
        name = next(iter(request.query_params))
        raise InvalidError(
            "invalid_request", f"{quote(name)} is in the URL. This route takes it in the body."
        )


def _is_form(content_type: bytes, forms: bool) -> bool:
    if content_type == b"application/json":
        return False
    media = content_type.decode("latin-1").partition(";")[0].strip().lower()
    if media in ("", "application/json") or media.endswith("+json"):
        return False
    if forms and media == FORM:
        return True
    raise UnsupportedMediaError(
        "unsupported_media_type",
        f"The body came as {quote(media)}. Send JSON with Content-Type: application/json"
        + (", or upload a table as multipart `file` (curl -F file=@rows.csv)." if forms else "."),
    )
