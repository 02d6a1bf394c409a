"""What a model can be trusted for."""

from typing import Literal

from pydantic import Field

from fitline.contract.base import Answer

Rating = Literal["sound", "care", "do_not_trust", "not_checked", "not_given"]
RATINGS: dict[Rating, str] = {  # each outranks those before it
    "sound": "Sound",
    "not_checked": "Not checked",
    "care": "Take care",
    "do_not_trust": "Do not trust",
    "not_given": "Not given",
}


class Verdict(Answer):
    predictions: Rating = Field(description="Of predictions for rows like the training rows.")
    intervals: Rating = Field(description="Of the prediction intervals given by default.")
    coefficients: Rating = Field(description="Of the estimates.")
    p_values: Rating = Field(description="Of standard errors, p-values and confidence intervals.")


class VerdictReasons(Answer):
    predictions: list[str] = Field(description="The size of the errors, then the gravest doubt.")
    intervals: list[str] = Field(description="The gravest doubt comes first.")
    coefficients: list[str] = Field(description="The gravest doubt comes first.")
    p_values: list[str] = Field(description="The gravest doubt comes first.")


class VerdictCounts(Answer):
    predictions: dict[Rating, int] = Field(description="How many groups have each rating.")
    intervals: dict[Rating, int] = Field(description="How many groups have each rating.")
    coefficients: dict[Rating, int] = Field(description="How many groups have each rating.")
    p_values: dict[Rating, int] = Field(description="How many groups have each rating.")
