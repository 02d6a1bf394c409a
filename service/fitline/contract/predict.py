"""The answer to a prediction."""

from pydantic import Field

from fitline.contract.base import ModelAnswer
from fitline.contract.options import Scale


class Predictions(ModelAnswer):
    predictions: list[float | None] = Field(description="One for each row sent, in order.")
    lower: list[float | None] | None = Field(None, description="Lower ends of the `interval`.")
    upper: list[float | None] | None = Field(None, description="Upper ends of the `interval`.")
    scale: Scale = Field(description="The scale of the predictions.")
    contributions: list[dict[str, float] | None] | None = Field(
        None, description="Under `explain`: for each row, what each term adds to its prediction."
    )
