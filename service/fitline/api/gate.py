"""The one middleware: request ID, guard, last-resort errors, telemetry and access log.

It is plain ASGI, and all in one layer, because every small prediction pays for it.
"""

import asyncio
import logging
import re
import secrets
from itertools import count
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fitline.api.access_log import AccessLog
from fitline.api.guard import Guard
from fitline.api.problems import ERROR_CODE, REQUEST_ID, problem_response
from fitline.api.telemetry import Telemetry
from fitline.errors import FitlineError, UnavailableError
from fitline.logs import describe_fault
from fitline.settings import Settings
from fitline.workers.protocol import WorkerFaultError

logger = logging.getLogger(__name__)

_CALLER_GONE = 499
_USABLE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "DELETE"))
_NO_SNIFF = (b"x-content-type-options", b"nosniff")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, telemetry: Telemetry) -> None:
        self._app = app
        self._guard = Guard(settings)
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
            self._guard.check(scope["method"], scope["path"], headers)
            await self._app(scope, receive, send_tagged)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            refusal = _as_refusal(error, scope[REQUEST_ID])
            if status == _CALLER_GONE:
                await problem_response(scope, refusal)(scope, receive, send_tagged)
        self._record(scope, status, perf_counter() - started)

    def _request_id(self, given: bytes | None) -> bytes:
        if given and _USABLE_ID.fullmatch(given):
            return given
        return b"%s-%x" % (self._id_prefix, next(self._id_counter))

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's template, never its path: a model's ID is as good as a key to it.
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


def _as_refusal(error: BaseException, request_id: str) -> FitlineError:
    if isinstance(error, FitlineError):
        return error
    if isinstance(error, asyncio.CancelledError):
        return UnavailableError(
            "shutting_down", "The service stopped before this request was done. Send it again."
        )
    fault = error.args[0] if isinstance(error, WorkerFaultError) else describe_fault(error)
    logger.error("A request failed.", extra={"fields": {"request_id": request_id, **fault}})
    return FitlineError(
        "internal_error", "This is a bug in Fitline. Its log has the trace, under `request_id`."
    )
