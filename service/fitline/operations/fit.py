"""Fits a model."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from time import perf_counter

from fitline.contract.options import FitOptions
from fitline.design.dataset import TableDataset
from fitline.engine.solution import Progress
from fitline.fitting import pipeline
from fitline.fitting.auto.choice import fit_auto
from fitline.fitting.estimators import estimator_for
from fitline.fitting.state import Fitted
from fitline.model.model import Model, new_model_id
from fitline.operations.rows import Rows, table_to_fit
from fitline.parallel import one_blas_thread


def fit(rows: Rows, options: FitOptions, progress: Progress | None = None) -> Model:
    table, named, positions = table_to_fit(rows, options)
    if options.auto:
        open_rows = partial(TableDataset.of, table, positions=positions)
        return new_model(lambda: fit_auto(open_rows, named, progress))
    estimator = estimator_for(options, progress)
    return new_model(lambda: pipeline.fit(TableDataset.of(table, named, positions), estimator))


@one_blas_thread()
def new_model(run: Callable[[], Fitted]) -> Model:
    started, fitted = perf_counter(), run()
    model = Model(
        **dict(fitted),
        model_id=new_model_id(),
        created_at=datetime.now(UTC),
        seconds=perf_counter() - started,
    )
    return model if fitted.request["keep_sample"] else model.without_rows(blurred=True)
