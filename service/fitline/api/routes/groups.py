"""The groups of a model that was fitted with `by`."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from fitline.api.openapi import CSV_ANSWER
from fitline.api.routes.common import ModelInPath, PageQuery, wants_csv
from fitline.api.services import services_of
from fitline.contract.groups import SORT_HELP, GroupList
from fitline.requests import groups

router = APIRouter(tags=["Judge"])


class _GroupsQuery(PageQuery):
    sort: str = Field("key", max_length=2000, description=SORT_HELP)


@router.get(
    "/models/{model_id}/groups",
    summary="Each group's model",
    response_model=GroupList,
    responses=CSV_ANSWER,
)
async def list_groups(
    request: Request,
    model_id: ModelInPath,
    query: Annotated[_GroupsQuery, Query()],
) -> Response:
    """Coefficients, metrics and verdicts. As CSV it holds every group, unless `limit` is given."""
    start = query.cursor or 0
    task = partial(groups.groups_as_json, sort=query.sort, start=start, limit=query.limit)
    if wants_csv(request):
        limit = query.limit if "limit" in request.query_params else None
        task = partial(groups.groups_as_csv, sort=query.sort, start=start, limit=limit)
    return await services_of(request).compute_on_model(model_id, task, request)
