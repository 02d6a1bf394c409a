"""The protocol's routes."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from fitline.api.openapi import json_body
from fitline.api.routes.common import example, is_quick
from fitline.api.routes.health import VERSION
from fitline.api.services import respond, services_of
from fitline.api.upload.reader import BodyReader
from fitline.api.v2.messages import (
    InferenceResponse,
    Live,
    ModelMetadata,
    ModelReady,
    Ready,
    ServerMetadata,
    TensorMetadata,
)
from fitline.contract.models import EXAMPLE_ID
from fitline.registry.registry import Registry
from fitline.requests.inference import HEADER_LENGTH, OUTPUTS, InferenceRequest, ParsedInference
from fitline.requests.schemas import MODEL_ID_HELP
from fitline.requests.tasks import infer_body

router = APIRouter(tags=["Open Inference Protocol"])

_PAGE = 1000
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
    registry = services_of(request).registry
    model = await registry.get(name)
    text = {name for name in model.features if model.design.input[name].kind in ("text", "date")}
    return ModelMetadata(
        name=model.name or model.model_id,
        versions=await _versions(registry, model.name) if model.name else [],
        platform="fitline",
        inputs=[
            TensorMetadata(name=name, datatype="BYTES" if name in text else "FP64", shape=[-1])
            for name in model.features
        ],
        outputs=[TensorMetadata(name=name, datatype="FP64", shape=[-1]) for name in OUTPUTS],
    )


async def _versions(registry: Registry, name: str) -> list[str]:
    pages = [await registry.page(_PAGE, None, name)]
    while cursor := pages[-1].next_cursor:
        pages.append(await registry.page(_PAGE, cursor, name))
    versions = (model.version for page in pages for model in page.models)
    return [str(version) for version in sorted(filter(None, versions))]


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
    reader = BodyReader(request, services.settings, any_type=True)
    length = request.headers.get(HEADER_LENGTH)
    if (content := await reader.small()) is None:
        task = partial(infer_body, entry.model, length)
        return await services.compute_on_body(reader, task, predicts=True)
    parsed = ParsedInference.parse(entry.model, content, length)
    if is_quick(entry, parsed.n_rows, parsed.options):
        return respond(parsed.run())
    return await services.compute(parsed.run, request, predicts=True)


@router.post(f"{_VERSION}/infer", summary="Infer with a version", **_INFER)
async def v2_version_infer(request: Request, name: _Name, version: _Version) -> Response:
    return await v2_infer(request, f"{name}@{version}")
