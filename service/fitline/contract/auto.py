"""What `auto` tried and chose."""

from typing import Any

from pydantic import Field

from fitline.contract.base import Answer


class AutoStep(Answer):
    action: str = Field(
        description="`start` is the plain model. The others are `calendar`, `shrink`, `ridge`, "
        "`cap`, `transform`, `log`, `curve`, `pair`, `jump`, `refine` and `drop`."
    )
    change: str = Field(description="The step in words.")
    added: list[str] = Field(description="The terms that it put in.")
    removed: list[str] = Field(description="The terms that it took out.")
    rmse: float | None = Field(
        description="The held-out error after it, in the folds that guided the search."
    )
    gain: float | None = Field(description="The share by which it lowered that error.")


class LeftOutColumn(Answer):
    column: str = Field(description="A column that the model does not use.")
    reason: str = Field(description="Why not.")


class Auto(Answer):
    baseline: float | None = Field(
        description="The plain model's RMSE on the same rows as `chosen`."
    )
    chosen: float | None = Field(
        description="The RMSE to expect, in the target's units. It comes from rows that were "
        "hidden from the search and from the fit that predicted them."
    )
    n_held_out: int = Field(description="The number of those rows.")
    steps: list[AutoStep] = Field(description="The changes that were kept, in order.")
    formula: str = Field(description="With `options` and without `auto`, it gives this model.")
    options: dict[str, Any] = Field(description="The other options of that fit.")
    left_out: list[LeftOutColumn] = Field(description="The candidates that are not in the model.")
