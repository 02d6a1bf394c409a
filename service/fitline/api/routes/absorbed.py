"""The effects of a model whose formula has a `|`."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field

from fitline.api.openapi import CSV_ANSWER
from fitline.api.routes.common import ModelInPath, PageQuery, wants_csv
from fitline.api.services import services_of
from fitline.contract.absorbed import MOST_ON_A_PAGE, AbsorbedLevels, LevelChoice
from fitline.requests.absorbed import list_levels

router = APIRouter(tags=["Judge"])


class _LevelsQuery(LevelChoice, PageQuery):
    model_config = ConfigDict(strict=False)

    limit: int = Field(100, ge=1, le=MOST_ON_A_PAGE, description="The most levels on a page.")


@router.get(
    "/models/{model_id}/absorbed",
    summary="The absorbed effects",
    response_model=AbsorbedLevels,
    responses=CSV_ANSWER,
)
async def list_absorbed(
    request: Request,
    model_id: ModelInPath,
    query: Annotated[_LevelsQuery, Query()],
) -> Response:
    """One for each level after the `|`. As CSV it holds them all, unless `limit` is given."""
    csv, choice = wants_csv(request), LevelChoice(factor=query.factor, sort=query.sort)
    limit = None if csv and "limit" not in request.query_params else query.limit
    task = partial(list_levels, choice=choice, cursor=query.cursor, limit=limit, csv=csv)
    return await services_of(request).compute_on_model(model_id, task, request)
