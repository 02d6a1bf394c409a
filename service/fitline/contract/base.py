"""What all answers share, and the answers that concern no model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

PROBLEM_JSON = "application/problem+json"


class Answer(BaseModel):
    # NaN and Infinity never leave the service: an undefined value is None.
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, json_schema_serialization_defaults_required=True
    )


class Notice(Answer):
    code: str = Field(description="A stable name for the kind of warning.")
    message: str = Field(description="What happened, and what to do about it.")


class ModelAnswer(Answer):
    model_id: str = Field(description="The model that answered.")
    name: str | None = Field(None, description="The model's name, if it has one.")
    version: int | None = Field(None, description="Which version of that name answered.")
    warnings: list[Notice] = Field(description="Why a value is null, or needs care.")


class Problem(Answer):
    """RFC 9457 problem details. Some codes add fields of their own."""

    model_config = ConfigDict(extra="allow")

    status: int = Field(description="The HTTP status.")
    title: str = Field(description="The kind of error, in a few words.")
    code: str = Field(description="A stable name to branch on.")
    detail: str = Field(description="The cause, the place, and how to mend it.")
    request_id: str = Field(description="Finds this request in the service's log.")


class Health(Answer):
    status: Literal["ok"] = Field(description="Anything else is an error answer.")
    version: str = Field(description="Fitline's version.")
