"""What the routers share."""

from typing import Annotated

from fastapi import Path, Query
from fastapi.openapi.models import Example
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request

from fitline.api.intake import Intake, refuse_query
from fitline.api.schemas import MODEL_ID_HELP
from fitline.api.services import Services, services_of
from fitline.api.validation import M, parse_object, validate
from fitline.contract.models import EXAMPLE_ID
from fitline.contract.options import PredictOptions
from fitline.operations.rows import Rows
from fitline.registry.cache import Entry
from fitline.tables.arrays import Arrays

_QUICK_CELLS = 50_000
_QUICK_EXPLAINED_CELLS = 5_000
_QUICK_PRODUCTS = 5_000_000


def example(value: object) -> dict[str, Example]:
    """Swagger UI fills a parameter in from this."""
    return {"example": Example(value=value)}


ModelInPath = Annotated[str, Path(description=MODEL_ID_HELP, openapi_examples=example(EXAMPLE_ID))]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Page(Parameters):
    limit: int = Field(100, ge=1, le=1000, description="The most entries on a page.")
    cursor: int | None = Field(
        None, ge=1, le=2**53, description="The previous page's `next_cursor`."
    )


class _ModelParameter(Parameters):
    model_id: str = Field(description=MODEL_ID_HELP, json_schema_extra={"example": EXAMPLE_ID})


ModelInQuery = Annotated[_ModelParameter, Query()]


def take_rows(request: Request) -> tuple[Services, Intake]:
    """The first step of every route that takes rows."""
    refuse_query(request)
    services = services_of(request)
    return services, Intake(request, services.settings, forms=True)


async def read_options(request: Request, schema: type[M]) -> M:
    """The body of a route that takes no rows."""
    refuse_query(request)
    text = await Intake(request, services_of(request).settings).require_small()
    return validate(schema, parse_object(text))


def wants_csv(request: Request) -> bool:
    accept = request.headers.get("accept", "").lower()
    return "text/csv" in accept and _quality(accept, "text/csv") > _quality(
        accept, "application/json"
    )


def _quality(accept: str, media_type: str) -> float:
    for choice in accept.replace(" ", "").split(","):
        if choice.partition(";")[0] == media_type:
            try:
                return float(choice.partition(";q=")[2].partition(";")[0] or 1)
            except ValueError:
                return 1
    return 0


def is_quick(entry: Entry, rows: Rows, options: PredictOptions) -> bool:
    """Whether a prediction takes only a millisecond or so, and may run on the event loop."""
    n_rows = len(rows.x) if isinstance(rows, Arrays) else rows.n_rows
    cells = n_rows * entry.n_coefficients
    if options.interval and cells * entry.n_coefficients > _QUICK_PRODUCTS:
        return False
    return cells <= (_QUICK_EXPLAINED_CELLS if options.explain else _QUICK_CELLS)
