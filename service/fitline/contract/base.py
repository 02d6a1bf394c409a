"""What all answers share."""

from pydantic import BaseModel, ConfigDict, Field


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
