"""Sign-ins of browsers. They are signed with the key and stored nowhere, so every replica knows
them, and they end when the key is withdrawn.

A browser sends a host's cookies to all its ports, and with requests that its sibling subdomains
make. So the cookie alone opens only reports and plots. All else also needs the token, which the
page keeps where no other origin can read it.
"""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

COOKIE = "fitline_session"
SESSION_SECONDS = 12 * 3600

_IN_COOKIES = re.compile(
    rb"(?:^|; *)%s\w*=([0-9]{1,12})\.([0-9a-f]{32})\.([0-9a-f]{64})" % COOKIE.encode()
)
_MOST_COOKIES = 20
_DOCUMENT = re.compile(r"/models/[^/]+/(report|plots/[^/]+)")


class SignIn(NamedTuple):
    cookie: str
    token: str
    expires: int


def is_document(path: str) -> bool:
    """Whether people open it in a browser."""
    return _DOCUMENT.fullmatch(path) is not None


def sign_in(key: bytes) -> SignIn:
    expires, nonce = int(time.time()) + SESSION_SECONDS, secrets.token_hex(16).encode()
    cookie, token = (_signed(key, use, b"%d" % expires, nonce) for use in (b"cookie", b"token"))
    return SignIn(f"{expires}.{nonce.decode()}.{cookie.decode()}", token.decode(), expires)


def is_signed_in(
    keys: Iterable[bytes], method: str, path: str, headers: Mapping[bytes, bytes]
) -> bool:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if headers.get(b"sec-fetch-site") not in (b"same-origin", b"none", None):
        return False
    if scheme.lower() != b"session" and (scheme or not _opens_document(method, path, headers)):
        return False
    cookies = _IN_COOKIES.findall(headers.get(b"cookie", b""))[:_MOST_COOKIES]
    return any(
        int(expires) > time.time()
        and hmac.compare_digest(signature, _signed(key, b"cookie", expires, nonce))
        and (not scheme or hmac.compare_digest(token, _signed(key, b"token", expires, nonce)))
        for key in keys
        for expires, nonce, signature in cookies
    )


def _opens_document(method: str, path: str, headers: Mapping[bytes, bytes]) -> bool:
    """Over plain HTTP a browser does not say which site asks. But there an image asks for no HTML,
    a script that could read the answer names its origin, and no document lets itself be framed."""
    if method != "GET" or not is_document(path) or b"origin" in headers:
        return False
    return b"sec-fetch-site" in headers or b"text/html" in headers.get(b"accept", b"")


def _signed(key: bytes, *parts: bytes) -> bytes:
    return hmac.new(key, b" ".join([b"fitline", *parts]), hashlib.sha256).hexdigest().encode()
