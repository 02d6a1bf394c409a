"""Following and cancelling jobs."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from fitline.api.routes.common import PageQuery, example
from fitline.api.services import respond, services_of
from fitline.contract.jobs import EXAMPLE_JOB_ID, JobList, JobState, JobStatus
from fitline.requests.replies import as_json

router = APIRouter(tags=["Jobs"])

_HELP = "The `job_id` in a 202 answer."


class _JobsQuery(PageQuery):
    state: JobState | None = Field(None, description="Lists only the jobs in this state.")


@router.get("/jobs", summary="List jobs", response_model=JobList)
async def list_jobs(request: Request, page: Annotated[_JobsQuery, Query()]) -> Response:
    """Newest first, from every replica."""
    jobs = services_of(request).jobs
    return respond(as_json(await jobs.page(page.limit, page.cursor, page.state)))


@router.get("/jobs/{job_id}", summary="A job's progress or outcome", response_model=JobStatus)
async def get_job(
    request: Request,
    job_id: Annotated[str, Path(description=_HELP, openapi_examples=example(EXAMPLE_JOB_ID))],
) -> Response:
    """Poll this until it has a `model_id` or a `problem`. A job that failed is still a 200."""
    return respond(as_json(await services_of(request).jobs.get(job_id)))


@router.delete("/jobs/{job_id}", summary="Cancel a job", response_model=JobStatus)
async def cancel_job(request: Request, job_id: Annotated[str, Path(description=_HELP)]) -> Response:
    """After a 200, the job will store no model. One that has already succeeded or failed is 409."""
    return respond(as_json(await services_of(request).jobs.cancel(job_id)))
