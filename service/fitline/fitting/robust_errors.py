"""Robust standard errors that nobody asked for, where a finding rejects the classical ones."""

from collections.abc import Sequence
from dataclasses import replace

from fitline.contract.options import SOLVERS
from fitline.engine.inference.coefficients import standard_errors
from fitline.engine.inference.covariance import KNOWN_VARIANCE
from fitline.engine.inference.robust import Sandwich
from fitline.engine.residuals import collect
from fitline.fitting.estimation import Estimate, sandwich_for
from fitline.fitting.order import newey_west, whole
from fitline.fitting.preparation import MAX_CLUSTER_SUMS, Prepared
from fitline.fitting.state import Fault, RobustErrors

# Multiplications. Past this they would take seconds, and are left to the finding's remedy.
_MOST_WORK = 10**10


def robust_errors(
    prepared: Prepared, found: Estimate, faults: Sequence[Fault]
) -> RobustErrors | None:
    """What a refit with the findings' covariance would give, for one more pass over the rows."""
    options, evidence = found.options, found.evidence
    wanted = next((fault.facts["errors"] for fault in faults if "errors" in fault.facts), None)
    unasked = options.covariance is None and "covariance" in SOLVERS[options.solver]
    if not (wanted and unasked and evidence and found.covariance):
        return None
    rows, kind, size = prepared.rows.under(found.spec), wanted["covariance"], found.factor.size
    grouping = next((g for g in evidence.groupings if g.column == wanted.get("cluster")), None)
    n_clusters = grouping.size if grouping else 0
    # Newey-West writes out a wide category's columns, which the fit itself did not.
    written_out = found.summary.n if kind == "hac" and found.spec.coded_terms else 0
    if (size + n_clusters + written_out) * size**2 > _MOST_WORK:
        return None
    if n_clusters * size > MAX_CLUSTER_SUMS:
        return None
    if grouping:
        rows = replace(rows, partitions=rows.partitions.map(grouping.clustered))
        absorbed = replace(found.solution.absorbed, clustered=grouping.absorbed_df)
        found = replace(found, solution=replace(found.solution, absorbed=absorbed))
    start = sandwich_for(found, options.model_copy(update=wanted), n_clusters)
    assert start is not None
    if kind == "hac" and (positions := prepared.order.positions) is not None:
        sandwich: Sandwich = newey_west(found, whole(rows), positions, wanted["lags"])
    else:
        (sandwich,) = collect(found.working(rows), found.solution, [start])
    covariance = sandwich.covariance()
    errors = standard_errors(found.solution.line, covariance)
    df = KNOWN_VARIANCE if found.variance_is_known else covariance.df
    return RobustErrors(kind, errors, df, wanted.get("cluster"), wanted.get("lags"))
