"""How a table's columns are read, and what a model needs of a new row."""

from typing import Literal

from pydantic import Field

from fitline.contract.base import Answer, ModelAnswer, Notice
from fitline.contract.options import FitOptions, ReadOptions

Kind = Literal["number", "boolean", "date", "text"]
Value = float | str | bool | None
MOST_LEVELS = 200

_UNIT = "Of numbers: a currency, `%`, `h:mm:ss` or a word such as `kg`."


class ColumnsOptions(ReadOptions):
    categorical: list[str] | None = Field(
        None, description=FitOptions.model_fields["categorical"].description
    )
    na_values: list[str] | dict[str, list[str]] | None = Field(
        None, description=FitOptions.model_fields["na_values"].description
    )


class ColumnSummary(Answer):
    name: str = Field(description="The name to use in a request.")
    kind: Kind | None = Field(None, description="Text is a category. Null with a `problem`.")
    unit: str | None = Field(None, description=_UNIT)
    n_missing: int | None = Field(None, description="Its gaps.")
    low: float | str | None = Field(None, description="The least number or earliest date.")
    high: float | str | None = Field(None, description="The greatest number or latest date.")
    n_levels: int | None = Field(None, description="Of a category: its different values.")
    examples: list[Value] = Field([], description="The first few different values, as read.")
    left_out: str | None = Field(None, description="Why it is no feature unless one names it.")
    problem: Notice | None = Field(None, description="The error of a fit that uses it.")


class Columns(Answer):
    n_rows: int = Field(description="Rows in the table.")
    columns: list[ColumnSummary] = Field(description="In the table's order.")
    warnings: list[Notice] = Field(description="What was guessed or skipped in reading it.")


class Feature(Answer):
    name: str = Field(description="The column.")
    kind: Kind = Field(description="How it was read in training.")
    unit: str | None = Field(description=_UNIT)
    low: float | str | None = Field(description="The lower end of its training range.")
    high: float | str | None = Field(description="The upper end of its training range.")
    levels: list[str] | None = Field(description=f"Of a category: up to {MOST_LEVELS} levels.")
    n_levels: int | None = Field(description="Of a category: how many levels the model names.")
    typical: Value = Field(description="Its value in a row that the model can predict.")


class Features(ModelAnswer):
    features: list[Feature] = Field(description="The columns that prediction needs.")
    options: dict[str, str] = Field(
        description="Options of `/predict` that give the target's own units, and the interval "
        "that this model has."
    )
