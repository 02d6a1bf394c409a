"""The workbench's files."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from fitline.api.pages import PAGE_HEADERS

router = APIRouter(include_in_schema=False)

_FOLDER = files("fitline.api") / "workbench"
# Not the system's table, in which a script may be plain text.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ASSETS = {
    file.name: file
    for file in (*_FOLDER.iterdir(), files("fitline.report") / "templates" / "report.css")
    if PurePath(file.name).suffix in _MEDIA_TYPES
}


@router.get("/")
async def workbench(request: Request) -> Response:
    if not request.scope["raw_path"].endswith(b"/"):  # The page's addresses are relative.
        return RedirectResponse(f"{request.scope['root_path']}/")
    return Response((_FOLDER / "index.html").read_bytes(), 200, PAGE_HEADERS, "text/html")


@router.get("/workbench/{asset}")
async def workbench_asset(asset: str) -> Response:
    if asset not in _ASSETS:
        raise HTTPException(404)
    media_type = _MEDIA_TYPES[PurePath(asset).suffix]
    return Response(_ASSETS[asset].read_bytes(), 200, PAGE_HEADERS, media_type)
