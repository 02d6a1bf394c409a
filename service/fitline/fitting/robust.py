"""A robust fit is checked on the rows that it kept, and scored and calibrated on all of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fitline.design.dataset import add_up
from fitline.design.encoding import Encoded
from fitline.engine.blocks import Block
from fitline.engine.bordered import Root, contiguous, dense
from fitline.engine.calibration import FEWEST_ROWS, Calibration, Predicted, calibrate
from fitline.engine.factor import factorise
from fitline.engine.inference.anova import overall_test
from fitline.engine.inference.covariance import Covariance, classical
from fitline.engine.left_out import MOST_LEVERAGE, leading_columns
from fitline.engine.linalg import Indices, Mask, Vector, as_triangle, finite
from fitline.engine.mm.passes import Weigher
from fitline.engine.mm.solve import RobustSolution
from fitline.engine.quadratic import QuadraticForm
from fitline.engine.reweighted import linear_predictor
from fitline.engine.shifted import ShiftedBlock
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimation import Estimate, gather_evidence
from fitline.fitting.state import Fitted, Robust

# True of the rows that were kept, but not of the model.
_OF_KEPT_ROWS = ("exact_fit", "constant_target")


@dataclass(frozen=True)
class _KeptRows(Estimate):
    solution: RobustSolution

    @cached_property
    def covariance(self) -> Covariance | None:
        fit = self.solution.fit
        if fit.exact and not fit.n_set_aside:
            return classical(self.solution.hat, 0.0, self.df_resid)
        return self.solution.covariance


def on_kept_rows(
    whole: Estimate, rows: DesignRows, positions: Indices | None
) -> tuple[Estimate, DesignRows, Indices | None]:
    """The same line, its rows and their order in time, as if those set aside had not been sent."""
    solution = whole.solution
    assert isinstance(solution, RobustSolution)
    line, factor = solution.line, factorise(solution.kept, whole.spec.intercept)
    rss = 0.0 if solution.fit.exact else factor.least_rss + factor.excess_rss(line.theta)
    kept = replace(solution, rss=rss, hat=factor.inverse)
    found = _KeptRows(whole.estimator, whole.spec, solution.kept, factor, kept, whole.spec, None)
    if not solution.fit.n_set_aside:
        return found, rows, positions
    weigher = Weigher(line, solution.fit.scale)
    if positions is not None:
        keeps = np.concatenate(add_up(rows.partitions, partial(_listed, weigher))[0])
        positions = (np.cumsum(keeps) - 1)[positions[keeps[positions]]]
    return found, replace(rows, partitions=rows.partitions.map(partial(_kept, weigher))), positions


def _keeps(weigher: Weigher, encoded: Encoded) -> Mask:
    return np.concatenate([np.zeros(0), *map(weigher.weights, encoded.blocks())]) > 0


def _listed(weigher: Weigher, encoded: Encoded) -> dict[int, list[Mask]]:
    return {0: [_keeps(weigher, encoded)]}


def _kept(weigher: Weigher, encoded: Encoded) -> Encoded:
    return encoded.where(_keeps(weigher, encoded))


def with_all_rows(fitted: Fitted, kept: Estimate, whole: Estimate, rows: DesignRows) -> Fitted:
    """`fitted` was assembled from the rows that were `kept`."""
    solution, summary, factor = whole.solution, whole.summary, whole.factor
    assert isinstance(solution, RobustSolution)
    evidence = gather_evidence(whole, rows, 0, 1)
    state = replace(
        fitted.state,
        r=contiguous(summary.root),
        shift=summary.shift,
        n=summary.n,
        log_weight_sum=summary.log_weight_sum,
        hashes=evidence.fingerprint.spelt,
        exposure=evidence.exposure,
    )
    inference, test = fitted.equation.inference, None
    if inference and (covariance := solution.covariance):
        robust = Robust(as_triangle(dense(covariance.factor)), covariance.blind)
        inference = replace(inference, robust=robust)
        test = overall_test(factor, solution, covariance)
    equation = replace(
        fitted.equation,
        influence=whole.influence,
        inference=inference,
        dependencies=factor.dependencies,
        unestimated=tuple((factor.aliased - 1).tolist()),
        mean_weight=summary.weight_sum / summary.n if whole.spec.weights else 1.0,
    )
    statistics = replace(
        fitted.statistics,
        tss=factor.tss,
        ess=finite(factor.tss - solution.rss),
        mae=finite(evidence.sums.absolute / summary.n),
        rank=factor.rank,
        covariance="mm" if inference else None,
        f_statistic=finite(test.statistic) if test else None,
    )
    untrue = _OF_KEPT_ROWS if solution.fit.n_set_aside else ()
    parts = {
        "state": state,
        "equation": equation,
        "statistics": statistics,
        "caveats": tuple(one for one in fitted.caveats if one.code not in untrue),
        "calibration": _calibration(kept, solution, evidence.sample),
        "robust_fit": solution.fit,
    }
    return fitted.model_copy(update=parts)


@np.errstate(all="ignore")
def _calibration(kept: Estimate, whole: RobustSolution, sample: Block) -> Calibration | None:
    """New rows are wrong as often as these were, so every row's error counts. Only the kept rows
    shape the intervals, or a few wild errors would widen them for all."""
    line, columns = whole.line, leading_columns(kept.summary, whole)
    keeps = Weigher(line, whole.fit.scale).weights(sample) > 0
    own, plain = (_leverage(sample, line.shift, hat) for hat in (kept.solution.hat, whole.hat))
    own[~keeps] = 0.0  # A row that was set aside has been left out already.
    usable = (own < MOST_LEVERAGE) & (plain < MOST_LEVERAGE) | ~keeps
    if whole.fit.exact or (keeps & usable).sum() < FEWEST_ROWS:
        return None
    fitted = linear_predictor(sample, line)
    weights = np.ones(len(fitted)) if sample.weights is None else sample.weights
    leverage = plain / (1 - np.minimum(plain, MOST_LEVERAGE)) / weights
    rows = Predicted(fitted, leverage, weights, sample.design_columns(columns.tolist()))
    errors = (sample.y - fitted) / (1 - own)
    calibration = calibrate(rows.take(usable), errors[usable], columns, usual=keeps[usable])
    return calibration if calibration.is_valid(kept.summary.n_columns) else None


def _leverage(block: Block, shift: Vector, hat: Root) -> Vector:
    leverage = np.empty(len(block.y))
    QuadraticForm(hat, block.coded).of_tile(ShiftedBlock(block, shift), out=leverage)
    return leverage
