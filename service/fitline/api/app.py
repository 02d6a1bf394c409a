"""The app factory."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI

from fitline.api.middleware.asgi import RequestMiddleware
from fitline.api.middleware.proxy import install_proxy_support
from fitline.api.openapi import complete
from fitline.api.problems import install_handlers
from fitline.api.routes import (
    absorbed,
    columns,
    docs,
    effects,
    evaluation,
    fit,
    groups,
    health,
    jobs,
    models,
    predict,
    session,
    workbench,
)
from fitline.api.routes.common import refuse_unknown_query
from fitline.api.services import Services
from fitline.api.v2 import routes as v2
from fitline.logs import configure_logging
from fitline.settings import load_settings

# Tried in this order, so the busiest comes first.
_ROUTES = (
    *(predict, fit, evaluation, effects, groups, absorbed, columns, models, jobs, v2),
    *(health, session, docs, workbench),
)
# How long the event loop waits for a busy thread, several times in a request. Python's own is 5 ms.
_SWITCH_SECONDS = 0.0002
_YOUNG_COLLECTIONS_PER_FULL = 500  # Python's own is 10.
_TAGS = {
    "Fit": "Make a model from rows.",
    "Predict": "Use it on new rows.",
    "Judge": "How well it fits, and what is wrong with it.",
    "Explain": "How much each feature matters.",
    "Models": "List, name, move and delete models.",
    "Jobs": "Follow or cancel a fit that was sent with `Prefer: respond-async`.",
    "Open Inference Protocol": "The same models, for v2 clients such as `tritonclient`.",
    "Service": "Probes, telemetry, and a browser's sign-in.",
}
_DESCRIPTION = """Linear regression that says when a model should not be trusted.

Every example runs as it stands: open an operation and press **Execute**. They use the model
`example`, fitted on synthetic rents. To fit a file of your own, use [the workbench](./), or open
**POST /fit** and change the body's type to `multipart/form-data`."""


class _App(FastAPI):
    _document: dict[str, Any] | None = None

    def openapi(self) -> dict[str, Any]:
        if self._document is None:
            self._document = complete(super().openapi())
        return self._document


def create_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with services.running():
            # A full collection would otherwise stop every answer to go through the libraries.
            gc.collect()
            gc.freeze()
            # It would still go through every cached model, so it is made rare.
            gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_PER_FULL)
            yield

    app = _App(
        title="Fitline",
        version=health.VERSION,
        description=_DESCRIPTION,
        openapi_tags=[{"name": name, "description": text} for name, text in _TAGS.items()],
        openapi_url=None,
        dependencies=[Depends(refuse_unknown_query)],
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own would export exceptions' messages, which may quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.services = services
    app.add_middleware(
        RequestMiddleware,
        settings=services.settings,
        telemetry=services.telemetry,
        fast_route=predict.ROUTE,
    )
    install_handlers(app)
    for module in _ROUTES:
        app.include_router(module.router)
    install_proxy_support(app, services.settings)
    return app


def app_from_environment() -> FastAPI:
    """What each server process runs."""
    settings = load_settings()
    configure_logging(settings.log_level)
    sys.setswitchinterval(_SWITCH_SECONDS)
    return create_app(Services.from_settings(settings))
