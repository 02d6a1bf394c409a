"""What the routers share."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, TypeVar, get_origin

from fastapi import Path, Query
from fastapi.openapi.models import Example
from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo
from starlette.requests import Request

from fitline.api.services import services_of
from fitline.api.upload.reader import SMALL_BODY, BodyReader
from fitline.contract.groups import GROUP_HELP
from fitline.contract.models import EXAMPLE_ID
from fitline.contract.options import PredictOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.operations.keep import ALL
from fitline.registry.entry import Entry
from fitline.requests.schemas import MODEL_ID_HELP
from fitline.requests.validation import M, parse_object, validate
from fitline.wording import listing, quote

S = TypeVar("S", bound=str)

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


class GroupQuery(QueryParameters):
    group: list[str] = Field(default_factory=list, description=GROUP_HELP)


class ModelQuery(GroupQuery):
    model_id: str = Field(description=MODEL_ID_HELP, json_schema_extra={"example": EXAMPLE_ID})


ModelInQuery = Annotated[ModelQuery, Query()]


def rows_reader(request: Request) -> BodyReader:
    """For a route that takes rows, as JSON or in a form."""
    if request.scope["query_string"]:  # /predict is called without the app's dependencies.
        _check_query(request)
    return BodyReader(request, services_of(request).settings, forms=True)


async def read_options(request: Request, schema: type[M]) -> M:
    """The body of a route that takes no rows."""
    text = await BodyReader(request, services_of(request).settings).small()
    if text is None:
        raise TooLargeError(
            "body_too_large",
            f"This route takes no rows: send at most {SMALL_BODY:,} bytes, uncompressed.",
        )
    return validate(schema, parse_object(text))


async def refuse_unknown_query(request: Request) -> None:
    """Every route depends on this, since an option in the URL would otherwise be ignored."""
    if request.scope["query_string"]:
        _check_query(request)


def _check_query(request: Request) -> None:
    route = request.scope["route"]
    known: dict[str, FieldInfo] = {}
    for parameter in route.dependant.query_params:
        plain = {parameter.alias: parameter.field_info}
        known |= getattr(parameter.field_info.annotation, "model_fields", plain)
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            if known:
                takes = f"only {listing(f'`{one}`' for one in known)} there"
            elif "requestBody" in (route.openapi_extra or ()):
                takes = "its options in the body"
            else:
                takes = "no query parameters"
            detail = f"{quote(name)} is in the URL. This route takes {takes}."
            raise InvalidError("invalid_request", detail)
        if times > 1 and get_origin(known[name].annotation) is not list:
            detail = f"`{name}` takes one value, but came {times} times."
            raise InvalidError("invalid_request", detail)


def wants_csv(request: Request) -> bool:
    return wanted_text(request, ("csv",)) is not None


def wanted_text(request: Request, subtypes: Sequence[S]) -> S | None:
    """The kind of text that `Accept` likes best, if it likes that better than JSON."""
    for name, value in request.scope["headers"]:
        if name == b"accept" and b"text/" in value.lower():
            accepted = _qualities(",".join(request.headers.getlist("accept")))
            liked = {subtype: _preference(accepted, "text", subtype) for subtype in subtypes}
            best = max(liked, key=liked.__getitem__)
            return best if liked[best] > _preference(accepted, "application", "json") else None
    return None


def _qualities(accept: str) -> dict[str, float]:
    qualities = {}
    for choice in "".join(accept.lower().split()).split(","):
        weight = re.search(r";q=([0-9]*\.?[0-9]+)", choice)
        qualities[choice.partition(";")[0]] = float(weight[1]) if weight else 1
    return qualities


def _preference(accepted: dict[str, float], kind: str, subtype: str) -> tuple[float, bool]:
    """The quality of the narrowest range that holds the type. One named outright wins a tie."""
    for media_range in (f"{kind}/{subtype}", f"{kind}/*", "*/*"):
        if media_range in accepted:
            quality = accepted[media_range]
            return quality, quality > 0 and "*" not in media_range
    return 0, False


def is_quick(entry: Entry, n_rows: int, options: PredictOptions) -> bool:
    """Whether a prediction takes only a millisecond or so, and may run on the event loop."""
    cells = n_rows * entry.width
    if options.solve_for is not None:
        return False
    # Records need not share their keys, so `*` may stand for thousands of columns.
    if (
        options.keep
        and n_rows * (5000 if ALL in options.keep else len(options.keep)) > _QUICK_CELLS
    ):
        return False
    if options.interval and cells * entry.width > _QUICK_PRODUCTS:
        return False
    return cells <= (_QUICK_EXPLAINED_CELLS if options.explain else _QUICK_CELLS)
