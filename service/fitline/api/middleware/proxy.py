"""What the service learns from a proxy in front of it, and what it lets other sites' pages do."""

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from fitline.settings import Settings

# In the ASGI scope: the `Host` that the proxy sent, where the caller's has taken its place.
PROXY_HOST = "fitline.proxy_host"


def install_proxy_support(app: FastAPI, settings: Settings) -> None:
    """Each layer costs every request a little, so none is added unless it is set."""
    if settings.root_path:
        taken = {path.split("/")[1] for path in app.openapi()["paths"]} | {"docs"}
        ambiguous = settings.root_path.split("/")[1] in taken
        app.add_middleware(RootPath, root=settings.root_path, may_be_sent=not ambiguous)
    if settings.trusted_proxies:
        app.add_middleware(Forwarded, proxies=settings.trusted_proxies)
    if settings.cors_origins:
        # Outermost, so that a preflight needs no key and a page can read a refusal.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
            allow_private_network=True,
        )


def route_path(scope: Scope) -> str:
    """The request's path without the proxy's prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"])


class RootPath:
    """Gives every path the prefix, as ASGI has it, whether or not the proxy took that off."""

    def __init__(self, app: ASGIApp, root: str, may_be_sent: bool) -> None:
        self._app = app
        self._root = root
        self._may_be_sent = may_be_sent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            root, path = self._root, scope["path"]
            if self._may_be_sent and f"{path}/".startswith(f"{root}/"):
                path = path.removeprefix(root) or "/"
            scope["root_path"], scope["path"] = root, root + path
        await self._app(scope, receive, send)


class Forwarded:
    """Takes the caller's address, scheme and host from a trusted proxy's `X-Forwarded-` headers."""

    def __init__(self, app: ASGIApp, proxies: list[str]) -> None:
        # uvicorn's does the address and the scheme.
        self._app = ProxyHeadersMiddleware(app, proxies)  # type: ignore[arg-type]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("client") and scope["client"][0] in self._app.trusted_hosts:
            headers = dict(scope["headers"])
            if host := headers.get(b"x-forwarded-host", b"").partition(b",")[0].strip():
                scope[PROXY_HOST] = headers.get(b"host")
                others = [header for header in scope["headers"] if header[0] != b"host"]
                scope["headers"] = [(b"host", host), *others]
        await self._app(scope, receive, send)  # type: ignore[arg-type]
