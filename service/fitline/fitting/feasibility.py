"""Refuses, before any work is done, a fit that cannot be made or would be too large."""

from fitline.design.splits import TUNING_FOLDS
from fitline.errors import InvalidError, TooLargeError
from fitline.fitting.estimators import Estimator
from fitline.fitting.evidence import lags_of
from fitline.fitting.preparation import Prepared
from fitline.limits import MAX_DESIGN_CELLS, MAX_HELD_CELLS
from fitline.wording import count, quote

# Every partition of a streamed fit sends back one sum for each group and coefficient.
MAX_CLUSTER_SUMS = 5_000_000


def check_enough_rows(width: int, n: int, estimator: Estimator) -> None:
    if width > n and not estimator.shrinks:
        raise InvalidError(
            "more_terms_than_rows",
            f"The model has more terms than rows: {count(width, 'coefficient')} from "
            f"{count(n, 'row')}, so least squares has no single answer. Send more rows, use "
            "fewer terms, or choose the solver `pls` or `ridge`.",
        )


def check_feasible(prepared: Prepared, estimator: Estimator, in_memory: bool) -> None:
    spec, n, options = prepared.rows.spec, prepared.n, estimator.options
    width = len(spec.column_names) + spec.intercept
    check_enough_rows(width, n, estimator)
    if in_memory and n * len(spec.dense_recipes) > MAX_DESIGN_CELLS:
        raise TooLargeError(
            "design_too_large",
            f"{count(n, 'row')} by {count(len(spec.dense_recipes), 'column')} is over the limit "
            f"of {MAX_DESIGN_CELLS:,} design cells. Use fewer terms or rows.",
        )
    if estimator.holds_rows:
        _check_held(n * width, f"`{options.solver}`", "Use the solver `ols`.")
    folds = max(options.cv or 1, TUNING_FOLDS * estimator.tunes)
    _check_held(min(n, folds * width) * width, "cross-validation", "Use fewer folds or terms.")
    if options.cluster is not None:
        _check_clusters(options.cluster, prepared.n_clusters, len(spec.column_names) + 1, in_memory)
    if options.covariance == "hac" and lags_of(options, n) >= n:
        detail = f"`lags` is {options.lags}, but there are only {count(n, 'row')}. Lower it."
        raise InvalidError("too_few_rows", detail)
    if options.cv is not None and options.cv > n:
        detail = f"`cv` asks for {options.cv} folds, but there are only {count(n, 'row')}."
        raise InvalidError("too_few_rows", f"{detail} Lower it.")


def _check_clusters(name: str, n_clusters: int, size: int, in_memory: bool) -> None:
    if n_clusters < 2:
        raise InvalidError(
            "too_few_clusters",
            f"Every row has the same value of {quote(name)}. Clustered errors need at least two "
            "groups, and should have thirty or more.",
        )
    _check_held(n_clusters * size, "clustering", "Use fewer terms, or `covariance: hc1`.")
    if not in_memory and n_clusters * size > MAX_CLUSTER_SUMS:
        raise TooLargeError(
            "design_too_large",
            f"{count(n_clusters, 'group')} by {count(size, 'coefficient')} is over a streamed "
            f"fit's limit of {MAX_CLUSTER_SUMS:,} sums. Use fewer of either, or `covariance: hc1`.",
        )


def _check_held(cells: int, user: str, mend: str) -> None:
    if cells > MAX_HELD_CELLS:
        raise TooLargeError(
            "design_too_large",
            f"On this table {user} would hold {cells:,} numbers at once, and the limit is "
            f"{MAX_HELD_CELLS:,}. {mend}",
        )
