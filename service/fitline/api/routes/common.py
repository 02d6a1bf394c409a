"""What the routers share."""

from typing import Annotated

from fastapi import Path, Query
from fastapi.openapi.models import Example
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request

from fitline.api.services import services_of
from fitline.api.upload.reader import SMALL_BODY, BodyReader
from fitline.contract.models import EXAMPLE_ID
from fitline.contract.options import PredictOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.registry.cache import Entry
from fitline.requests.schemas import MODEL_ID_HELP
from fitline.requests.validation import M, parse_object, validate
from fitline.wording import quote

_QUICK_CELLS = 50_000
_QUICK_EXPLAINED_CELLS = 5_000
_QUICK_PRODUCTS = 5_000_000


def example(value: object) -> dict[str, Example]:
    """Swagger UI fills a parameter in from this."""
    return {"example": Example(value=value)}


ModelInPath = Annotated[str, Path(description=MODEL_ID_HELP, openapi_examples=example(EXAMPLE_ID))]


class QueryParameters(BaseModel):
    model_config = ConfigDict(extra="forbid")


class PageQuery(QueryParameters):
    limit: int = Field(100, ge=1, le=1000, description="The most entries on a page.")
    cursor: int | None = Field(
        None, ge=1, le=2**53, description="The previous page's `next_cursor`."
    )


class _ModelQuery(QueryParameters):
    model_id: str = Field(description=MODEL_ID_HELP, json_schema_extra={"example": EXAMPLE_ID})


ModelInQuery = Annotated[_ModelQuery, Query()]


def rows_reader(request: Request) -> BodyReader:
    """For a route that takes rows, as JSON or in a form."""
    _refuse_query(request)
    return BodyReader(request, services_of(request).settings, forms=True)


async def read_options(request: Request, schema: type[M]) -> M:
    """The body of a route that takes no rows."""
    _refuse_query(request)
    text = await BodyReader(request, services_of(request).settings).small()
    if text is None:
        raise TooLargeError(
            "body_too_large",
            f"This route takes no rows: send at most {SMALL_BODY:,} bytes, uncompressed.",
        )
    return validate(schema, parse_object(text))


def _refuse_query(request: Request) -> None:
    """An option in the URL would otherwise be silently ignored."""
    if request.scope["query_string"] and request.query_params:
        name = next(iter(request.query_params))
        raise InvalidError(
            "invalid_request", f"{quote(name)} is in the URL. This route takes it in the body."
        )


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


def is_quick(entry: Entry, n_rows: int, options: PredictOptions) -> bool:
    """Whether a prediction takes only a millisecond or so, and may run on the event loop."""
    cells = n_rows * entry.n_coefficients
    if options.interval and cells * entry.n_coefficients > _QUICK_PRODUCTS:
        return False
    return cells <= (_QUICK_EXPLAINED_CELLS if options.explain else _QUICK_CELLS)
