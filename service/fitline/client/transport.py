"""Sends requests, and retries those that are safe to repeat."""

import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from fitline.client.errors import NetworkError, ServerError, refusal
from fitline.contract.base import Answer
from fitline.errors import InvalidError
from fitline.wording import quote

A = TypeVar("A", bound=Answer)

CONNECT_SECONDS = 10
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30
_TRANSIENT_STATUSES = frozenset((408, 429, 502, 503, 504))
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)
# A timeout is not among these: a second try would only set the same long work going again.
_BROKEN = (httpx.NetworkError, httpx.RemoteProtocolError)


class Transport:
    def __init__(self, url: str, api_key: str | None, timeout: float | None, retries: int) -> None:
        base = _base_url(url)
        self.address = str(base.copy_with(userinfo=b"")).rstrip("/")
        self._retries = retries
        self.timeout = timeout
        self._http = httpx.Client(
            base_url=base,
            headers=_authorization(api_key),
            timeout=httpx.Timeout(
                timeout, connect=min(timeout or CONNECT_SECONDS, CONNECT_SECONDS)
            ),
        )

    def close(self) -> None:
        self._http.close()

    def ask(self, kind: type[A], method: str, path: str, **request: Any) -> A:
        return self.read(kind, self.send(method, path, **request))

    def read(self, kind: type[A], response: httpx.Response) -> A:
        """Fields that `kind` does not know, such as a newer server's, are kept untyped."""
        try:
            return kind.model_validate_json(response.content, extra="allow")
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            place = f" at {quote('.'.join(map(str, fault['loc'])))}" if fault["loc"] else ""
            raise ServerError(
                "unexpected_answer",
                f"The answer from {self.address} cannot be read{place}: {fault['msg']}. Check "
                "the URL, or install the server's version of Fitline.",
            ) from None

    def send(
        self, method: str, path: str, *, repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        """A request that is not `repeatable` is tried again only if none of it was sent."""
        attempt = 0
        while True:
            may_retry = attempt < self._retries
            pause = min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE) * random.uniform(0.5, 1)
            try:
                response = self._http.request(method, path, **request)
            except httpx.RequestError as error:
                retried = (*_NOT_SENT, *_BROKEN) if repeatable else _NOT_SENT
                if not (may_retry and isinstance(error, retried)):
                    raise self._failure(error) from error
            else:
                if response.is_success:
                    return response
                pause = max(pause, _retry_after(response))
                transient = response.status_code in _TRANSIENT_STATUSES and pause <= LONGEST_PAUSE
                if not (may_retry and repeatable and transient):
                    raise refusal(response, self.address)
            time.sleep(pause)
            attempt += 1

    def _failure(self, error: httpx.RequestError) -> NetworkError:
        reason = re.sub(r"^\[Errno -?\d+\] ", "", str(error)).rstrip(".") or type(error).__name__
        if isinstance(error, _NOT_SENT):
            detail = f"Cannot reach {self.address} ({reason}). Check the URL, and that it is up."
            return NetworkError("unreachable", detail)
        unsure = "The request may or may not have taken effect."
        if isinstance(error, httpx.TimeoutException):
            detail = f"{self.address} was silent for {self.timeout:g} seconds. {unsure}"
            return NetworkError("timed_out", detail)
        detail = f"The connection to {self.address} broke ({reason}). {unsure}"
        return NetworkError("connection_lost", detail)


def _base_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        base = httpx.URL(url)
        is_address = base.scheme in ("http", "https") and base.host and (base.port or 0) < 2**16
        if is_address and not base.query:
            return base
    # The URL is not repeated, since it may hold a password.
    raise InvalidError(
        "invalid_url", "The URL is not a server's address. Write it as http://localhost:8000."
    )


def _authorization(api_key: str | None) -> dict[str, str]:
    key = (api_key or "").strip()
    # httpx would refuse these too, but with the key in its message.
    if not (key.isascii() and key.isprintable()):
        raise InvalidError("invalid_key", "The API key may hold only printable ASCII characters.")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
