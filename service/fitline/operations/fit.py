"""Fits a model to rows in memory."""

from time import perf_counter

from fitline.contract.options import FitOptions
from fitline.design.splits import with_folds
from fitline.design.training import prepare
from fitline.engine.solution import Progress
from fitline.engine.summary import Summary, merge_all, summarise
from fitline.engine.validation import summarise_folds
from fitline.model import Model
from fitline.operations.assembly import Provenance, assemble
from fitline.operations.estimation import check_size, estimate, needs_tuning
from fitline.operations.examination import check_covariance, examine
from fitline.operations.held_out import cross_validate, score_test_rows
from fitline.operations.rows import Rows, table_to_fit


def fit(rows: Rows, options: FitOptions, progress: Progress | None = None) -> Model:
    started = perf_counter()
    # A subclass may carry the rows themselves, which a model must not keep.
    options = FitOptions(**{name: getattr(options, name) for name in FitOptions.model_fields})
    table, named, positions = table_to_fit(rows, options)
    training = prepare(table, named, positions)
    encoded = training.encoded
    check_size(encoded.spec, len(encoded), options)
    check_covariance(encoded.spec, len(encoded), training.n_clusters, options)

    folds: dict[int, Summary] = {}
    if options.cv or needs_tuning(options):
        encoded = with_folds(encoded, options.cv, needs_tuning(options), options.seed)
        folds = summarise_folds(encoded)
    summary = merge_all(list(folds.values())) if needs_tuning(options) else summarise(encoded)
    found = estimate(encoded.spec, summary, options, encoded, list(folds.values()), progress)
    evidence = examine(found, encoded.under(found.spec), options, training.n_clusters)

    held_out = training.held_out
    tested, test_notices = score_test_rows(found, held_out) if held_out else (None, [])
    crossed, cv_notices = (
        cross_validate(found, encoded, folds, options) if options.cv else (None, [])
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
