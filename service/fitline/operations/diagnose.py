"""Diagnostics of the training fit, and of each row that the caller sends."""

from contextlib import suppress
from functools import partial

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.diagnostics import Collinearity, Correlation, Diagnostics, RowDiagnostics
from fitline.contract.options import ScoreOptions
from fitline.design.dataset import TableDataset, add_up
from fitline.design.encoding import Encoded
from fitline.design.splits import held_out
from fitline.engine.diagnostics.collinearity import correlations
from fitline.engine.hashing import Fingerprint
from fitline.engine.linalg import Mask, finite_list
from fitline.engine.mm.passes import Weigher
from fitline.engine.summary import Summariser
from fitline.errors import InvalidError
from fitline.fitting.caveats import caveat
from fitline.fitting.estimators import estimator_for
from fitline.fitting.preparation import prepare
from fitline.model import Model
from fitline.operations.absorbed_rows import were_absorbed
from fitline.operations.groups import diagnose as grouped
from fitline.operations.rows import Rows, by_block, encode_rows, for_each_row, table_to_fit

USUALLY_CORRELATED, MOST_CORRELATED = 40, 500


def diagnose(model: Model, max_correlated: int = USUALLY_CORRELATED) -> Diagnostics:
    checks, (names, matrix, cut) = model.checks, _correlations(model, max_correlated)
    warnings = [*model.warnings, *checks.warnings, *cut]
    return Diagnostics(
        **model.identity,
        warnings=warnings,
        findings=checks.findings,
        collinearity=Collinearity(
            vif=checks.vif,
            correlation=Correlation(terms=names, matrix=matrix),
            condition_number=checks.condition_number,
            aliased=checks.aliased,
        ),
        residuals=checks.residuals,
        influence=checks.influence,
        anova=checks.anova,
    )


def _correlations(
    model: Model, most: int
) -> tuple[list[str], list[list[float | None]], list[Notice]]:
    if model.state.left_out:
        return [], [], []
    reduced, notices = model.reduced, []
    names, columns = reduced.correlated()
    matrix = correlations(reduced.summary, columns[:MOST_CORRELATED])
    shown = np.arange(len(matrix))
    if len(matrix) > most:
        # The levels of one category correlate by construction.
        term_of = {column: at for at, term in enumerate(reduced.terms) for column in term.columns}
        terms = np.array([term_of[column] for column in columns[:MOST_CORRELATED]])
        strongest = np.nan_to_num(np.abs(matrix) * (terms[:, None] != terms)).max(axis=1)
        shown = np.sort(np.argsort(-strongest.round(9), kind="stable")[:most])
    if len(shown) < len(names):
        among = f"the first {len(matrix)} of " * (len(matrix) < len(names))
        message = f"`correlation` covers {among}{len(names):,} terms."
        if len(shown) < len(matrix):
            message = (
                f"`correlation` covers the {most} most correlated of {among}{len(names):,} terms. "
                f"`max_correlated` gives up to {MOST_CORRELATED}."
            )
        notices.append(Notice(code="correlation_cut", message=message))
    rows = [finite_list(row) for row in matrix[np.ix_(shown, shown)]]
    return [names[at] for at in shown], rows, notices


@np.errstate(all="ignore")
def diagnose_rows(model: Model, rows: Rows, options: ScoreOptions) -> RowDiagnostics:
    if options.scale not in (None, "model"):
        raise InvalidError(
            "invalid_field", "Row diagnostics are on the model's scale. Omit `scale`."
        )
    options = options.model_copy(update={"scale": "model"})  # whatever the fit's default
    replayed = encode_rows(model, rows, options, labelled=True)
    if model.groups:
        return grouped.diagnose_rows(model, model.groups, replayed)
    encoded, notices = replayed.encoded, replayed.notices
    weights = np.ones(1) if encoded.weights is None else encoded.weights
    fitted = by_block(encoded, model.predictor.predict)
    residual = encoded.y - fitted
    fitted, pearson = encoded.with_offset(fitted), residual
    if family := model.family:
        slope, curvature = family.derivatives(encoded.y, fitted)
        fitted, information = family.mean(fitted), family.information(curvature)
        residual, pearson, weights = encoded.y - fitted, slope / information, weights * information
    leverage = np.full(len(encoded), np.nan)
    listed = partial(for_each_row, rows=encoded.rows, n_sent=replayed.n_sent)
    studentized = distance = None
    checked = "residual_checks" in model.statistics.theories or model.family
    if checked and not model.state.left_out:
        leverage = by_block(encoded, model.predictor.leverage) * weights
    robustness = None
    if model.robust_fit:
        robustness = by_block(encoded, Weigher(model.equation.line, model.robust_fit.scale).weights)
    if model.state.left_out:
        notices += model.warnings_with("sums_left_out")
    elif model.robust_fit:
        notices.append(caveat("undefined_statistic/robust_rows").notice())
    elif not checked:
        notices.append(caveat("no_residual_checks", solver=model.statistics.solver).notice())
    elif (trained := _training_rows(model, rows, encoded)) is None:
        message = (
            "These are not the rows that the model was fitted on, so `studentized_residual` and "
            "`cooks_distance` are null, and `leverage` may exceed 1."
        )
        notices.append(Notice(code="not_training_rows", message=message))
    else:
        scaled = np.where(trained, pearson * np.sqrt(weights), np.nan)
        studentized = model.equation.influence.studentized(scaled, leverage)
        distance = model.equation.influence.cooks_distance(scaled, leverage)
        if np.isnan(studentized).any():
            excluded = " or excluded" * ("exclude_rows" in model.request)
            message = f"Influence is null for a held-out{excluded} row, a row of leverage 1, and "
            message += "where the other rows fit exactly."
            notices.append(Notice(code="undefined_statistic", message=message))
    return RowDiagnostics.model_construct(
        **model.identity,
        warnings=notices,
        fitted=listed(fitted),
        residual=listed(residual),
        leverage=listed(leverage),
        studentized_residual=None if studentized is None else listed(studentized),
        cooks_distance=None if distance is None else listed(distance),
        robustness_weight=None if robustness is None else listed(robustness),
    )


def _training_rows(model: Model, rows: Rows, encoded: Encoded) -> Mask | None:
    """Which of these rows the model was fitted on, if all that it was fitted on are here."""
    trained = np.ones(len(encoded), dtype=bool)
    n = model.state.n + (model.equation.absorbed.singletons if model.equation.absorbed else 0)
    if len(encoded) > n:
        trained = ~np.isin(encoded.rows, model.request.get("exclude_rows", ()))
    seed, usable = model.state.hold_out_seed, encoded.rows[trained]
    if seed is not None and len(usable) > n:
        n_test = len(usable) - n
        trained[trained.copy()] = ~held_out(usable, n_test / len(usable), seed)
    if _were_fitted(model, encoded, trained):
        return trained
    # These read columns that the model does not, where a gap drops a row that it could answer.
    if len(encoded) > model.state.n and model.request.keys() & {"cluster", "order_by", "select"}:
        with suppress(InvalidError):  # They may lack such a column.
            dataset = TableDataset.of(*table_to_fit(rows, options := model.options))
            training = prepare(dataset, estimator_for(options)).rows.partitions
            trained = np.isin(encoded.rows, add_up(training, lambda part: {0: part.rows})[0])
            return trained if _were_fitted(model, encoded, trained) else None
    return None


def _were_fitted(model: Model, encoded: Encoded, trained: Mask) -> bool:
    if model.design.absorbed:
        return were_absorbed(model, encoded.where(trained))
    if trained.sum() != model.state.n:
        return False
    summariser, fingerprint = Summariser(), Fingerprint()
    for block in encoded.blocks():
        if (chosen := trained[np.searchsorted(encoded.rows, block.rows)]).any():
            summariser.add(part := block.take(chosen))
            fingerprint += Fingerprint.of(part)
    same_target = fingerprint.any_order == model.state.fingerprint.any_order
    return same_target and model.state.summary.matches(summariser.summary())
