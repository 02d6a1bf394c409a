"""prepared rows → levels → slopes and effects → evidence → state."""

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np

from fitline import memory
from fitline.design.dataset import Dataset, OnePartition, Partitions, T
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.target_scale import check_scale
from fitline.engine.absorb.effects import Effects
from fitline.engine.absorb.panel import Panel
from fitline.engine.absorb.precision import precision_of
from fitline.engine.bordered import dense
from fitline.engine.inference.coefficients import standard_errors
from fitline.engine.linalg import Matrix, as_triangle, sum_of_squares
from fitline.errors import InvalidError, TooLargeError
from fitline.fitting.absorbed.evidence import (
    as_sent,
    checked_sample,
    judged_on_slopes,
    with_factors,
)
from fitline.fitting.absorbed.held_out import cv_scores, test_scores
from fitline.fitting.absorbed.order import newey_west, order_of
from fitline.fitting.absorbed.within_fit import WithinFit
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimation import gather_evidence, lags_of
from fitline.fitting.estimators import Estimator
from fitline.fitting.groupings import groupings
from fitline.fitting.order import in_order
from fitline.fitting.preparation import Prepared, check_clusters
from fitline.fitting.results import assemble
from fitline.fitting.state import Absorption, Fitted
from fitline.limits import MAX_HELD_CELLS, MAX_LEVEL_CELLS
from fitline.wording import count, quoted


def fit_absorbed(dataset: Dataset, prepared: Prepared, estimator: Estimator) -> Fitted:
    """The rows are in memory."""
    (sent, frame), options = _with_levels(dataset, prepared), estimator.options
    progress = estimator.progress
    spec = sent.spec
    panel = Panel(
        list(sent.absorbed.values()), [len(f.levels) for f in spec.absorbed], sent.weights
    )
    _check_feasible(sent, panel, prepared, estimator)
    prepared = replace(prepared, rows=DesignRows(spec, OnePartition(sent), progress))
    fit = WithinFit.of(sent, panel, options, progress)
    precision, leverage = precision_of(fit.absorber)

    rows, n = DesignRows(spec, OnePartition(fit.rows), progress), len(fit.rows)
    evidence = gather_evidence(fit.found, rows, prepared.n_clusters, n)
    check_scale(spec, options.scale, evidence.smearing)
    order, series = order_of(fit, frame, prepared.order)
    if (positions := order.positions) is not None:
        evidence = in_order(replace(fit.found, evidence=evidence), rows, positions)
    if series and evidence.sandwich and options.covariance == "hac":
        evidence = replace(evidence, sandwich=newey_west(fit, series, options.lags))
    others = groupings(spec, dataset, prepared.rows.partitions, len(sent), None)
    sample, variables = checked_sample(fit, positions)
    evidence = replace(as_sent(evidence, fit, leverage, sample), variables=variables)
    found = replace(
        fit.found, evidence=replace(evidence, groupings=with_factors(others, fit, positions))
    )

    tested, test_caveats = test_scores(fit, found, prepared)
    crossed, cv_caveats = cv_scores(fit, found, prepared)
    caveats = [one for one in prepared.caveats if one not in prepared.order.caveats]
    caveats += [*order.caveats, *_caveats(fit), *test_caveats, *cv_caveats]
    dropped = prepared.rows_dropped + len(sent) - n
    prepared = replace(prepared, rows=rows, order=order, caveats=caveats, rows_dropped=dropped)
    fitted = assemble(prepared, found, evidence.fingerprint, test_scores=tested, cv_scores=crossed)
    if series and (unasked := fitted.robust_errors) and unasked.covariance == "hac":
        covariance = newey_west(fit, series, unasked.lags).covariance()
        errors = standard_errors(found.solution.line, covariance)
        unasked = replace(unasked, std_errors=errors, df=covariance.df)
        fitted = fitted.model_copy(update={"robust_errors": unasked})
    faults = tuple(judged_on_slopes(fault, fit, evidence.points) for fault in fitted.faults)
    fitted = fitted.model_copy(update={"faults": faults})
    of_columns = np.ascontiguousarray(fit.within.effects[:, :-1])
    return _with_effects(
        fitted, fit, replace(fit.effects, of_columns=of_columns, precision=precision)
    )


def _only(partitions: Partitions[T]) -> T:
    assert isinstance(partitions, OnePartition)
    return partitions.part  # type: ignore[no-any-return]


def _with_levels(dataset: Dataset, prepared: Prepared) -> tuple[Encoded, Frame]:
    rows, frame = (
        _only(prepared.rows.partitions),
        _only(dataset.parts(None).map(attrgetter("frame"))),
    )
    if len(rows) < len(frame):
        frame = frame.where(np.isin(frame.rows + frame.offset, rows.rows))
    factors, codes = zip(*(factor.learnt(frame) for factor in rows.spec.absorbed), strict=True)
    return replace(
        rows, spec=replace(rows.spec, absorbed=factors), absorbed=dict(enumerate(codes))
    ), frame


def _check_feasible(sent: Encoded, panel: Panel, prepared: Prepared, estimator: Estimator) -> None:
    spec, options, n = sent.spec, estimator.options, int(panel.kept.sum())
    width, n_levels = len(spec.column_names) + 1, sum(panel.sizes)
    if n == 0:
        raise InvalidError(
            "too_few_rows",
            f"The effects of {quoted(one.spelt() for one in spec.absorbed)} fit every row exactly, "
            "since each is the only row left of some level. Absorb fewer factors, or coarser ones.",
        )
    for size, unit, most in (
        (len(sent), "row", MAX_HELD_CELLS),
        (n_levels, "level", MAX_LEVEL_CELLS),
    ):
        if size * width > most:
            raise TooLargeError(
                "design_too_large",
                f"With absorbed effects, {count(size, unit)} by {count(width, 'column')} is over "
                f"the limit of {most:,} numbers. Use fewer terms, or move a category after the |.",
            )
    numbers = len(sent) * (3 * width + 6 * len(panel.sizes) + 8) + 4 * n_levels * width
    memory.require(8 * numbers, "Absorbing the effects", "Use fewer terms, factors or rows.")
    clusters = zip(prepared.cluster_sizes, (sent.clusters, sent.second_clusters), strict=False)
    left = {
        name: np.count_nonzero(np.bincount(c[panel.kept])) for name, c in clusters if c is not None
    }
    if left:
        check_clusters({name: int(size) for name, size in left.items()}, n, width, in_memory=True)
    if options.covariance == "hac" and lags_of(options, n) >= n:
        detail = f"`lags` is {options.lags}, but only {count(n, 'row')} are no singletons."
        raise InvalidError("too_few_rows", f"{detail} Lower it.")


def _caveats(fit: WithinFit) -> Iterator[Caveat]:
    effects, factors = fit.effects, fit.sent.spec.absorbed
    if singletons := len(fit.sent) - len(fit.rows):
        yield caveat("singletons_dropped", rows=singletons)
    if split := [(factors[k].spelt(), effects.n_sets(k)) for k in effects.split_factors]:
        yield caveat("disconnected_sets", factors=split)


def _with_effects(fitted: Fitted, fit: WithinFit, effects: Effects) -> Fitted:
    """From a fit through the origin to a model of the average level, with an intercept."""
    equation, statistics, found = fitted.equation, fitted.statistics, fit.found

    def with_mean(factor: Matrix, variance: float) -> Matrix:
        mean = np.sqrt(variance / found.summary.weight_sum) * np.eye(len(factor), 1)
        return as_triangle(np.hstack([mean, factor]))

    inference = equation.inference
    if inference and (robust := inference.robust):
        robust = replace(robust, factor=with_mean(robust.factor, inference.error_variance))
        inference = replace(inference, robust=robust)
    df, singletons = found.solution.absorbed.whole, len(fit.sent) - len(fit.rows)
    equation = replace(
        equation,
        **vars(fit.line),
        hat=None if equation.hat is None else with_mean(dense(equation.hat), 1.0),
        inference=inference,
        absorbed=Absorption(effects, df, singletons, found.factor.tss),
    )
    tss = _total_squares(fit)
    ess, rank = max(tss - found.solution.rss, 0.0), found.factor.rank + 1
    parts = {
        "equation": equation,
        "statistics": replace(statistics, tss=tss, ess=ess, rank=rank),
        "caveats": tuple(_reworded(fitted.caveats, varies=tss > 0)),
    }
    return fitted.model_copy(update=parts)


def _total_squares(fit: WithinFit) -> float:
    y, weights = fit.sent.y[fit.panel.kept], fit.rows.weights
    y -= y[0]
    y -= np.average(y, weights=weights)
    return sum_of_squares(y if weights is None else y * np.sqrt(weights))


def _reworded(caveats: tuple[Caveat, ...], *, varies: bool) -> Iterator[Caveat]:
    for one in caveats:
        if one.kind == "aliased_terms" or (one.kind == "constant_target" and varies):
            yield caveat(f"{one.kind}/absorbed", **one.facts)
        elif one.kind != "uncentred_r2":
            yield one
