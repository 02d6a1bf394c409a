"""Fits that go on after their request has been answered."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from fitline.contract.base import Answer, Problem

EXAMPLE_JOB_ID = "example"

JobKind = Literal["fit", "append"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobProgress(Answer):
    stage: str = Field(
        description="What is being counted or done, in words for people: `epochs`, `rows read in "
        "pass 2`, … Each stage counts from 0."
    )
    done: int = Field(description="How many so far.")
    total: int | None = Field(description="The most that this stage can come to, if it is known.")


class JobStatus(Answer):
    """A job. Once it has ended, it has either a `model_id` or a `problem`, and never changes."""

    job_id: str = Field(description="The job's ID.")
    kind: JobKind = Field(description="The route that started it.")
    state: JobState = Field(description="`queued` and `running` jobs have yet to end.")
    progress: JobProgress | None = Field(description="The latest report, while it is running.")
    model_id: str | None = Field(description="The model, once it has succeeded.")
    problem: Problem | None = Field(description="Why it failed, or that it was cancelled.")
    created_at: datetime = Field(description="When it was accepted.")
    ended_at: datetime | None = Field(description="When it ended.")


class JobList(Answer):
    jobs: list[JobStatus] = Field(description="One page, newest first.")
    total: int = Field(description="Jobs on all pages.")
    next_cursor: int | None = Field(description="The next page's `cursor`; null on the last.")
