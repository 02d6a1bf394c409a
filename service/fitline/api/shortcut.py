"""Takes the busiest route past FastAPI's routing, which costs as much as a small prediction."""

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send


class Shortcut:
    """For a route whose endpoint takes the request alone. `Gate` turns its errors into answers."""

    def __init__(self, app: ASGIApp, route: APIRoute) -> None:
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._route
        if scope.get("path") == route.path and scope["method"] in (route.methods or ()):
            scope["route"] = route
            response = await route.endpoint(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)
