"""Every error as an answer: problem+json, the shape of /v2, or a page in place of a report."""

import asyncio
import logging
from http import HTTPStatus
from typing import Literal

import orjson
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Scope

from fitline.api.middleware.proxy import route_path
from fitline.api.middleware.sessions import is_document
from fitline.api.pages import problem_page
from fitline.contract.base import PROBLEM_JSON
from fitline.errors import FitlineError, NotFoundError, UnavailableError
from fitline.logs import describe_fault
from fitline.requests.validation import invalid_request
from fitline.wording import listing, quote
from fitline.workers.protocol import WorkerFaultError

logger = logging.getLogger(__name__)

# Keys of the ASGI scope, which the log reads.
REQUEST_ID = "fitline.request_id"
ERROR_CODE = "fitline.error_code"

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "2"},
}


class MethodNotAllowedError(FitlineError):
    status = 405
    title = HTTPStatus.METHOD_NOT_ALLOWED.phrase


def is_v2(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def as_fitline_error(
    error: BaseException, work: Literal["request", "job"], request_id: str
) -> FitlineError:
    """What to tell the caller about an exception. An unexpected one is logged as a bug."""
    if isinstance(error, FitlineError):
        return error
    if isinstance(error, asyncio.CancelledError):
        return UnavailableError(
            "shutting_down", f"The service stopped before this {work} was done. Send it again."
        )
    fault = error.args[0] if isinstance(error, WorkerFaultError) else describe_fault(error)
    logger.error("A %s failed.", work, extra={"fields": {"request_id": request_id, **fault}})
    return FitlineError(
        "internal_error", "This is a bug in Fitline. Its log has the trace, under `request_id`."
    )


def problem_response(scope: Scope, error: FitlineError) -> Response:
    scope[ERROR_CODE] = error.code
    headers, path = _HEADERS.get(error.status), route_path(scope)
    if is_v2(path):
        content = orjson.dumps({"error": error.detail})
        return Response(content, error.status, headers, "application/json")
    if is_document(path) and b"text/html" in dict(scope["headers"]).get(b"accept", b""):
        page = problem_page(path, scope["query_string"], error)
        page.headers.update(headers or {})
        return page
    problem = {
        "status": error.status,
        "title": error.title,
        "code": error.code,
        "detail": error.detail,
        "request_id": scope[REQUEST_ID],
    }
    extra = {name: value for name, value in error.extra.items() if name not in problem}
    content = orjson.dumps(problem | extra, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, error.status, headers, PROBLEM_JSON)


def install_handlers(app: FastAPI) -> None:
    @app.exception_handler(FitlineError)
    async def _refused(request: Request, error: FitlineError) -> Response:
        return problem_response(request.scope, error)

    @app.exception_handler(RequestValidationError)
    async def _bad_parameter(request: Request, error: RequestValidationError) -> Response:
        # The first step of each place only says "query" or "path".
        faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        return problem_response(request.scope, invalid_request(faults))

    @app.exception_handler(HTTPException)
    async def _no_route(request: Request, error: HTTPException) -> Response:
        path = route_path(request.scope)
        if error.status_code != MethodNotAllowedError.status:
            detail = f"There is no route {quote(path)}. /docs lists them."
            return problem_response(request.scope, NotFoundError("route_not_found", detail))
        allowed = _methods(app, path)
        detail = f"{quote(path)} takes {listing(allowed)}, not {request.method}."
        refusal = MethodNotAllowedError("method_not_allowed", detail)
        response = problem_response(request.scope, refusal)
        response.headers["Allow"] = ", ".join(allowed)
        return response


def _methods(app: FastAPI, path: str) -> list[str]:
    """The router knows only the first route that matched, but a path may have several."""
    found = {
        method.upper()
        for template, operations in app.openapi()["paths"].items()
        if compile_path(template)[0].match(path)
        for method in operations
    }
    return sorted(found) or ["GET"]
