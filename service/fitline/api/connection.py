"""Deadlines for a caller that is silent or too slow, which uvicorn has only between requests."""

import asyncio
import socket
import struct
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from fitline.settings import Settings

# Left alone, the kernel takes megabytes of an answer, and a slow reader's progress does not show.
_UNSENT_IN_KERNEL = 2**14
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Allowance:
    """The seconds that a caller may still keep the service waiting.

    Bytes earn them back at the least rate, but never past the longest stall, so that a quick start
    does not pay for an endless trickle.
    """

    def __init__(self, settings: Settings) -> None:
        self._most = settings.max_stall_seconds
        self._rate = settings.min_bytes_per_second
        self.seconds = self._most

    def spend(self, seconds: float, moved: int = 0) -> None:
        self.seconds = min(self.seconds - seconds + moved / self._rate, self._most)

    def renew(self) -> None:
        self.seconds = self._most


class Connection(HttpToolsProtocol):
    """Is looked at by a timer, about once a second, so that a request pays nothing for it."""

    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._interval = min(1, settings.max_stall_seconds / 4)
        self._for_headers = Allowance(settings)
        self._for_reading = Allowance(settings)
        self._last_request: object = None
        self._running: RequestResponseCycle | None = None
        self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_option(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL)
        self._timer = self.loop.call_later(self._interval, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        # Of several requests sent in a row, uvicorn tells only the last.
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def resume_writing(self) -> None:
        self._for_reading.renew()
        super().resume_writing()

    def _check(self) -> None:
        self._timer = self.loop.call_later(self._interval, self._check)
        request = self.cycle
        if request and request.more_body:
            # A body's first chunk is awaited with no timer. An empty one has its reader set one.
            request.message_event.set()
        self._check_reading()
        self._check_headers()

    def _check_reading(self) -> None:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if before and self._unsent:
            self._for_reading.spend(self._interval, max(before - self._unsent, 0))
        else:
            self._for_reading.renew()
        if self._for_reading.seconds <= 0:
            # A plain close would wait for the answer to be read.
            self._set_option(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            self.transport.abort()

    def _check_headers(self) -> None:
        """The same deadline ends the rest of a body that has been refused."""
        request = self.cycle
        at_work = request is not None and not request.response_complete
        if at_work or self.timeout_keep_alive_task or request is not self._last_request:
            self._last_request = request
            self._for_headers.renew()
            return
        self._for_headers.spend(self._interval)
        if self._for_headers.seconds <= 0:
            self.transport.close()

    def _set_option(self, level: int, option: int, value: int | bytes) -> None:
        with suppress(OSError):  # The caller may have gone already.
            self.transport.get_extra_info("socket").setsockopt(level, option, value)
