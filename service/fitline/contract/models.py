"""Stored models: their names, versions and aliases."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from fitline.contract.base import Answer
from fitline.contract.options import Options, Solver

EXAMPLE_ID = "example"
# Every service has these. The second is there for /compare, which needs two models.
EXAMPLE_IDS = (EXAMPLE_ID, "example-simple")
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
# An alias starts with a letter, so that `name@3` is always a version.
ALIAS_PATTERN = r"^[A-Za-z][A-Za-z0-9._-]{0,99}$"
MAX_VERSION = 999_999_999

Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class ModelSummary(Answer):
    model_id: str = Field(description="The model's ID.")
    name: str | None = Field(description="Its name, if it has one.")
    version: int | None = Field(description="Its version under that name.")
    aliases: list[str] = Field(description="The aliases that point at it.")
    created_at: datetime = Field(description="When it was fitted.")
    solver: Solver = Field(description="The solver that fitted it.")
    target: str = Field(description="What it predicts.")
    formula: str = Field(description="The model in R's notation, cut at 200 characters.")
    n_obs: int = Field(description="Rows that it was fitted on.")
    r2: float | None = Field(description="R² on those rows.")
    report: str = Field(description="The path of its report.")


class ModelList(Answer):
    models: list[ModelSummary] = Field(description="One page, most recently stored first.")
    total: int = Field(description="Models on all pages.")
    next_cursor: int | None = Field(description="The next page's `cursor`; null on the last.")


class AliasTarget(Options):
    version: int = Field(ge=1, le=MAX_VERSION, description="The version to point the alias at.")


class Alias(Answer):
    name: str = Field(description="The name that the alias belongs to.")
    alias: str = Field(description="Use it as `name@alias` wherever a `model_id` goes.")
    version: int = Field(description="The version that it now points at.")
    model_id: str = Field(description="That version's ID.")
    previous_version: int | None = Field(description="Where it pointed before, to roll back to.")
