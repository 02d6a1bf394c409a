"""Probes and telemetry."""

from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fitline.api.services import services_of
from fitline.contract.base import Health

router = APIRouter(tags=["Service"])

VERSION = version("fitline")
_OK = Health(status="ok", version=VERSION)


@router.get("/health", summary="Is it alive?")
async def health() -> Health:
    """Answers whenever the process can, even with its store lost."""
    return _OK


@router.get("/ready", summary="Can it do everything?")
async def ready(request: Request) -> Health:
    """503 while the store is out of reach."""
    services_of(request).registry.check_available()
    return _OK


@router.get("/prometheus", summary="The service's telemetry", response_class=PlainTextResponse)
async def prometheus(request: Request) -> Response:
    """Requests, queues, cache and store, in Prometheus's text format."""
    return Response(services_of(request).telemetry.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
