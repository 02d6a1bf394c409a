"""The options of a model's export as a query."""

from typing import Literal

from pydantic import Field

from fitline.contract.options import Options, Scale, Unseen

Dialect = Literal["postgres", "sqlite", "duckdb"]


class SqlOptions(Options):
    dialect: Dialect = Field(description="The database that will run the query.")
    table: str = Field(
        min_length=1,
        max_length=1000,
        description="The table or view to predict: `flats`, or `sales.flats` with its schema. Put "
        "a name that holds a dot in double quotes.",
    )
    keep: list[str] | None = Field(
        None, description="The table's columns to give before `prediction`. Default: all."
    )
    lower_names: bool = Field(
        False,
        description="Reads the model's columns under lower-case names, as PostgreSQL stores those "
        "that were not quoted.",
    )
    scale: Scale | None = Field(None, description="As for /predict.")
    unseen: Unseen | None = Field(
        None, description="As for /predict, where `error` and `skip` both give NULL."
    )
