"""What a family's fit stores beside its coefficients: deviances, the likelihood and scores."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.bordered import Root, dense
from fitline.engine.exposure import LONE_LEVERAGE, Leverages, exposure, has_few_rows
from fitline.engine.families import irls
from fitline.engine.families.family import Family
from fitline.engine.families.intervals import Outcomes
from fitline.engine.families.sample import HeldRows, draw_rows
from fitline.engine.families.scores import DevianceSums
from fitline.engine.families.steps import PlainStep
from fitline.engine.families.term_tests import deviance_gains
from fitline.engine.families.working import Working, weighted_sum
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference.covariance import FTest
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Indices, Matrix, finite, sum_of_squares
from fitline.engine.reweighted import Reweighted
from fitline.engine.summary import summarise
from fitline.fitting.calibration import calibration_under_family
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import Estimate, exposing_hat
from fitline.fitting.estimators.families import MaximumLikelihood
from fitline.fitting.state import FamilyStatistics, Fitted
from fitline.fitting.validation import scores_of
from fitline.limits import MAX_MAGNITUDE

# Terms are tested by refitting while rows × coefficients × terms stays within this. With more rows
# Wald's test agrees.
_MOST_REFITTED_CELLS = 2_000_000


def with_family(fitted: Fitted, found: Estimate, rows: RowSource) -> Fitted:
    """The evidence came from the working rows. One more pass puts the target's own in."""
    family, sample = found.family, fitted.sample
    assert family is not None
    assert sample is not None
    null = _null_eta(family, found, rows)
    working, shown = Working(family, found.solution.line), np.array(sample.rows)
    hat = None if has_few_rows(found.summary) else exposing_hat(found)
    leverages = None if hat is None or _no_row_is_lone(found, hat) else hat
    totals = rows.run(partial(_Totals, working, null, shown, leverages))
    by_ratio = _anova_by_ratio(found, rows, fitted.diagnostics.anova)
    sums, inference = totals.sums, fitted.equation.inference
    whole = family.name == "poisson" and not math.isnan(totals.saturated)
    scores, nulls = scores_of(totals.errors, found.summary.n, "sent", sums)
    overflow = [one for one in nulls if one.kind == "undefined_metrics/overflow"]
    statistics = FamilyStatistics(
        scores=scores,
        whole=whole,
        pearson=found.solution.rss,
        null_deviance=finite(totals.null_deviance),
        log_likelihood=finite(family.log_likelihood(sums.deviance, totals.saturated, sums.weight))
        if found.solution.rss > 0 or not family.has_dispersion
        else None,
        dispersion=inference.error_variance if inference else None,
        terms_by_ratio=by_ratio is not None,
    )
    overall = fitted.statistics.f_statistic
    if (test := _against_null(found, totals.null_deviance - sums.deviance)) is not None:
        overall = finite(test.statistic)
    actual, means = np.hstack(totals.points)
    changes = {"family": statistics, "mae": statistics.scores.mae, "f_statistic": overall}
    # An export holds both the plain sums and the working ones.
    greatest = max(totals.leverages.greatest if totals.leverages else 0.0, sample.leverage.max())
    exposed = exposure(found.summary, greatest)
    parts: dict[str, Any] = {
        "statistics": replace(fitted.statistics, **changes, ess=None),  # type: ignore[arg-type]
        "state": replace(fitted.state, hashes=totals.fingerprint.spelt, exposure=exposed),
        "sample": replace(sample, actual=actual, fitted=np.minimum(means, MAX_MAGNITUDE)),
        "caveats": (*fitted.caveats, *overflow, *_caveats(family, found, totals)),
        "calibration": calibration_under_family(found, fitted.faults, Outcomes(family, whole)),
    }
    if by_ratio is not None:
        parts["diagnostics"] = replace(fitted.diagnostics, anova=by_ratio)
    return fitted.model_copy(update=parts)


def _no_row_is_lone(found: Estimate, hat: Root) -> bool:
    """Shown by the features' ranges alone, where the columns are just those features."""
    spec = found.spec
    if spec.weights or spec.column_names != spec.numeric_features or spec.categories:
        return False
    ends = np.array([(spec.input[n].low, spec.input[n].high) for n in spec.column_names], float)
    furthest = np.abs(ends.reshape(-1, 2).T - found.solution.line.shift[:-1]).max(axis=0)
    return sum_of_squares(np.append(1.0, furthest) @ np.abs(dense(hat))) < LONE_LEVERAGE


def _anova_by_ratio(found: Estimate, rows: RowSource, wald: Matrix | None) -> Matrix | None:
    estimator, terms, covariance = found.estimator, found.spec.engine_terms, found.covariance
    cells = found.summary.n * found.factor.size * len(terms)
    if wald is None or not _trusts_variance(found) or not 0 < cells <= _MOST_REFITTED_CELLS:
        return None
    assert isinstance(estimator, MaximumLikelihood)
    assert covariance is not None
    problem = estimator.problem(found.factor, HeldRows(draw_rows(rows, 1)))
    try:
        gains = deviance_gains(problem, found.factor, found.solution.line, terms)
    except irls.NoOptimumError:
        return None
    table = wald.copy()
    for row, gain in zip(table, gains, strict=True):
        if df := int(row[0]):
            test = FTest(gain / df / found.error_variance, df, covariance.df)
            row[1:] = gain, test.statistic, test.p_value
    return table


def _trusts_variance(found: Estimate) -> bool:
    """Whether likelihood ratios hold: the errors are classical, and nothing is penalised."""
    is_classical = found.holds("likelihood") and found.covariance and not found.sandwich
    return bool(is_classical and found.error_variance)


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
    df, covariance = found.factor.rank - found.spec.intercept, found.covariance
    if not _trusts_variance(found) or not covariance or not df:
        return None
    return FTest(max(gain, 0.0) / df / found.error_variance, df, covariance.df)


def _caveats(family: Family, found: Estimate, totals: "_Totals") -> Iterator[Caveat]:
    if math.isnan(totals.saturated):
        yield caveat(f"not_counts/{family.name}")
    elif found.holds("likelihood") and found.df_resid <= 1 + family.has_dispersion:
        yield caveat("undefined_statistic/aicc")


class _Totals:
    def __init__(self, working: Working, null_eta: float, shown: Indices, hat: Root | None) -> None:
        assert working.line is not None
        self.leverages = None if hat is None else Leverages(hat, working.line.shift)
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
        if self.leverages:
            self.leverages.add(block)
        places = np.minimum(np.searchsorted(block.rows, self.shown), len(y) - 1)
        if len(places := places[block.rows[places] == self.shown]):
            self.points.append(np.array([y[places], means[places]]))

    def merge(self, later: Self) -> None:
        if self.leverages and later.leverages:
            self.leverages.merge(later.leverages)
        if later.errors.n:
            self.errors.merge(later.errors)
        for name in ("sums", "fingerprint", "null_deviance", "saturated", "points"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
