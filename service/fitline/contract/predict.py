"""The answer to a prediction."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from fitline.contract.base import ModelAnswer
from fitline.contract.options import IntervalMethod, Scale

# Not a union, which would be slower to write and to read.
SentCell = Annotated[
    Any, WithJsonSchema({"anyOf": [{"type": t} for t in ("string", "number", "boolean", "null")]})
]


def _when_asked(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Predictions(ModelAnswer):
    predictions: list[float | None] = Field(description="One for each row sent, in order.")
    lower: list[float | None] | None = _when_asked("With an `interval`: its lower ends.")
    upper: list[float | None] | None = _when_asked("With an `interval`: its upper ends.")
    interval_method: IntervalMethod | None = _when_asked("How `lower` and `upper` were found.")
    scale: Scale = Field(description="The scale of the predictions.")
    solve_for: str | None = _when_asked("The feature whose values these are, if not the target's.")
    contributions: list[dict[str, float] | None] | None = _when_asked(
        "With `explain`: for each row, what each term adds to its prediction."
    )
    kept: dict[str, list[SentCell]] | None = _when_asked(
        "With `keep`: those columns as they were sent, with a cell for each row."
    )
