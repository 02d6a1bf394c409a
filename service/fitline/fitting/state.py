"""What a fit leaves: numbers and codes, from which every answer follows.

These fields are the stored format. None may be renamed, and no default may change.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fitline.contract.options import IntervalMethod, Scale, Unseen
from fitline.design.centres import Centres
from fitline.design.spec import DesignSpec
from fitline.design.target_scale import Smearing
from fitline.engine.absorb.effects import Effects
from fitline.engine.bordered import Root
from fitline.engine.calibration import Calibration
from fitline.engine.exposure import Exposure, exposure
from fitline.engine.families.family import FAMILIES, Family
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference.covariance import Covariance
from fitline.engine.linalg import Matrix, Vector
from fitline.engine.mm.solve import RobustFit
from fitline.engine.residuals import InfluenceScale
from fitline.engine.solution import Descent, Line, Shrinkage
from fitline.engine.summary import Summary
from fitline.fitting.auto.log import AutoLog
from fitline.fitting.caveats import Caveat
from fitline.fitting.groups.state import Groups
from fitline.fitting.margins import Margins, sums_needed

TESTS = ("jarque_bera", "breusch_pagan", "reset")
Count = Annotated[int, Field(ge=0, le=2**53)]
# As text, because most JSON tools round 64-bit integers.
Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


@dataclass(frozen=True)
class Robust:
    factor: Matrix
    blind: Matrix


@dataclass(frozen=True)
class Inference:
    df: Annotated[Count, Field(ge=1)]
    error_variance: Annotated[float, Field(ge=0)]
    robust: Robust | None = None


@dataclass(frozen=True)
class Absorption:
    """With it, the rest of the equation is that of a row at the average level of each factor."""

    effects: Effects
    df: Count  # that the effects take from the rows that are no singletons
    singletons: Count
    within_tss: Annotated[float, Field(ge=0)]


@dataclass(frozen=True)
class Equation:
    """What prediction needs. Matrices have a row for the ones column, then one a column."""

    shift: Vector
    theta: Vector
    intercept: float
    dependencies: Matrix
    influence: InfluenceScale
    unestimated: tuple[Count, ...] = ()  # the design columns that have no coefficient
    hat: Root | None = None  # None when it is the inverse of the summary's factor
    inference: Inference | None = None
    smearing: Smearing | None = None
    scale: Scale = "model"  # of an answer whose request names none
    mean_weight: Annotated[float, Field(gt=0)] = 1.0  # of a new row that has none
    unseen: Unseen = "error"  # outlasts the section `auto`, which an append drops
    absorbed: Absorption | None = None

    @property
    def line(self) -> Line:
        return Line(self.shift, self.theta, self.intercept)

    def covariance(self, hat: Root) -> Covariance | None:
        if (inference := self.inference) is None:
            return None
        if robust := inference.robust:
            return Covariance(robust.factor, inference.df, robust.blind, hat)
        factor = hat * math.sqrt(inference.error_variance)
        return Covariance(factor, inference.df, np.zeros((len(hat), 0)), hat)


@dataclass(frozen=True)
class TrainingState:
    """The rows' summary, from which they can be compared with others or added to."""

    r: Root
    shift: Vector
    n: Annotated[Count, Field(ge=1)]
    log_weight_sum: float
    hashes: tuple[Hash, Hash]
    rows_sent: Count
    rows_dropped: Count
    hold_out_seed: Count | None = None
    exposure: Exposure | None = None  # whether `r` gives rows away; None if that is not known
    margins: Matrix | None = None  # stands in for an `r` that has no rows
    left_out: bool = False  # by an export: `r`, the hashes, and all that would give them back

    @property
    def summary(self) -> Summary:
        if self.margins is not None:
            return Margins(self.margins, self.shift, self.n, self.log_weight_sum)
        return Summary(self.r, self.shift, self.n, self.log_weight_sum)

    @property
    def fingerprint(self) -> Fingerprint:
        if self.left_out:
            raise sums_needed()
        return Fingerprint(*(int(text, 16) for text in self.hashes))


@dataclass(frozen=True)
class Scores:
    """Errors on rows that the fit did not see."""

    n: Count
    skipped: Count
    rss: float | None = None
    tss: float | None = None
    mae: float | None = None
    # Under a family.
    deviance: float | None = None
    mean_deviance: float | None = None
    log_loss: float | None = None
    brier: float | None = None
    auc: float | None = None


@dataclass(frozen=True)
class FamilyStatistics:
    scores: Scores  # of the training rows
    pearson: float  # the sum of the squared Pearson residuals
    null_deviance: float | None
    log_likelihood: float | None
    dispersion: float | None
    terms_by_ratio: bool = False  # whether `anova` holds likelihood ratios, and not Wald tests
    whole: bool = False  # whether the targets were whole counts


@dataclass(frozen=True)
class Statistics:
    solver: str
    theories: tuple[str, ...]  # what the estimator declared to hold for this fit
    level: Annotated[float, Field(gt=0, lt=1)]
    tss: float
    ess: float | None = None
    mae: float | None = None
    rank: Count | None = None
    covariance: str | None = None
    std_errors: Vector | None = None
    f_statistic: float | None = None
    # For each penalised term: its effective degrees of freedom, and its test's own, F and p.
    smooths: Matrix | None = None
    family: FamilyStatistics | None = None


@dataclass(frozen=True)
class Fault:
    """A finding, before it is worded. Callers are shown `evidence`, but not `facts`."""

    code: str
    evidence: dict[str, Any]
    facts: dict[str, Any] = field(default_factory=dict)
    remedy: dict[str, Any] | None = None
    treated: bool = False
    wording: str | None = None  # only from format 1, which kept the words and not the facts


@dataclass(frozen=True)
class Checked:
    codes: tuple[str, ...]  # of the checks that the fit's release had
    never_negative: bool = False  # the target, where the model's predictions could be
    doubted: tuple[str, ...] = ()  # the uses whose doubts rest on sums that an export left out


@dataclass(frozen=True)
class RobustErrors:
    """Beside classical ones that a finding rejects."""

    covariance: str
    std_errors: Vector
    df: Annotated[Count, Field(ge=1)]
    cluster: str | None = None
    lags: Count | None = None


@dataclass(frozen=True)
class DiagnosticValues:
    """Those that need the rows, or are slow to derive. NaN is undefined."""

    vif: Matrix  # for each term: its VIF, degrees of freedom, and VIF per degree of freedom
    tests: Matrix  # for each of `TESTS`: the statistic and p
    influence: Matrix  # for each listed row: its number, leverage, studentized residual and Cook's
    condition_number: float | None = None
    aliased: tuple[Count, ...] = ()
    quantiles: Vector | None = None
    durbin_watson: float | None = None
    anova: Matrix | None = None  # for each term: its degrees of freedom, sum of squares, F and p
    caveats: tuple[Caveat, ...] = ()


@dataclass(frozen=True)
class PlotSample:
    """A bounded sample of the training rows that includes the extreme and influential ones."""

    rows: list[Count]
    actual: Vector
    fitted: Vector
    residual: Vector  # times √weight
    leverage: Vector
    standardized: Vector  # NaN where undefined, as is the next
    cooks_distance: Vector
    # The normal plot, thinned from all the rows: normal quantiles, and residuals over their RMS.
    normal_quantiles: Vector
    ordered_residuals: Vector
    axis: Vector | None = None  # the model's only numeric feature, if it has just one


@dataclass(frozen=True)
class SelectionLog:
    method: str
    dropped: tuple[str, ...]
    moves: tuple[tuple[Literal["start", "drop", "add"], str | None], ...]  # each with its term
    figures: Matrix  # for each move: the VIF, R², change in R², AIC and BIC


@dataclass(frozen=True)
class Profile:
    """What the training rows looked like, with every row counting once whatever its weight."""

    n: Annotated[float, Field(ge=1)]  # the shares are as precise as those of so many rows
    # The series are the numeric features, any terms that only test text, and the target.
    names: tuple[str, ...]
    edges: Matrix  # for each series, ascending. None is a row's value.
    below: Matrix  # the share of the rows under each edge
    moments: Matrix  # each series' mean and standard deviation
    rows: Annotated[Count, Field(ge=1)]  # before those with gaps were dropped
    gaps: tuple[tuple[str, Count], ...] = ()  # by column
    rising: tuple[str, ...] = ()  # the series that never fell from one row to the next
    # Under weights, where the summary's are weighted: the design columns' means, and the shares
    # of the levels of one category after another.
    means: Vector | None = None
    shares: Vector | None = None
    # Where it does not follow from those means: the mean prediction in the target's units, and
    # the mean and standard deviation of the linear predictor.
    prediction: Vector | None = None
    optimism: float | None = None  # how much a row's loss grows when it is left out, as a share


class Fitted(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    # The options as they were given. Prediction reads none, so unknown ones do it no harm.
    request: dict[str, Any]
    design: DesignSpec
    equation: Equation
    state: TrainingState
    statistics: Statistics
    diagnostics: DiagnosticValues
    caveats: tuple[Caveat, ...] = ()
    faults: tuple[Fault, ...] = ()

    # The sections: parts that only some models have, and without which any still predicts.
    sample: PlotSample | None = None
    test_scores: Scores | None = None
    cv_scores: Scores | None = None
    descent: Descent | None = None
    shrinkage: Shrinkage | None = None
    selection: SelectionLog | None = None
    calibration: Calibration | None = None
    auto: AutoLog | None = None
    groups: Groups | None = None  # with `design.by`. The rest is then the pooled model.
    centres: Centres | None = None
    checked: Checked | None = None
    robust_errors: RobustErrors | None = None
    robust_fit: RobustFit | None = None
    profile: Profile | None = None

    @property
    def default_interval_method(self) -> IntervalMethod:
        """Of a prediction interval, given rows enough for its level."""
        calibration = self.calibration
        preferred = calibration and (calibration.by_default or self.equation.inference is None)
        return "calibrated" if preferred else "classical"

    @property
    def family(self) -> Family | None:
        """None for `gaussian`."""
        return FAMILIES.get(self.design.family)

    @cached_property
    def floor(self) -> float:
        """A prediction below this is negative, beyond rounding, for a target that never was."""
        never_negative = self.checked and self.checked.never_negative
        return -1e-9 * abs(float(self.equation.shift[-1])) if never_negative else -math.inf

    @property
    def default_unseen(self) -> Unseen:
        return "average" if self.auto else self.equation.unseen

    @property
    def exposure(self) -> Exposure | None:
        """Whether its sums give rows away. None if that is not known."""
        state, statistics = self.state, self.statistics
        # The first release kept no record of it, but its sample has the greatest leverage.
        plain = "least_squares" in statistics.theories and self.design.intercept
        if state.exposure is None and plain and self.sample:
            return exposure(state.summary, self.sample.leverage.max())
        return state.exposure
