"""How a table's columns are read, and which a model needs."""

from fastapi import APIRouter, Request, Response

from fitline.api.openapi import rows_body
from fitline.api.routes.common import ModelInPath, rows_reader
from fitline.api.services import services_of
from fitline.contract.columns import Columns, Features
from fitline.requests.columns import ColumnsRequest, columns_body, model_features

router = APIRouter()

_SALES = {
    "sold": ["2025-03-14", "2025-04-02", "2025-04-19"],
    "engine": ["800 CC", "1200 CC", "-"],
    "dealer": ["north", "south", "north"],
    "price": ["$9,500.00", "$12,000.00", "$15,250.00"],
}


@router.post(
    "/columns",
    tags=["Fit"],
    summary="See how a table is read",
    response_model=Columns,
    openapi_extra=rows_body(ColumnsRequest, {"Dates, units and a gap": {"data": _SALES}}),
)
async def read_columns(request: Request) -> Response:
    """Each column's type, gaps and first values, as a fit would read them. Nothing is stored."""
    return await services_of(request).compute_on_body(rows_reader(request), columns_body)


@router.get(
    "/models/{model_id}/features",
    tags=["Predict"],
    summary="What a new row needs",
    response_model=Features,
)
async def get_features(request: Request, model_id: ModelInPath) -> Response:
    """Each feature's type, its range or levels, and a typical value: enough to build a form."""
    return await services_of(request).compute_on_model(model_id, model_features, request)
