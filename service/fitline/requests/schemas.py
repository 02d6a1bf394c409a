"""Request bodies: the contract's options, plus the rows and the model that they are for."""

from typing import Annotated, Any

from pydantic import Field

from fitline.contract.compare import CompareOptions
from fitline.contract.drift import DriftOptions
from fitline.contract.effects import EffectsOptions
from fitline.contract.models import Name
from fitline.contract.options import FitOptions, Options, PredictOptions, ReadOptions, ScoreOptions

MODEL_ID_HELP = "A model's ID, its `name` (the newest version), `name@3` or `name@live`."

ModelId = Annotated[str, Field(description=MODEL_ID_HELP)]
Pattern = Annotated[str, Field(min_length=1, max_length=1000)]
Cell = float | str | bool | None
Number = float | bool | None
Records = list[dict[str, Cell]]


class SplitTable(Options):
    columns: list[Cell | list[Cell]] = Field(description="The names of the columns.")
    data: list[list[Cell]] = Field(description="The rows, each with a value for each column.")
    index: list[Any] | None = Field(None, description="The rows' labels, which are ignored.")


class RowFields(Options):
    """The rows' fields are here for the schema. `decode` checks them, to name a faulty cell."""

    # One list of either, since generated clients cannot tell two kinds of list apart.
    X: list[list[Number] | Number] | None = Field(
        None,
        description="A list of rows of numbers or booleans, or a flat list for one feature; null "
        "is missing. For a fitted model, columns come in the order of its `features`.",
    )
    feature_names: list[str] | None = Field(
        None, description="A name for each column of `X`. Default: x1, x2, …"
    )
    data: list[dict[str, Cell] | list[Cell]] | dict[str, Any] | None = Field(
        None,
        description="A table, in place of `X`: a list of records, an object of columns, or what "
        "pandas' `to_json` writes. Columns are matched by name, and spare ones are ignored.",
    )
    dataframe_split: SplitTable | None = Field(
        None, description="In place of `data`, as MLflow takes it."
    )
    dataframe_records: Records | None = Field(
        None, description="In place of `data`, as MLflow takes it: a list of records."
    )


class LabelledRowFields(RowFields):
    y: list[list[Number] | Number] | None = Field(
        None,
        description="With `X`: the target, one number for each row, flat or as a column; null is "
        "missing.",
    )


class FitRequest(FitOptions, LabelledRowFields):
    source: Pattern | list[Pattern] | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="In place of rows: Parquet or CSV files in the server's data folder, as a path "
        "or glob such as `sales/*.parquet`, or a list of them. They may be larger than memory.",
    )
    name: Name | None = Field(
        None, description="A handle for the model. Each fit under a name is its next version."
    )


class AppendRequest(ReadOptions, LabelledRowFields):
    allow_loss: bool = Field(
        False,
        description="Appends even if the name's callers lose answers by it, such as the intervals "
        "of a model with robust errors.",
    )


class ModelRows(RowFields):
    model_id: ModelId


class PredictRequest(PredictOptions, ModelRows):
    pass


class ScoreRequest(ScoreOptions, LabelledRowFields, ModelRows):
    pass


class EffectsRequest(EffectsOptions, ModelRows):
    """With rows, effects are averaged over them."""


class DriftRequest(DriftOptions, LabelledRowFields, ModelRows):
    """With the target among the rows, the errors are judged too."""


class CompareRequest(CompareOptions, LabelledRowFields):
    """With labelled rows, the models are scored on them."""
