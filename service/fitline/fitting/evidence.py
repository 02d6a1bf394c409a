"""The second reading of the rows: everything that needs their residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fitline.contract.options import FitOptions
from fitline.design.target_scale import Smearing
from fitline.engine.blocks import Block, RowSource
from fitline.engine.diagnostics.residual_tests import ResidualSums
from fitline.engine.diagnostics.samples import (
    AssessmentSample,
    Points,
    PointSample,
    ResidualDistribution,
)
from fitline.engine.hashing import Fingerprint, Fingerprinter
from fitline.engine.inference import robust
from fitline.engine.inference.errors import SmearingSums
from fitline.engine.linalg import Vector, finite
from fitline.engine.residuals import Collector, ResidualBlock, collect
from fitline.fitting.estimation import Estimate
from fitline.parallel import meanwhile


@dataclass(frozen=True)
class Evidence:
    sums: ResidualSums
    points: Points
    ordered: Callable[[], Vector]  # the scaled residuals, or a sample of them
    sample: Block
    fingerprint: Fingerprint
    sandwich: robust.Sandwich | None
    smearing: Smearing | None


def lags_of(options: FitOptions, n: int) -> int:
    return robust.default_lags(n) if options.lags is None else options.lags


def gather_evidence(found: Estimate, rows: RowSource, n_clusters: int, most: int) -> Evidence:
    """About `most` residuals are held for their quantiles."""
    solution, n = found.solution, found.summary.n
    makers: dict[str, Callable[[], Collector]] = {
        "sums": partial(ResidualSums, found.factor, solution),
        "points": partial(PointSample, n, found.influence, float(solution.line.shift[-1])),
        "distribution": partial(ResidualDistribution, n, most),
        "sample": partial(AssessmentSample, n, found.factor.rank),
        "fingerprint": _Fingerprinting,
    }
    robust_errors = found.holds("least_squares") and solution.rss > 0
    if robust_errors and (maker := _sandwich(found, n_clusters)):
        makers["sandwich"] = maker
    if found.spec.target.operation in ("log", "log1p", "sqrt"):
        makers["smearing"] = SmearingSums
    seen = dict(zip(makers, collect(rows, solution, list(makers.values())), strict=True))
    # Sorting a number takes about as long as reading ten.
    ordered = meanwhile(seen["distribution"].ordered, 10 * min(n, most))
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


def _sandwich(found: Estimate, n_clusters: int) -> Callable[[], robust.Sandwich] | None:
    solution, n, options = found.solution, found.summary.n, found.estimator.options
    match options.covariance:
        case None | "classical":
            return None
        case "cluster":
            return partial(robust.Clustered, solution, n, n_clusters)
        case "hac":
            return partial(robust.NeweyWest, solution, n, lags_of(options, n))
    return partial(robust.Heteroscedastic, solution, n, options.covariance)


class _Fingerprinting(Fingerprinter):
    def add(self, part: ResidualBlock) -> None:  # type: ignore[override]
        super().add(part.block)
