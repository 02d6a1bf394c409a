"""Swagger UI, served from an installed package so that it needs no internet."""

import asyncio
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse

router = APIRouter(include_in_schema=False)

_ASSETS = ("swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png")


@router.get("/openapi.json")
async def openapi_document(request: Request) -> Response:
    root = request.scope["root_path"]
    servers = {"servers": [{"url": root}]} if root else {}
    # The first one takes long enough to hold up other answers.
    return await asyncio.to_thread(lambda: JSONResponse(request.app.openapi() | servers))


@router.get("/docs")
async def swagger_ui() -> Response:
    # Relative addresses also work behind a proxy that adds a prefix.
    script, styles, icon = (f"docs/{asset}" for asset in _ASSETS)
    page = get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Fitline",
        swagger_js_url=script,
        swagger_css_url=styles,
        swagger_favicon_url=icon,
        swagger_ui_parameters={
            "tryItOutEnabled": True,
            "validatorUrl": None,
            "showExtensions": False,
            "showCommonExtensions": False,
            "defaultModelsExpandDepth": 0,
        },
    )
    # Another site could otherwise frame the page and steer clicks on it.
    page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    return page


@router.get("/docs/{asset}")
async def swagger_asset(asset: str) -> Response:
    if asset not in _ASSETS:
        raise HTTPException(404)
    return FileResponse(str(files("fastapi_swagger.resources") / asset))
