"""One group's metrics and diagnostics, and the residuals of rows under their groups' models."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fitline.contract import diagnostics
from fitline.contract.base import Notice
from fitline.contract.diagnostics import Diagnostics, RowDiagnostics
from fitline.contract.metrics import TrainingMetrics
from fitline.design.replay import Replayed
from fitline.engine.diagnostics.collinearity import Overlap, correlations
from fitline.engine.factor import factorise
from fitline.engine.groups.checks import FAULTS, UNCHECKED
from fitline.engine.groups.lines import Cause
from fitline.engine.linalg import finite, finite_list
from fitline.fitting.caveats import caveat
from fitline.fitting.groups.caveats import why_borrowed
from fitline.fitting.groups.rows import Grouped
from fitline.fitting.groups.state import Groups
from fitline.model import Model
from fitline.model.answers import vif_level
from fitline.model.groups.answers import describe, findings_in
from fitline.operations.groups.listing import SHARED_WARNINGS, find_group, groups_in
from fitline.operations.groups.routing import leverages
from fitline.operations.rows import for_each_row
from fitline.wording import listing


def group_metrics(model: Model, labels: Sequence[str]) -> TrainingMetrics:
    groups, group = groups_in(model), find_group(model, labels)
    (described,) = describe(model, groups, np.array([group]))
    warnings = group_warnings(model, group)
    return TrainingMetrics(**model.identity, warnings=warnings, **dict(described.metrics))


def group_warnings(model: Model, group: int) -> list[Notice]:
    groups, notices = groups_in(model), model.warnings_with(*SHARED_WARNINGS)
    if cause := Cause(int(groups.lines.cause[group])):
        message = (
            f"This group has {why_borrowed(cause.name, groups.least_rows)}, so it borrows from the "
            "pooled rows of all groups. Tests, degrees of freedom and AIC are null."
        )
        return [Notice(code="groups_borrowed", message=message), *notices]
    if groups.lines.variance[group] == 0:
        return [caveat("exact_fit").notice(), *notices]
    return notices


@np.errstate(all="ignore")
def diagnose_group(model: Model, labels: Sequence[str]) -> Diagnostics:
    groups, group = groups_in(model), find_group(model, labels)
    states = groups.outcomes.state[group]
    skipped = [
        f"`{code}`" for code, state in zip(FAULTS, states, strict=True) if state == UNCHECKED
    ]
    message = (
        "A group keeps what its checks found, and not its residuals, so `residuals`, `influence` "
        "and `anova` are null or empty. Fit its rows alone to get them."
    )
    message += f" This group was not checked for {listing(skipped)}." * bool(skipped)
    return Diagnostics(
        **model.identity,
        warnings=[*group_warnings(model, group), Notice(code="rows_not_kept", message=message)],
        findings=findings_in(groups, group),
        collinearity=_collinearity(model, groups, group),
        residuals=model.checks.residuals,
        influence=[],
        anova=None,
    )


def _collinearity(model: Model, groups: Groups, group: int) -> diagnostics.Collinearity:
    spec, nothing = model.design, diagnostics.Correlation(terms=[], matrix=[])
    if groups.stack is None or groups.training.n[group] <= len(spec.column_names):
        return diagnostics.Collinearity(
            vif=[], correlation=nothing, condition_number=None, aliased=[]
        )
    summary = groups.stack.summary(group)
    factor = factorise(summary, spec.intercept)
    overlap = Overlap(factor, spec.engine_terms)
    matrix = correlations(summary, list(range(summary.n_columns)))
    return diagnostics.Collinearity(
        vif=[
            diagnostics.Vif(
                term=term,
                vif=finite(np.exp(one.log_vif)) if one.df else None,
                df=one.df,
                level=vif_level(one.per_df if one.df else np.nan),
            )
            for term, one in zip(spec.term_labels, overlap.inflations, strict=True)
        ],
        correlation=diagnostics.Correlation(
            terms=spec.column_names, matrix=[*map(finite_list, matrix)]
        ),
        condition_number=finite(overlap.condition_number()),
        aliased=[spec.column_names[position - 1] for position in factor.aliased],
    )


def diagnose_rows(model: Model, groups: Groups, replayed: Replayed) -> RowDiagnostics:
    assert replayed.groups is not None
    encoded, rows = replayed.encoded, Grouped(replayed.encoded, replayed.groups)
    fitted, leverage = rows.predict(groups.lines.coefficients), np.full(len(encoded), np.nan)
    if groups.has_sums:
        leverage = leverages(groups, rows) * (1.0 if encoded.weights is None else encoded.weights)
    message = (
        "Each row is set against its own group's model. `studentized_residual` and "
        "`cooks_distance` are null: fit a group's rows alone to get them."
    )
    notices = [*replayed.notices, Notice(code="undefined_statistic", message=message)]
    listed = partial(for_each_row, rows=encoded.rows, n_sent=replayed.n_sent)
    return RowDiagnostics.model_construct(
        **model.identity,
        warnings=notices + model.warnings_with("sums_left_out"),
        fitted=listed(encoded.with_offset(fitted)),
        residual=listed(encoded.y - fitted),
        leverage=listed(leverage),
        studentized_residual=None,
        cooks_distance=None,
    )
