"""Selects terms and finds the coefficients, then reads the rows again for their residuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fitline.contract.options import FitOptions
from fitline.design.encoding import Encoded
from fitline.design.reduced import ReducedDesign
from fitline.design.spec import DesignSpec
from fitline.design.target_scale import LOG_RATES, Smearing
from fitline.engine.blocks import Block, RowSource
from fitline.engine.bordered import Root
from fitline.engine.diagnostics.outliers import LoneRows
from fitline.engine.diagnostics.residual_tests import ResidualSums
from fitline.engine.diagnostics.samples import (
    AssessmentSample,
    Points,
    PointSample,
    ResidualDistribution,
)
from fitline.engine.exposure import Exposure, GreatestLeverage, exposure, has_few_rows, plain_hat
from fitline.engine.factor import Factor, factorise
from fitline.engine.families.family import FAMILIES, Family
from fitline.engine.hashing import Fingerprint, Fingerprinter
from fitline.engine.inference import robust
from fitline.engine.inference.covariance import KNOWN_VARIANCE, Covariance, classical
from fitline.engine.inference.errors import SmearingSums
from fitline.engine.inference.two_way import TwoWayClustered
from fitline.engine.left_out import LeaveOneOutSample, leading_columns
from fitline.engine.linalg import Indices, Vector, finite
from fitline.engine.residuals import Collector, InfluenceScale, ResidualBlock, collect
from fitline.engine.reweighted import Reweighted
from fitline.engine.selection import Search, select
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary
from fitline.engine.terms import columns_of
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimators.estimator import Estimator, Theory
from fitline.fitting.groupings import Grouping
from fitline.parallel import meanwhile

DEFAULT_MAX_VIF = 5.0


@dataclass(frozen=True)
class Evidence:
    """Everything that needs the residuals of the rows."""

    sums: ResidualSums
    points: Points
    ordered: Callable[[], Vector]  # the scaled residuals, or a sample of them
    sample: Block
    left_out: LeaveOneOutSample
    fingerprint: Fingerprint
    sandwich: robust.Sandwich | None
    smearing: Smearing | None
    exposure: Exposure
    lone_rows: list[int]  # of leverage 1, on which the slope of a number rests
    groupings: tuple[Grouping, ...] = ()
    variables: Encoded | None = None  # of the rows of `sample`
    # If `sample` is numbered by place in time: each place's row as sent.
    rows_in_time: Indices | None = None


@dataclass(frozen=True)
class Estimate:
    estimator: Estimator
    spec: DesignSpec  # with only the selected terms
    summary: Summary
    factor: Factor
    solution: Solution
    full_spec: DesignSpec
    search: Search | None
    evidence: Evidence | None = None  # never after an append, or in a fold

    @property
    def options(self) -> FitOptions:
        return self.estimator.options

    def holds(self, theory: Theory) -> bool:
        return theory in self.estimator.inference_for(self.solution)

    @property
    def family(self) -> Family | None:
        """None for `gaussian`."""
        return FAMILIES.get(self.spec.family)

    @property
    def never_negative(self) -> bool:
        """Of a target that a straight line could take below zero."""
        target = self.spec.target
        low = self.spec.input[target.name].low if target.operation == "column" else None
        return self.family is None and low is not None and low >= 0

    @property
    def variance_is_known(self) -> bool:
        return self.family is not None and not self.family.has_dispersion

    @property
    def error_variance(self) -> float:
        return 1.0 if self.variance_is_known else self.solution.rss / self.df_resid

    def working(self, rows: RowSource) -> RowSource:
        """The rows whose least squares fit is this solution."""
        return Reweighted(rows, change) if (change := self.solution.reweighting) else rows

    @property
    def influence(self) -> InfluenceScale:
        """`df_resid` is 0 where residual checks do not hold, which makes all influence null."""
        parameters = self.solution.effective_df
        parameters = float(self.factor.rank) if parameters is None else parameters
        parameters += self.solution.absorbed.whole
        df_resid = (
            self.summary.n - parameters if self.holds("residual_checks") or self.family else 0.0
        )
        return InfluenceScale(
            df_resid if self.variance_is_known else self.solution.rss, parameters, df_resid
        )

    @property
    def has_covariance(self) -> bool:
        return self.holds("least_squares") or self.holds("likelihood") or self.holds("posterior")

    @property
    def df_resid(self) -> float:
        if smoothing := self.solution.smoothing:
            return round(self.summary.n - smoothing.effective_df, 10)
        return self.factor.df_resid

    @cached_property
    def reduced(self) -> ReducedDesign:
        return ReducedDesign(self.spec, self.summary, self.solution.line.theta)

    @cached_property
    def reduced_factor(self) -> Factor:
        if self.solution.smoothing is None:
            return self.factor
        return factorise(self.reduced.summary, self.spec.intercept, rough=True)

    @property
    def sandwich(self) -> robust.Sandwich | None:
        return self.evidence.sandwich if self.evidence else None

    @cached_property
    def covariance(self) -> Covariance | None:
        solution, df = self.solution, self.df_resid
        if self.has_covariance and self.variance_is_known:
            known = self.sandwich.covariance() if self.sandwich else classical(solution.hat, 1, 1)
            return replace(known, df=KNOWN_VARIANCE)
        if not self.has_covariance or df <= 0:
            return None
        if solution.rss == 0 or self.options.covariance in (None, "classical"):
            return classical(solution.hat, solution.rss, df)
        return self.sandwich.covariance() if self.sandwich else None


def estimate(
    estimator: Estimator,
    spec: DesignSpec,
    summary: Summary,
    rows: DesignRows | None,
    folds: Sequence[Summary] = (),
) -> Estimate:
    full_spec, search, options = spec, None, estimator.options
    if options.select is not None:
        max_vif = options.max_vif or DEFAULT_MAX_VIF
        search = select(summary, spec.intercept, spec.engine_terms, options.select, max_vif)
        summary = summary.subset(columns_of([spec.engine_terms[index] for index in search.kept]))
        spec = spec.keeping(search.kept)
    factor = estimator.factorise(summary, spec.intercept)
    solution = estimator.solve(factor, rows.under(spec) if rows else None, folds)
    return Estimate(estimator, spec, summary, factor, solution, full_spec, search)


def lags_of(options: FitOptions, n: int) -> int:
    return robust.default_lags(n) if options.lags is None else options.lags


def sample_stride(found: Estimate) -> int:
    """One row in so many is checked for faults."""
    return AssessmentSample(found.summary.n, _sampled_width(found)).stride


def _sampled_width(found: Estimate) -> int:
    return found.factor.size if found.solution.smoothing else found.factor.rank


def gather_evidence(found: Estimate, rows: RowSource, n_clusters: int, most: int) -> Evidence:
    """About `most` residuals are held for their quantiles."""
    solution, n = found.solution, found.summary.n
    target_shift, leading = float(solution.line.shift[-1]), leading_columns(found.summary, solution)
    makers: dict[str, Callable[[], Collector]] = {
        "sums": partial(ResidualSums, found.factor, solution),
        "points": partial(PointSample, n, found.influence, target_shift),
        "distribution": partial(ResidualDistribution, n, most),
        "sample": partial(AssessmentSample, n, _sampled_width(found)),
        "left_out": partial(LeaveOneOutSample, n, leading, target_shift),
        "fingerprint": _Fingerprinting,
        "lone": partial(LoneRows, solution, _slopes(found.spec)),
    }
    robust_errors = found.has_covariance and solution.rss > 0 and found.df_resid > 0
    if robust_errors and (maker := sandwich_for(found, found.options, n_clusters)):
        makers["sandwich"] = maker
    if (transform := found.spec.target.operation) in (*LOG_RATES, "sqrt"):
        makers["smearing"] = partial(SmearingSums, LOG_RATES.get(transform, 1.0))
    # The sums can give a row away that a penalty, or the lack of an intercept, hides from the fit.
    # A family's working rows would hide it too, so its own pass looks.
    if (
        not has_few_rows(found.summary)
        and not found.family
        and (hat := exposing_hat(found)) is not solution.hat
    ):
        makers["leverages"] = partial(GreatestLeverage, hat, solution.line.shift)
    seen = dict(
        zip(makers, collect(found.working(rows), solution, list(makers.values())), strict=True)
    )
    # Sorting a number takes about as long as reading ten.
    ordered = meanwhile(seen["distribution"].ordered, 10 * min(n, most))
    smearing = None
    if "smearing" in seen:
        error, square, exponential = (seen["smearing"].sums / n).tolist()
        smearing = Smearing(error, square, finite(exponential))
    points = seen["points"].points()
    greatest = seen["leverages"].exact.greatest if "leverages" in seen else points.leverage.max()
    return Evidence(
        sums=seen["sums"],
        points=points,
        ordered=ordered,
        sample=seen["sample"].block(),
        left_out=seen["left_out"],
        fingerprint=seen["fingerprint"].total,
        sandwich=seen.get("sandwich"),
        smearing=smearing,
        exposure=exposure(found.summary, greatest),
        lone_rows=seen["lone"].rows,
    )


def exposing_hat(found: Estimate) -> Root:
    """Gives the leverages of least squares with an intercept, at the solution's shift."""
    if found.spec.intercept and found.solution.smoothing is None:
        return found.factor.inverse
    return plain_hat(found.summary.shifted_to(found.solution.line.shift))


def _slopes(spec: DesignSpec) -> list[int]:
    terms = zip(spec.terms, spec.engine_terms, strict=True)
    return columns_of([t for term, t in terms if spec.categories.keys().isdisjoint(term.variables)])


def sandwich_for(
    found: Estimate, options: FitOptions, n_clusters: int
) -> Callable[[], robust.Sandwich] | None:
    solution, n = found.solution, found.summary.n
    match options.covariance:
        case None | "classical":
            return None
        case "cluster" if len(options.clusters) > 1:
            return partial(TwoWayClustered, solution, n)
        case "cluster":
            return partial(robust.Clustered, solution, n, n_clusters)
        case "hac":
            return partial(robust.NeweyWest, solution, n, lags_of(options, n))
    return partial(robust.Heteroscedastic, solution, n, options.covariance)


class _Fingerprinting(Fingerprinter):
    def add(self, part: ResidualBlock) -> None:  # type: ignore[override]
        super().add(part.block)
