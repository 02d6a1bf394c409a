"""Fits a model: to rows in memory, or to any other source of them."""

from dataclasses import dataclass
from functools import partial
from time import perf_counter

from fitline.contract.base import Notice
from fitline.contract.options import FitOptions
from fitline.design.encoding import DesignSource
from fitline.design.splits import with_folds
from fitline.design.training import prepare
from fitline.engine.solution import Progress
from fitline.engine.summary import Summary, merge_all, summarise
from fitline.engine.validation import summarise_folds
from fitline.model import Model
from fitline.operations.assembly import Provenance, assemble
from fitline.operations.counting import CountedSource
from fitline.operations.estimation import check_size, estimate, needs_tuning
from fitline.operations.examination import check_covariance, examine
from fitline.operations.held_out import (
    FoldErrors,
    TestErrors,
    cross_validate,
    errors_on_folds,
    errors_on_frame,
    score_test_rows,
)
from fitline.operations.rows import Rows, table_to_fit
from fitline.parallel import one_blas_thread


@dataclass(frozen=True)
class Training:
    """Rows that are ready to be learnt from, with their folds dealt if the options need any."""

    source: DesignSource
    n_clusters: int
    rows_sent: int
    rows_dropped: int
    notices: list[Notice]
    test_errors: TestErrors | None
    fold_errors: FoldErrors
    summary: Summary | None = None  # if preparing the rows has given it already
    most_residuals: int | None = None


@one_blas_thread()
def fit(rows: Rows, options: FitOptions, progress: Progress | None = None) -> Model:
    started, options = perf_counter(), own_options(options)
    table, named, positions = table_to_fit(rows, options)
    prepared = prepare(table, named, positions)
    encoded, held_out = prepared.encoded, prepared.held_out
    check_size(encoded.spec, len(encoded), options)
    check_covariance(encoded.spec, len(encoded), prepared.n_clusters, options)
    if options.cv or needs_tuning(options):
        encoded = with_folds(encoded, options.cv, needs_tuning(options), options.seed)
    training = Training(
        source=CountedSource(encoded, len(encoded), progress) if progress else encoded,
        n_clusters=prepared.n_clusters,
        rows_sent=prepared.rows_sent,
        rows_dropped=prepared.rows_dropped,
        notices=prepared.notices,
        test_errors=partial(errors_on_frame, held_out) if held_out else None,
        fold_errors=partial(errors_on_folds, encoded),
    )
    return fit_training(training, options, started, progress)


def own_options(options: FitOptions) -> FitOptions:
    """A subclass may carry the rows themselves, which a model must not keep."""
    return FitOptions(**{name: getattr(options, name) for name in FitOptions.model_fields})


def fit_training(
    training: Training, options: FitOptions, started: float, progress: Progress | None = None
) -> Model:
    source, tuning = training.source, needs_tuning(options)
    folds = summarise_folds(source) if options.cv or tuning else {}
    summary = merge_all(list(folds.values())) if tuning else training.summary or summarise(source)
    found = estimate(source.spec, summary, options, source, list(folds.values()), progress)
    kept = source.under(found.spec)
    evidence = examine(found, kept, options, training.n_clusters, training.most_residuals)

    test_errors = training.test_errors
    tested, test_notices = score_test_rows(found, test_errors) if test_errors else (None, [])
    crossed, cv_notices = (
        cross_validate(found, training.fold_errors, folds, options) if options.cv else (None, [])
    )
    origin = Provenance(
        options=options,
        started=started,
        rows_sent=training.rows_sent,
        rows_dropped=training.rows_dropped,
        fingerprint=evidence.fingerprint,
        notices=[*training.notices, *test_notices, *cv_notices],
        test_metrics=tested,
        cv_metrics=crossed,
    )
    return assemble(found, evidence, origin)
