"""From files to the rows that a fit learns from, in as few readings as their columns allow."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import FitOptions
from fitline.design.frame import Frame
from fitline.design.learning import freeze, level_notices
from fitline.design.magnitudes import check_magnitudes
from fitline.engine.summary import Summary, summarise
from fitline.errors import InvalidError
from fitline.streams.dataset import Dataset
from fitline.streams.planning import Surveyed, TypedPlan
from fitline.streams.source import Encoder, StreamedDesign
from fitline.streams.tally import FirstReading, Tally
from fitline.tables.labels import label
from fitline.wording import count, quote


@dataclass(frozen=True)
class StreamedRows:
    design: StreamedDesign
    n: int
    rows_dropped: int
    notices: list[Notice]
    summary: Summary | None  # if the rows were folded while they were counted


def prepare(dataset: Dataset, options: FitOptions, n_folds: int) -> StreamedRows:
    typed, tally = _plan_and_tally(dataset, options, folding=n_folds == 1 or bool(options.cv))
    # Columns with equally many gaps are listed in the model's order, not as batches met them.
    dropping = Counter({name: tally.gaps.dropping[name] for name in typed.names})
    gaps = replace(tally.gaps, dropping=+dropping)
    if gaps.rows + gaps.weightless == 0:
        raise InvalidError("no_rows", "There are no rows to fit: the files hold none.")
    gaps.enforce(options.missing, can_fill=False)
    if tally.n == 0:
        raise InvalidError(
            "too_few_rows",
            f"A `test_size` of {options.test_size:g} leaves none of the "
            f"{count(gaps.rows - gaps.dropped, 'row')} to fit on. Lower it.",
        )
    spec = freeze(typed.plan, tally.census, options.min_level_count, {})
    design = StreamedDesign(dataset, Encoder(typed, options, spec, _groups(tally), n_folds))
    _check_magnitudes(design, tally)
    notices = [*typed.plan.notices, *gaps.notices(), *level_notices(spec)]
    summary = tally.fold.summary() if tally.fold else None
    return StreamedRows(design, tally.n, gaps.dropped + gaps.weightless, notices, summary)


def _plan_and_tally(
    dataset: Dataset, options: FitOptions, *, folding: bool
) -> tuple[TypedPlan, Tally]:
    sketch, whole = Surveyed(dataset, dataset.peek), Surveyed(dataset, dataset.run)
    draft, tally = _draft(sketch, options), None
    # A hold-out goes by row numbers, which a first reading of CSV files has yet to find.
    if draft and (options.test_size is None or dataset.n_rows is not None):
        counting = partial(Tally, draft, options, folding)
        start = partial(FirstReading, whole.survey(sketch.requests), counting)
        first = dataset.run([request.name for request in sketch.requests], start)
        whole.evidence, tally = first.survey.evidence, first.tally
    else:
        whole.gather(sketch.requests, skim=True)
    typed = whole.plan(options)
    if tally is None or not typed.reads_like(tally.typed):
        tally = dataset.run(typed.names, partial(Tally, typed, options, folding))
    return typed, tally


def _draft(sketch: Surveyed, options: FitOptions) -> TypedPlan | None:
    try:
        return sketch.plan(options)
    except InvalidError:  # Later rows may settle what the first leave open.
        return None


def _groups(tally: Tally) -> dict[str | None, int]:
    if (name := tally.typed.plan.cluster) is None:
        return {}
    kind, levels = tally.census.kinds[name], tally.census.levels[name]
    labels = {label(level, kind) if isinstance(level, float) else str(level) for level in levels}
    return {text: code for code, text in enumerate(sorted(labels))}


class _Anywhere(Frame):
    def __init__(self) -> None:
        pass

    def place(self, position: int, name: str) -> str:
        return f"any row of column {quote(name)}"


def _check_magnitudes(design: StreamedDesign, tally: Tally) -> None:
    """A batch can show that a value is too large, but only all of them that all are too small."""
    spec = design.spec
    sizes = {
        number: np.array([tally.largest.get(variable.expression, 0.0)])
        for number, variable in enumerate(spec.variables)
        if not variable.is_category
    }
    target = np.array([tally.largest.get(spec.target, 0.0)])
    try:
        check_magnitudes(spec, sizes, target, _Anywhere(), training=True)
    except InvalidError:
        summarise(design)  # Names the cell, if one is to blame.
        raise
