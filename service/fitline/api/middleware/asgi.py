"""What every request gets: an ID, access control, last-resort errors, telemetry and a log line.

It is plain ASGI, and all in one layer, because every small prediction pays for it. For the same
reason it calls the busiest route itself: FastAPI's routing costs as much as the prediction.
"""

import asyncio
import re
import secrets
import sys
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from time import perf_counter

import orjson
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fitline.api.middleware.access import AccessControl
from fitline.api.middleware.proxy import PROXY_HOST, route_path
from fitline.api.middleware.telemetry import Telemetry
from fitline.api.problems import ERROR_CODE, REQUEST_ID, as_fitline_error, problem_response
from fitline.settings import Settings

_CALLER_GONE = 499
_USABLE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "DELETE"))
_NO_SNIFF = (b"x-content-type-options", b"nosniff")
_FLUSH_SECONDS = 0.05


class RequestMiddleware:
    def __init__(
        self, app: ASGIApp, settings: Settings, telemetry: Telemetry, fast_route: APIRoute
    ) -> None:
        self._app = app
        self._fast_route = fast_route  # Its endpoint must take the request alone.
        self._access = AccessControl(settings)
        self._telemetry = telemetry
        self._log = AccessLog() if settings.log_level in ("debug", "info") else None
        self._id_prefix = secrets.token_hex(6).encode()
        self._id_counter = count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            if self._log:  # The lifespan has ended, and the loop will not run the log's timer.
                self._log.flush()
            return
        started, status = perf_counter(), _CALLER_GONE
        headers = dict(scope["headers"])
        request_id = self._request_id(headers.get(b"x-request-id"))
        scope[REQUEST_ID] = request_id.decode()

        async def send_tagged(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id), _NO_SNIFF]
            await send(message)

        try:
            path = route_path(scope) if scope["root_path"] else scope["path"]
            self._access.check(scope["method"], path, headers, scope.get(PROXY_HOST))
            route = self._fast_route
            if path == route.path and scope["method"] in (route.methods or ()):
                scope["route"] = route
                response = await route.endpoint(Request(scope, receive))
                await response(scope, receive, send_tagged)
            else:
                await self._app(scope, receive, send_tagged)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            refusal = as_fitline_error(error, "request", scope[REQUEST_ID])
            if status == _CALLER_GONE:
                await problem_response(scope, refusal)(scope, receive, send_tagged)
        self._record(scope, status, perf_counter() - started)

    def _request_id(self, given: bytes | None) -> bytes:
        if given and _USABLE_ID.fullmatch(given):
            return given
        return b"%s-%x" % (self._id_prefix, next(self._id_counter))

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's template, never its path: a model's ID gives access to the model.
        route = getattr(scope.get("route"), "path", "none")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._telemetry.observe(method, route, status, seconds)
        if self._log:
            self._log.write(
                {
                    "request_id": scope[REQUEST_ID],
                    "client": scope["client"] and scope["client"][0],
                    "method": method,
                    "route": route,
                    "status": status,
                    "code": scope.get(ERROR_CODE),
                    "ms": round(seconds * 1000, 2),
                }
            )


class AccessLog:
    """One line a request, in batches: `logging` would cost a fifth of a small prediction."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def write(self, fields: dict[str, object]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        line = {"time": datetime.now(UTC), "level": "info", "message": "request", **fields}
        self._lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        # A log that cannot be written, on a full disk say, must not stop the answers.
        with suppress(OSError):
            # A pipe keeps a write whole only up to 4 KiB, and other processes share this one.
            for start in range(0, len(lines), 8):
                sys.stderr.buffer.write(b"".join(lines[start : start + 8]))
                sys.stderr.buffer.flush()
