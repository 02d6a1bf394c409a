"""The model itself."""

import secrets
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from fitline.contract.base import Notice
from fitline.contract.fit import FitResult, FitSummary
from fitline.contract.options import FitOptions
from fitline.design.one_row import OneRowEncoder
from fitline.design.spec import DesignSpec
from fitline.engine.prediction import Predictor
from fitline.model.parts import Checks, Equation, PlotSample, TrainingState
from fitline.model.record import Record

FORMAT_VERSION = 1


def new_model_id() -> str:
    """Unguessable: 128 random bits."""
    return secrets.token_hex(16)


class Model(Record):
    format_version: Literal[1] = 1
    model_id: str
    name: str | None = None
    version: int | None = None
    seconds: Annotated[float, Field(ge=0)]
    options: FitOptions
    design: DesignSpec
    equation: Equation
    state: TrainingState
    summary: FitSummary
    warnings: list[Notice]
    checks: Checks
    sample: PlotSample | None

    @property
    def created_at(self) -> datetime:
        return self.summary.created_at

    @property
    def features(self) -> list[str]:
        return self.design.features

    @cached_property
    def numeric_features(self) -> bool:
        return all(self.design.input[name].kind != "text" for name in self.features)

    @property
    def identity(self) -> dict[str, Any]:
        """The fields by which an answer says which model gave it."""
        return {"model_id": self.model_id, "name": self.name, "version": self.version}

    @cached_property
    def predictor(self) -> Predictor:
        equation = self.equation
        return Predictor(
            equation.line,
            self.design.wide,
            equation.hat,
            equation.covariance,
            equation.dependencies,
            self.state.summary,
        )

    @cached_property
    def row_encoder(self) -> OneRowEncoder:
        return OneRowEncoder(self.design)

    @property
    def size_bytes(self) -> int:
        """Roughly, counting what prediction derives and keeps."""
        points = len(self.sample.rows) if self.sample else 0
        levels = sum(len(v.levels) + len(v.pooled) for v in self.design.variables)
        arrays = self.state.r.nbytes + 4 * self.equation.hat.nbytes
        return arrays + 100 * points + 300 * levels + 4000 * len(self.equation.theta) + 150_000

    def result(self) -> FitResult:
        return FitResult(**self.identity, warnings=self.warnings, **dict(self.summary))

    def without_rows(self, *, blurred: bool = False) -> "Model":
        """With no sample and no list of rows. `blurred` hides the features' extremes too."""
        checks = self.checks
        if checks.influence:
            notice = Notice(
                code="rows_not_kept",
                message="This model keeps no row-level values, so `influence` is empty. "
                "Send the rows to POST /diagnostics for theirs.",
            )
            update = {"influence": [], "warnings": [*checks.warnings, notice]}
            checks = checks.model_copy(update=update)
        design = self.design.without_extremes(blurred=blurred)
        return self.model_copy(update={"sample": None, "checks": checks, "design": design})
