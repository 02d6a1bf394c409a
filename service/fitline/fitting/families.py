"""What a family's fit stores beside its coefficients: deviances, the likelihood and scores."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.families import irls
from fitline.engine.families.family import Family
from fitline.engine.families.scores import DevianceSums
from fitline.engine.families.steps import PlainStep
from fitline.engine.families.working import Working, weighted_sum
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference.covariance import FTest
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Indices, Matrix, finite
from fitline.engine.reweighted import Reweighted
from fitline.engine.summary import summarise
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import Estimate
from fitline.fitting.state import FamilyStatistics, Fitted
from fitline.fitting.validation import scores_of


def with_family(fitted: Fitted, found: Estimate, rows: RowSource) -> Fitted:
    """The evidence came from the working rows. One more pass puts the target's own in."""
    family, sample = found.family, fitted.sample
    assert family is not None
    assert sample is not None
    null = _null_eta(family, found, rows)
    start = partial(_Totals, Working(family, found.solution.line), null, np.array(sample.rows))
    totals = rows.run(start)
    sums, inference = totals.sums, fitted.equation.inference
    statistics = FamilyStatistics(
        scores=scores_of(totals.errors, found.summary.n, "sent", sums)[0],
        pearson=found.solution.rss,
        null_deviance=finite(totals.null_deviance),
        log_likelihood=finite(family.log_likelihood(sums.deviance, totals.saturated, sums.weight))
        if found.solution.rss > 0 or not family.has_dispersion
        else None,
        dispersion=inference.error_variance if inference else None,
    )
    overall = fitted.statistics.f_statistic
    if (test := _against_null(found, totals.null_deviance - sums.deviance)) is not None:
        overall = finite(test.statistic)
    actual, means = np.hstack(totals.points)
    changes = {"family": statistics, "mae": statistics.scores.mae, "f_statistic": overall}
    parts = {
        "statistics": replace(fitted.statistics, **changes, ess=None),  # type: ignore[arg-type]
        "state": replace(fitted.state, hashes=totals.fingerprint.spelt),
        "sample": replace(sample, actual=actual, fitted=means),
        "caveats": (*fitted.caveats, *_caveats(family, totals)),
    }
    return fitted.model_copy(update=parts)


def _null_eta(family: Family, found: Estimate, rows: RowSource) -> float:
    """The intercept of the model that has only that and the offsets."""
    if not found.spec.intercept:
        return 0.0
    if not found.spec.offsets:
        return float(family.link(found.summary.means[-1:])[0])
    bare = Reweighted(rows, _without_columns)
    problem = irls.Problem(family, bare, summarise(bare), np.zeros(1))
    return irls.maximise(problem, PlainStep(problem.plain, True), 1e-7).solution.line.intercept


def _without_columns(block: Block) -> Block:
    return Block(block.rows, [], block.y, block.weights, offset=block.offset)


def _against_null(found: Estimate, gain: float) -> FTest | None:
    """The likelihood ratio's test, where the model's own variance is trusted."""
    df, covariance = found.factor.rank - found.spec.intercept, found.covariance
    if not found.holds("likelihood") or found.sandwich or not covariance or not df:
        return None
    variance = found.error_variance
    return FTest(max(gain, 0.0) / df / variance, df, covariance.df) if variance else None


def _caveats(family: Family, totals: "_Totals") -> Iterator[Caveat]:
    if math.isnan(totals.saturated):
        yield caveat(f"not_counts/{family.name}")


class _Totals:
    def __init__(self, working: Working, null_eta: float, shown: Indices) -> None:
        self.working, self.null_eta, self.shown = working, null_eta, shown
        self.sums, self.errors, self.fingerprint = DevianceSums(), ErrorSums(), Fingerprint()
        self.null_deviance = self.saturated = 0.0
        self.points: list[Matrix] = []  # the target and the mean of each row in `shown`

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, block: Block) -> None:
        family, y, eta = self.working.family, block.y, self.working.eta(block)
        means, offset = family.mean(eta), np.zeros(1) if block.offset is None else block.offset
        self.sums += DevianceSums.of(family, y, eta, block.weights)
        self.errors.merge(ErrorSums.of(y, means, block.weights))
        self.null_deviance += weighted_sum(block, family.deviance(y, self.null_eta + offset))
        weights = np.ones(len(y)) if block.weights is None else block.weights
        self.saturated += family.saturated(y, weights)
        self.fingerprint += Fingerprint.of(block)
        places = np.minimum(np.searchsorted(block.rows, self.shown), len(y) - 1)
        if len(places := places[block.rows[places] == self.shown]):
            self.points.append(np.array([y[places], means[places]]))

    def merge(self, later: Self) -> None:
        if later.errors.n:
            self.errors.merge(later.errors)
        for name in ("sums", "fingerprint", "null_deviance", "saturated", "points"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
