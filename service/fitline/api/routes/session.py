"""Signing a browser in and out."""

import re
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from fitline.api.middleware.sessions import COOKIE, SESSION_SECONDS, sign_in
from fitline.api.services import respond, services_of
from fitline.contract.session import Session
from fitline.errors import UnauthorizedError
from fitline.requests.replies import as_json

router = APIRouter(tags=["Service"])


@router.post("/session", summary="Sign a browser in", response_model=Session)
async def open_session(request: Request) -> Response:
    """For the workbench. Sets a cookie that opens reports and plots for 12 hours. With the
    answer's `token`, it stands for the key on every route."""
    if not services_of(request).settings.has_keys:
        return respond(as_json(Session(token=None, expires_at=None)))
    # The same header that access control accepted, should there be several.
    scheme, _, key = dict(request.scope["headers"])[b"authorization"].partition(b" ")
    if scheme.lower() != b"bearer":
        raise UnauthorizedError("missing_key", "A sign-in cannot renew itself. Send the key.")
    signed = sign_in(key.strip())
    session = Session(token=signed.token, expires_at=datetime.fromtimestamp(signed.expires, UTC))
    return _with_cookie(request, respond(as_json(session)), signed.cookie, SESSION_SECONDS)


@router.delete("/session", summary="Sign a browser out", status_code=204)
async def close_session(request: Request) -> Response:
    """Removes the cookie, without which the token is of no use."""
    return _with_cookie(request, Response(status_code=204), "", 0)


def _with_cookie(request: Request, response: Response, value: str, seconds: int) -> Response:
    # The origin is the address that the browser sees, whatever a proxy passes on.
    origin = request.headers.get("origin", "")
    port = re.search(r":([0-9]{1,5})$", origin)
    response.set_cookie(
        f"{COOKIE}_{port[1]}" if port else COOKIE,  # Services on one host share their cookies.
        value,
        max_age=seconds,
        path=None,  # A browser then takes this route's folder, which is the prefix.
        secure=origin.startswith("https:") or request.scope["scheme"] == "https",
        httponly=True,
        samesite="strict",
    )
    response.headers["Cache-Control"] = "no-store"
    return response
