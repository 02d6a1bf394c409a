"""Who may call what. Decided from the headers alone, before any of the body is read."""

import hashlib
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from fitline.api.middleware.sessions import is_signed_in
from fitline.api.problems import is_v2
from fitline.errors import ForbiddenError, UnauthorizedError
from fitline.settings import Settings, is_loopback
from fitline.wording import quote

# These say nothing about any model, and probes and browsers cannot send a key.
_OPEN_PATHS = frozenset(
    ("/", "/docs", "/openapi.json", "/health", "/ready", "/v2/health/live", "/v2/health/ready")
)


def is_open(path: str) -> bool:
    return path in _OPEN_PATHS or path.startswith(("/docs/", "/workbench/"))


class AccessControl:
    def __init__(self, settings: Settings) -> None:
        # Looked up by digest, so that timing says nothing about a key. True marks a full key.
        self._keys = {_digest(key.encode()): False for key in settings.predict_keys}
        self._keys |= {_digest(key.encode()): True for key in settings.api_keys}
        self._full_keys = [key.encode() for key in settings.api_keys]
        self._names = {_hostname(host) or host for host in settings.allowed_hosts}
        self._origins = {origin.encode() for origin in settings.cors_origins}
        self._on_loopback = is_loopback(settings.host)
        self._names.add(settings.host.lower())
        self._is_our_host = lru_cache(maxsize=64)(self._is_allowed_host)

    def check(
        self,
        method: str,
        path: str,
        headers: Mapping[bytes, bytes],
        proxy_host: bytes | None = None,
    ) -> None:
        if self._keys:
            self._check_key(method, path, headers)
        else:
            if proxy_host:  # A page can forge `X-Forwarded-Host`, and a proxy may pass that on.
                self._check_browser(method, {b"host": proxy_host})
            self._check_browser(method, headers)

    def _check_key(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        if is_open(path):
            return
        authorization = headers.get(b"authorization", b"")
        scheme, _, key = authorization.partition(b" ")
        is_full = self._keys.get(_digest(key.strip())) if scheme.lower() == b"bearer" else None
        if is_full is None:
            if is_signed_in(self._full_keys, method, path, headers):
                return
            raise UnauthorizedError(
                "invalid_key" if authorization else "missing_key",
                "Send one of this service's keys as `Authorization: Bearer <key>`. In /docs, "
                "use the Authorize button.",
            )
        if not (is_full or path == "/predict" or is_v2(path)):
            raise ForbiddenError(
                "predict_only_key", "This key may only call /predict and /v2. Use a full key."
            )

    def _check_browser(self, method: str, headers: Mapping[bytes, bytes]) -> None:
        """Without keys, refuses what any web page that the user opens could send here."""
        host = headers.get(b"host", b"localhost")
        if not self._is_our_host(host):
            raise ForbiddenError(
                "foreign_host",
                f"Without keys, this service does not answer to {quote(host.decode('latin-1'))}. "
                "Add the name to FITLINE_ALLOWED_HOSTS, or set FITLINE_API_KEYS.",
            )
        origin = headers.get(b"origin")
        if origin is not None:
            is_own = origin.partition(b"://")[2].lower() == host.lower()
            is_foreign = not is_own and origin not in self._origins
        else:
            site = headers.get(b"sec-fetch-site")
            is_foreign = site in (b"cross-site", b"same-site") and method not in ("GET", "HEAD")
        if is_foreign:
            raise ForbiddenError(
                "foreign_origin",
                "Without keys, this service takes no requests from another site's pages. Call it "
                "from a program or from /docs, or add the site to FITLINE_CORS_ORIGINS.",
            )

    def _is_allowed_host(self, host: bytes) -> bool:
        name = _hostname(host.decode("latin-1"))
        if is_loopback(name) or name in self._names:
            return True
        # DNS rebinding needs a name, so a bare address is safe.
        return not self._on_loopback and _is_address(name)


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
