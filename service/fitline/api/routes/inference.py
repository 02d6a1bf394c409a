"""The Open Inference Protocol, version 2, over REST."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from fitline.api.intake import Intake
from fitline.api.openapi import json_body
from fitline.api.routes.health import VERSION
from fitline.api.routing import example, is_quick
from fitline.api.schemas import MODEL_ID_HELP
from fitline.api.services import respond, services_of
from fitline.api.v2.infer import HEADER_LENGTH, Inference, infer_body, model_metadata
from fitline.api.v2.messages import (
    InferenceRequest,
    InferenceResponse,
    Live,
    ModelMetadata,
    ModelReady,
    Ready,
    ServerMetadata,
)
from fitline.contract.models import EXAMPLE_ID

router = APIRouter(tags=["Open Inference Protocol"])

_MODEL = "/v2/models/{name}"
_VERSION = "/v2/models/{name}/versions/{version}"
_Name = Annotated[str, Path(description=MODEL_ID_HELP, openapi_examples=example(EXAMPLE_ID))]
_Version = Annotated[str, Path(description="A version or an alias.", openapi_examples=example("1"))]

_EXAMPLES = {
    "One tensor of rows": {
        "inputs": [{"name": "X", "datatype": "FP64", "shape": [2, 2], "data": [55, 10, 90, 35]}]
    },
    "A tensor for each feature": {
        "inputs": [
            {"name": "area", "datatype": "FP64", "shape": [2], "data": [55, 90]},
            {"name": "age", "datatype": "INT64", "shape": [2], "data": [10, 35]},
        ],
        "parameters": {"interval": "prediction"},
    },
}
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": json_body(InferenceRequest, _EXAMPLES),
}


@router.get("/v2", summary="Server metadata")
async def v2_server() -> ServerMetadata:
    return ServerMetadata(name="fitline", version=VERSION, extensions=["binary_tensor_data"])


@router.get("/v2/health/live", summary="Server live")
async def v2_live() -> Live:
    return Live(live=True)


@router.get("/v2/health/ready", summary="Server ready")
async def v2_ready(request: Request) -> Ready:
    services_of(request).registry.check_available()
    return Ready(ready=True)


@router.get(_MODEL, summary="Model metadata")
async def v2_model(request: Request, name: _Name) -> ModelMetadata:
    return model_metadata(await services_of(request).registry.get(name))


@router.get(_VERSION, summary="A version's metadata")
async def v2_version(request: Request, name: _Name, version: _Version) -> ModelMetadata:
    return await v2_model(request, f"{name}@{version}")


@router.get(f"{_MODEL}/ready", summary="Model ready")
async def v2_model_ready(request: Request, name: _Name) -> ModelReady:
    model = await services_of(request).registry.get(name)
    return ModelReady(name=model.name or model.model_id, ready=True)


@router.get(f"{_VERSION}/ready", summary="Version ready")
async def v2_version_ready(request: Request, name: _Name, version: _Version) -> ModelReady:
    return await v2_model_ready(request, f"{name}@{version}")


@router.post(f"{_MODEL}/infer", summary="Infer", **_INFER)
async def v2_infer(request: Request, name: _Name) -> Response:
    """Takes one [rows, features] tensor of any name, or one for each feature; JSON or binary."""
    services = services_of(request)
    entry = await services.registry.find(name)
    intake = Intake(request, services.settings, any_type=True)
    header_length = request.headers.get(HEADER_LENGTH)
    if (content := await intake.small()) is not None:
        inference = Inference.decode(entry.model, content, header_length)
        if is_quick(entry, inference.rows, inference.options):
            return respond(inference.run())
    return await services.compute_on_body(intake, partial(infer_body, entry.model, header_length))


@router.post(f"{_VERSION}/infer", summary="Infer with a version", **_INFER)
async def v2_version_infer(request: Request, name: _Name, version: _Version) -> Response:
    return await v2_infer(request, f"{name}@{version}")
