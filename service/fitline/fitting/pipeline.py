"""dataset → prepared rows → summary → estimate → evidence → state."""

from dataclasses import replace

from fitline.design.dataset import Dataset
from fitline.design.growth import restated
from fitline.design.target_scale import check_scale
from fitline.engine.exposure import exposure_after_append
from fitline.engine.hashing import Fingerprinter
from fitline.engine.mm.solve import RobustSolution
from fitline.engine.solvers.ols import WELL_CONDITIONED, expected_digits
from fitline.engine.summary import merge_all, summarise
from fitline.engine.validation import summarise_folds
from fitline.fitting.absorbed.pipeline import fit_absorbed
from fitline.fitting.calibration import after_append
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import (
    estimate,
    gather_evidence,
    sample_stride,
)
from fitline.fitting.estimators import Estimator, for_design
from fitline.fitting.families import with_family
from fitline.fitting.groupings import groupings
from fitline.fitting.groups.pipeline import append_groups, fit_groups
from fitline.fitting.order import in_order
from fitline.fitting.preparation import Prepared, check_enough_rows, check_feasible, prepare
from fitline.fitting.profile import with_grown_profile, with_profile
from fitline.fitting.remedies.sample import Sampling
from fitline.fitting.results import assemble
from fitline.fitting.robust import on_kept_rows, with_all_rows
from fitline.fitting.smearing import smearing_after_append
from fitline.fitting.state import Fitted
from fitline.fitting.validation import cross_validate, score_test_rows

# A streamed fit holds about this many residuals for their quantiles.
MOST_STREAMED_RESIDUALS = 1_000_000
_PROMISED_DIGITS = 10


def fit(dataset: Dataset, estimator: Estimator) -> Fitted:
    prepared = prepare(dataset, estimator)
    estimator = for_design(estimator, prepared.rows.spec)
    check_feasible(prepared, estimator, dataset.in_memory)
    if prepared.rows.spec.absorbed:
        return with_profile(fit_absorbed(dataset, prepared, estimator), prepared)
    if prepared.rows.spec.by:
        return with_profile(fit_groups(dataset, prepared, estimator), prepared)
    return _fit(dataset, prepared, estimator)


def _fit(dataset: Dataset, prepared: Prepared, estimator: Estimator) -> Fitted:
    rows, held_out, k = prepared.rows, prepared.held_out, estimator.options.cv
    folds = summarise_folds(rows) if k or estimator.tunes else {}
    each_fold = list(folds.values())
    summary = merge_all(each_fold) if estimator.tunes else prepared.summary or summarise(rows)
    found = estimate(estimator, rows.spec, summary, rows, each_fold)

    most = prepared.n if dataset.in_memory else MOST_STREAMED_RESIDUALS
    whole, checked, positions = found, rows.under(found.spec), prepared.order.positions
    if is_robust := isinstance(found.solution, RobustSolution):
        found, checked, positions = on_kept_rows(whole, checked, positions)
    sampling = Sampling.of(checked, sample_stride(found))
    evidence = gather_evidence(found, sampling, prepared.n_clusters, most)
    groups = groupings(found.spec, dataset, checked.partitions, found.summary.n, positions)
    variables = sampling.at(evidence.sample.rows)
    found = replace(found, evidence=replace(evidence, groupings=groups, variables=variables))
    spec, scale = found.spec, estimator.options.scale
    check_scale(spec, scale, evidence.smearing)
    if positions is not None:
        found = replace(found, evidence=in_order(found, checked, positions))
    n_test = prepared.n_held_out
    tested, test_caveats = score_test_rows(found, held_out, n_test) if held_out else (None, [])
    crossed, cv_caveats = cross_validate(found, rows, folds, prepared.split) if k else (None, [])
    prepared = replace(prepared, caveats=[*prepared.caveats, *test_caveats, *cv_caveats])
    fitted = assemble(prepared, found, evidence.fingerprint, test_scores=tested, cv_scores=crossed)
    if is_robust:
        fitted = with_all_rows(fitted, found, whole, rows)
    elif found.family:
        fitted = with_family(fitted, found, rows.under(spec))
    return with_profile(fitted, prepared, None if is_robust else evidence.left_out.optimism())


def append(
    earlier: Fitted, dataset: Dataset, estimator: Estimator, caveats: list[Caveat]
) -> Fitted:
    """As one fit of the earlier rows and these, less whatever needs the earlier residuals."""
    prepared, state = prepare(dataset, estimator, earlier.design), earlier.state
    rows, spec = prepared.rows, prepared.rows.spec
    estimator = for_design(estimator, spec)
    check_enough_rows(spec, state.n + prepared.n, estimator)
    before = restated(state.summary, earlier.design, spec)
    added = summarise(rows)
    found = estimate(estimator, spec, before.merged(added), None)
    exposure = exposure_after_append(earlier.exposure, found.summary, added, rows)

    calibration, of_intervals = after_append(earlier, found, rows)
    caveats, factor = [*prepared.caveats, *caveats, *of_intervals], found.factor
    refines = found.holds("least_squares") and factor.tss and factor.conditioning > WELL_CONDITIONED
    if refines and (digits := expected_digits(factor, found.solution)) < _PROMISED_DIGITS:
        caveats.append(caveat("reduced_precision", digits=digits))
    sent, dropped = state.rows_sent + prepared.rows_sent, state.rows_dropped + prepared.rows_dropped
    prepared = replace(prepared, rows_sent=sent, rows_dropped=dropped, caveats=caveats)
    fingerprint = state.fingerprint + rows.run(Fingerprinter).total
    fitted = assemble(prepared, found, fingerprint, exposure, calibration=calibration)
    smearing = smearing_after_append(earlier.equation, before, found, rows)
    equation = replace(fitted.equation, smearing=smearing, unseen=earlier.default_unseen)
    centres = prepared.totals.after_append(
        spec, prepared.n, earlier.design, earlier.centres, state.n
    )
    fitted = fitted.model_copy(update={"equation": equation, "centres": centres})
    if spec.by:
        fitted = append_groups(earlier, fitted, prepared, estimator.options)
    return with_grown_profile(fitted, prepared, earlier, before)
