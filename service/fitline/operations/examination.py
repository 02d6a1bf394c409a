"""The second reading of the rows: everything that needs their residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from fitline.contract.options import FitOptions
from fitline.design.spec import DesignSpec
from fitline.design.target_scale import Smearing
from fitline.engine.blocks import Block, RowSource
from fitline.engine.diagnostics.influence import InfluenceScale
from fitline.engine.diagnostics.residual_tests import ResidualSums
from fitline.engine.diagnostics.samples import (
    AssessmentSample,
    Points,
    PointSample,
    ResidualDistribution,
)
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference import robust
from fitline.engine.inference.smearing import SmearingSums
from fitline.engine.linalg import Vector
from fitline.engine.residuals import Collector, ResidualBlock, collect
from fitline.errors import InvalidError
from fitline.operations.estimation import Estimate, check_held
from fitline.operations.values import finite
from fitline.parallel import meanwhile
from fitline.wording import count, quote


@dataclass(frozen=True)
class Evidence:
    sums: ResidualSums
    points: Points
    ordered: Callable[[], Vector]  # the scaled residuals, or a sample of them
    sample: Block
    fingerprint: Fingerprint
    sandwich: robust.Sandwich | None
    smearing: Smearing | None


def influence_scale(found: Estimate) -> InfluenceScale:
    shrinkage = found.solution.shrinkage
    parameters = shrinkage.effective_df if shrinkage else float(found.factor.rank)
    return InfluenceScale(found.solution.rss, parameters, found.summary.n - parameters)


def lags_of(options: FitOptions, n: int) -> int:
    return robust.default_lags(n) if options.lags is None else options.lags


def check_covariance(spec: DesignSpec, n: int, n_clusters: int, options: FitOptions) -> None:
    size = len(spec.column_names) + 1
    if options.covariance == "cluster":
        if n_clusters < 2:
            raise InvalidError(
                "too_few_clusters",
                f"Every row has the same value of {quote(options.cluster)}. Clustered errors "
                "need at least two groups, and should have thirty or more.",
            )
        check_held(n_clusters * size, "clustering", "Use fewer terms, or `covariance: hc1`.")
    if options.covariance == "hac" and lags_of(options, n) >= n:
        detail = f"`lags` is {options.lags}, but there are only {count(n, 'row')}. Lower it."
        raise InvalidError("too_few_rows", detail)


def examine(
    found: Estimate,
    source: RowSource,
    options: FitOptions,
    n_clusters: int = 0,
    most_residuals: int | None = None,
) -> Evidence:
    """`most_residuals` bounds how many are held for their quantiles; by default all are."""
    solution, n = found.solution, found.summary.n
    makers: dict[str, Callable[[], Collector]] = {
        "sums": partial(ResidualSums, found.factor, solution),
        "points": partial(PointSample, n, influence_scale(found), float(solution.line.shift[-1])),
        "distribution": partial(ResidualDistribution, n, most_residuals or n),
        "sample": partial(AssessmentSample, n, found.factor.rank),
        "fingerprint": _Fingerprinting,
    }
    if (
        solution.is_least_squares
        and solution.rss > 0
        and (maker := _sandwich(found, options, n_clusters))
    ):
        makers["sandwich"] = maker
    if found.spec.target.operation in ("log", "log1p", "sqrt"):
        makers["smearing"] = SmearingSums
    seen = dict(zip(makers, collect(source, solution, list(makers.values())), strict=True))
    # Sorting a number takes about as long as reading ten.
    ordered = meanwhile(seen["distribution"].ordered, 10 * min(n, most_residuals or n))
    smearing = None
    if "smearing" in seen:
        error, square, exponential = (seen["smearing"].sums / n).tolist()
        smearing = Smearing(error, square, finite(exponential))
    return Evidence(
        sums=seen["sums"],
        points=seen["points"].points(),
        ordered=ordered,
        sample=seen["sample"].block(),
        fingerprint=seen["fingerprint"].total,
        sandwich=seen.get("sandwich"),
        smearing=smearing,
    )


def _sandwich(
    found: Estimate, options: FitOptions, n_clusters: int
) -> Callable[[], robust.Sandwich] | None:
    solution, n = found.solution, found.summary.n
    match options.covariance:
        case None | "classical":
            return None
        case "cluster":
            return partial(robust.Clustered, solution, n, n_clusters)
        case "hac":
            return partial(robust.NeweyWest, solution, n, lags_of(options, n))
    return partial(robust.Heteroscedastic, solution, n, options.covariance)


class _Fingerprinting:
    def __init__(self) -> None:
        self.total = Fingerprint()

    def add(self, part: ResidualBlock) -> None:
        self.total += Fingerprint.of(part.block)

    def merge(self, later: Self) -> None:
        self.total += later.total
