"""Fits a model to files that are read in batches, in this process or on a Dask cluster."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter

from fitline.contract.options import DESCENT_SOLVERS, FitOptions
from fitline.design.splits import count_folds
from fitline.engine.solution import Progress
from fitline.errors import InvalidError, TooLargeError
from fitline.model import Model
from fitline.operations.estimation import check_size, needs_tuning
from fitline.operations.examination import check_covariance
from fitline.operations.fit import Training, fit_training, own_options
from fitline.parallel import one_blas_thread
from fitline.streams.cluster import connect
from fitline.streams.dataset import Dataset
from fitline.streams.files import File
from fitline.streams.runners import LocalRunner, Runner
from fitline.streams.scoring import errors_on_folds, errors_on_held_out
from fitline.streams.training import prepare
from fitline.wording import count

MOST_RESIDUALS = 1_000_000
# Every partition holds one sum for each group and coefficient, and sends them back.
MAX_CLUSTER_SUMS = 5_000_000


def fit_source(
    files: Sequence[File],
    options: FitOptions,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """`scheduler` must come from the operator, never from a request."""
    _refuse_unstreamable(options)
    if scheduler is None:
        return fit_with(LocalRunner(), files, options, progress)
    with connect(scheduler) as runner:
        return fit_with(runner, files, options, progress)


@one_blas_thread()
def fit_with(
    runner: Runner, files: Sequence[File], options: FitOptions, progress: Progress | None = None
) -> Model:
    started, options = perf_counter(), own_options(options)
    dataset = Dataset(files, options, runner, progress or (lambda *_: None))
    rows = prepare(dataset, options, count_folds(options.cv, needs_tuning(options)))
    design, n_clusters = rows.design, len(rows.design.encoder.groups)
    check_size(design.spec, rows.n, options, in_memory=False)
    check_covariance(design.spec, rows.n, n_clusters, options)
    _check_cluster_sums(n_clusters, len(design.spec.column_names) + 1)
    training = Training(
        source=design,
        n_clusters=n_clusters,
        rows_sent=dataset.n_rows or 0,
        rows_dropped=rows.rows_dropped,
        notices=rows.notices,
        test_errors=partial(errors_on_held_out, design) if options.test_size else None,
        fold_errors=partial(errors_on_folds, design),
        summary=rows.summary,
        most_residuals=MOST_RESIDUALS,
    )
    return fit_training(training, options, started)


def _refuse_unstreamable(options: FitOptions) -> None:
    if options.solver in DESCENT_SOLVERS:
        why = f"`solver: {options.solver}` holds every row in memory. `ols` gives the same answer"
    elif options.missing == "fill":
        why = "`missing: fill` needs exact medians. Use `missing: drop`, or fill the gaps first"
    elif options.sheet is not None:
        why = "`sheet` is for xlsx workbooks, and only Parquet and CSV are streamed. Remove it"
    else:
        return
    raise InvalidError("not_streamable", f"This fit cannot be streamed: {why}.")


def _check_cluster_sums(n_clusters: int, size: int) -> None:
    if n_clusters * size > MAX_CLUSTER_SUMS:
        raise TooLargeError(
            "design_too_large",
            f"{count(n_clusters, 'group')} by {count(size, 'coefficient')} is over a streamed "
            f"fit's limit of {MAX_CLUSTER_SUMS:,} sums. Use fewer of either, or `covariance: hc1`.",
        )
