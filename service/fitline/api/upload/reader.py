"""Reads a body from the network, within the limits on its size and its pace."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

from fitline.api.connection import Allowance
from fitline.api.upload.multipart import MAX_FIELD_BYTES, FormParser
from fitline.api.upload.spool import Spool
from fitline.errors import StalledError, TooLargeError, UnreadableError, UnsupportedMediaError
from fitline.requests.decode import Form, RequestBody
from fitline.settings import Settings
from fitline.wording import quote
from fitline.workers.lane import Lane

T = TypeVar("T")

# JSON up to this size is parsed on the event loop, in well under a millisecond.
SMALL_BODY = 2**15
_DECOMPRESSED_CHUNK = 2**18
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class BodyReader:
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
        self._allowance: Allowance | None = None

    async def small(self) -> bytes | None:
        """The whole body if it is small and plain. If not, `spooled` still has all of it."""
        if self._is_form or self._encoding != b"identity" or self._declared_size() > SMALL_BODY:
            return None
        size = 0
        while self._more and size <= SMALL_BODY:
            # The first chunk nearly always has it all, and a timer would cost more than reading it.
            chunk = await (self._next_or_timeout() if self._head else self._next())
            self._head.append(chunk)
            size += len(chunk)
        return b"".join(self._head) if size <= SMALL_BODY else None

    @asynccontextmanager
    async def spooled(self, lane: Lane) -> AsyncIterator[RequestBody]:
        """The body, with a place in the lane's queue, which bounds the uploads held at once."""
        lane.check_room()
        self._check_size(self._declared_size())
        # Until it has sent more than any connection may hold, a caller takes nobody's place.
        size = sum(map(len, self._head))
        while self._more and size <= SMALL_BODY:
            self._head.append(await self._next_or_timeout())
            size += len(self._head[-1])
        with lane.admit():
            spool, read = Spool(), self._read_form if self._is_form else self._read_plain
            try:
                form = await read(spool)
                yield RequestBody(await spool.finish(), form)
            finally:
                spool.discard()

    async def _read_plain(self, spool: Spool) -> Form | None:
        async for chunk in self._chunks():
            spool.append(chunk)
            await spool.spill()
        return None

    async def _read_form(self, spool: Spool) -> Form:
        parser = FormParser(self._headers[b"content-type"].decode("latin-1"), spool)
        async for chunk in self._chunks():
            parser.feed(chunk)
            if spool.size > self._settings.max_file_size:
                raise self._too_large()
            await spool.spill()
        parser.finish()
        return Form(parser.fields, parser.has_file, int(self._settings.max_file_size))

    def _chunks(self) -> AsyncIterator[bytes]:
        if self._encoding == b"identity":
            return self._raw_chunks()
        if self._encoding in (b"gzip", b"deflate"):
            return self._decompressed_chunks()
        raise UnsupportedMediaError(
            "unsupported_encoding",
            f"Content-Encoding {quote(self._encoding.decode('latin-1'))} is not read. Use gzip, "
            "or none.",
        )

    async def _raw_chunks(self) -> AsyncIterator[bytes]:
        size = 0
        while self._head or self._more:
            chunk = self._head.pop(0) if self._head else await self._next_or_timeout()
            size += len(chunk)
            self._check_size(size)
            yield chunk

    async def _decompressed_chunks(self) -> AsyncIterator[bytes]:
        """In bounded pieces, so that a small chunk cannot fill the memory."""
        stream, size = zlib.decompressobj(_GZIP_OR_ZLIB), 0
        with suppress(zlib.error):
            async for chunk in self._raw_chunks():
                piece = b""
                while chunk or (piece and not stream.eof):
                    if stream.eof:  # Joined files and parallel compressors give several members.
                        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
                    piece = stream.decompress(chunk, _DECOMPRESSED_CHUNK)
                    chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
                    size += len(piece)
                    self._check_size(size)
                    yield piece
                    await asyncio.sleep(0)  # One chunk can hold a second's work.
            if stream.eof:
                return
        raise UnreadableError(
            "invalid_encoding", "The body is cut short, or is not in its Content-Encoding."
        )

    async def _next(self) -> bytes:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        self._more = message.get("more_body", False)
        chunk: bytes = message.get("body", b"")
        return chunk

    async def _next_or_timeout(self) -> bytes:
        settings, asked = self._settings, monotonic()
        allowance = self._allowance = self._allowance or Allowance(settings)
        try:
            async with asyncio.timeout(allowance.seconds):
                chunk = await self._next()
        except TimeoutError:
            raise StalledError(
                "body_stalled",
                f"The body fell {settings.max_stall_seconds:g} seconds behind the least rate of "
                f"{settings.min_bytes_per_second:,} bytes a second. Send it again.",
            ) from None
        allowance.spend(monotonic() - asked, len(chunk))
        return chunk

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
            remedy = "Send fewer rows or columns, or raise FITLINE_MAX_FILE_SIZE."
        else:
            limit = self._settings.max_json_size
            remedy = "Upload the rows as a file, or raise FITLINE_MAX_JSON_SIZE."
        return TooLargeError(
            "body_too_large", f"The body is over the limit of {limit:,} bytes. {remedy}"
        )


async def cancel_on_disconnect(receive: Receive, work: Awaitable[T]) -> T:
    """Cancels the work if the caller hangs up. Any body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    # In this order, work whose caller has gone already never starts.
    disconnect, task = asyncio.ensure_future(watch()), asyncio.ensure_future(work)
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if task.cancelled() or not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()


def _is_form(content_type: bytes, forms: bool) -> bool:
    if content_type == b"application/json":
        return False
    media = content_type.decode("latin-1").partition(";")[0].strip().lower()
    if media in ("", "application/json") or media.endswith("+json"):
        return False
    if forms and media == "multipart/form-data":
        return True
    raise UnsupportedMediaError(
        "unsupported_media_type",
        f"The body came as {quote(media)}. Send JSON with Content-Type: application/json"
        + (", or upload a table as multipart `file` (curl -F file=@rows.csv)." if forms else "."),
    )
