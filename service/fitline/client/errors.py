"""The server's refusals as exceptions, and its warnings as Python warnings."""

import inspect
import warnings
from collections.abc import Iterable
from contextlib import suppress

import httpx
from pydantic import ValidationError

from fitline import errors
from fitline.contract.base import Notice, Problem
from fitline.errors import FitlineError
from fitline.formatting.text import visible


class NetworkError(FitlineError):
    """No whole answer came: the server is unreachable, too slow, or the connection broke."""

    title = "No answer"


class ServerError(FitlineError):
    """The server failed, or what answered is not a Fitline server."""


class FitlineWarning(UserWarning):
    """A warning in the server's answer. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return visible(f"{self.code}: {self.message}")


_BY_STATUS = {
    kind.status: kind
    for kind in (
        errors.UnreadableError,
        errors.UnauthorizedError,
        errors.ForbiddenError,
        errors.NotFoundError,
        errors.StalledError,
        errors.ConflictError,
        errors.TooLargeError,
        errors.UnsupportedMediaError,
        errors.InvalidError,
        errors.UnavailableError,
    )
}


def as_error(problem: Problem) -> FitlineError:
    kind = _BY_STATUS.get(problem.status, ServerError)
    return kind(problem.code, problem.detail, problem.model_dump(exclude={"code", "detail"}))


def refusal(response: httpx.Response, address: str) -> FitlineError:
    with suppress(ValidationError):
        return as_error(Problem.model_validate_json(response.content))
    # A proxy or another program answered, so a 404 does not mean that a model is missing.
    status = response.status_code
    moved = f" to {visible(response.headers['Location'])}" if response.has_redirect_location else ""
    detail = (
        f"{address} answered {status} {httpx.codes.get_reason_phrase(status)}{moved}, and not as "
        "Fitline does. Check the URL, and any proxy in front of the server."
    )
    kind = errors.UnavailableError if status in (429, 502, 503, 504) else ServerError
    return kind("unexpected_answer", detail, {"status": status})


def warn(notices: Iterable[Notice]) -> None:
    """Attributed to the caller's line, since Python shows a warning only once for each line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("fitline.", "functools")):
        level, frame = level + 1, frame.f_back
    for notice in notices:
        warnings.warn(FitlineWarning(notice.code, notice.message), stacklevel=level)
