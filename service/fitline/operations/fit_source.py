"""Fits a model to files that are read in batches, in this process or on a Dask cluster."""

from collections.abc import Sequence
from functools import partial

from fitline.contract.options import FitOptions
from fitline.engine.solution import Progress
from fitline.errors import InvalidError
from fitline.fitting import pipeline
from fitline.fitting.auto.choice import fit_auto
from fitline.fitting.estimators import estimator_for
from fitline.fitting.pairings import features_of, refuse_pairings
from fitline.model import Model
from fitline.operations.fit import new_model
from fitline.streams.cluster import connect
from fitline.streams.dataset import FileDataset
from fitline.streams.files import File
from fitline.streams.reader import LocalRunner, Runner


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


def fit_with(
    runner: Runner, files: Sequence[File], options: FitOptions, progress: Progress | None = None
) -> Model:
    open_rows = partial(FileDataset, files, runner=runner, progress=progress or (lambda *_: None))
    if options.auto:
        return new_model(lambda: fit_auto(open_rows, options, progress))
    return new_model(lambda: pipeline.fit(open_rows(options), estimator_for(options)))


def _refuse_unstreamable(options: FitOptions) -> None:
    refuse_pairings({*features_of(options), "a streamed source"})
    if estimator_for(options).holds_rows:
        why = f"`solver: {options.solver}` holds every row in memory. Use `ols`"
    elif options.sheet is not None:
        why = "`sheet` is for workbooks, and only Parquet and CSV are streamed. Remove it"
    else:
        return
    raise InvalidError("not_streamable", f"This fit cannot be streamed: {why}.")
