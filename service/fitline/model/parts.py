"""What a model keeps, apart from the design spec and the fit's answer."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from fitline.contract.base import Notice
from fitline.contract.diagnostics import AnovaRow, Finding, InfluentialRow, Residuals, Vif
from fitline.design.target_scale import Smearing
from fitline.engine.diagnostics.influence import InfluenceScale
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference.covariance import Covariance
from fitline.engine.solution import Line
from fitline.engine.summary import Summary
from fitline.model.record import GappyVector, Record, StoredMatrix, StoredVector

Count = Annotated[int, Field(ge=0, le=2**53)]
# As text, because most JSON tools round 64-bit integers.
Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Robust(Record):
    factor: StoredMatrix
    blind: StoredMatrix


class Inference(Record):
    df: Annotated[Count, Field(ge=1)]
    error_variance: Annotated[float, Field(ge=0)]
    robust: Robust | None


class Equation(Record):
    """All that prediction needs. Matrices have a row for the ones column, then one a column."""

    shift: StoredVector
    theta: StoredVector
    intercept: float
    hat: StoredMatrix
    dependencies: StoredMatrix
    inference: Inference | None
    influence: InfluenceScale
    smearing: Smearing | None

    @cached_property
    def line(self) -> Line:
        return Line(self.shift, self.theta, self.intercept)

    def covariance(self) -> Covariance | None:
        if self.inference is None:
            return None
        if robust := self.inference.robust:
            return Covariance(robust.factor, self.inference.df, robust.blind, self.hat)
        factor = self.hat * np.sqrt(self.inference.error_variance)
        return Covariance(factor, self.inference.df, np.zeros((len(factor), 0)), self.hat)


class TrainingState(Record):
    """The rows' summary, from which they can be compared with others or added to."""

    r: StoredMatrix
    shift: StoredVector
    n: Annotated[Count, Field(ge=1)]
    log_weight_sum: float
    rows_sent: Count
    hashes: tuple[Hash, Hash]

    @classmethod
    def of(cls, summary: Summary, fingerprint: Fingerprint, rows_sent: int) -> "TrainingState":
        hashes = (f"{fingerprint.any_order:016x}", f"{fingerprint.in_place:016x}")
        return cls(
            r=summary.r,
            shift=summary.shift,
            n=summary.n,
            log_weight_sum=summary.log_weight_sum,
            rows_sent=rows_sent,
            hashes=hashes,
        )

    @property
    def summary(self) -> Summary:
        return Summary(self.r, self.shift, self.n, self.log_weight_sum)

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(*(int(text, 16) for text in self.hashes))


class Checks(Record):
    """The diagnostics, less the correlations, which are large and quick to derive."""

    findings: list[Finding]
    vif: list[Vif]
    condition_number: float | None
    aliased: list[str]
    residuals: Residuals
    influence: list[InfluentialRow]
    anova: list[AnovaRow] | None
    warnings: list[Notice]


class PlotSample(Record):
    """A bounded sample of the training rows that includes the extreme and influential ones."""

    rows: list[Count]
    actual: StoredVector
    fitted: StoredVector
    residual: StoredVector  # times √weight
    leverage: StoredVector
    standardized: GappyVector
    cooks_distance: GappyVector
    axis: StoredVector | None  # the model's only numeric feature, if it has just one
    # The normal plot, thinned from all the rows: normal quantiles, and residuals over their RMS.
    normal_quantiles: StoredVector
    ordered_residuals: StoredVector
