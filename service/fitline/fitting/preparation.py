"""From a dataset to the rows that a fit learns from, in as few passes as its options allow."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design import splits
from fitline.design.dataset import Dataset, Partitions
from fitline.design.encoding import Encoded, encode, level_codes
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps
from fitline.design.growth import widened
from fitline.design.learning import Census, TermState, freeze
from fitline.design.medians import medians
from fitline.design.plan import Plan
from fitline.design.spec import DesignSpec
from fitline.design.splits import Part, Split
from fitline.design.terms.category import Category, Level, normalised, raw_levels
from fitline.engine.linalg import Mask
from fitline.engine.summary import Summariser, Summary
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import BlockPass, DesignRows
from fitline.fitting.estimators import Estimator
from fitline.wording import count

# Of one column in a streamed fit, before any are pooled; and groups for `cluster`.
MAX_STREAMED_LEVELS = 100_000


@dataclass(frozen=True)
class Prepared:
    rows: DesignRows
    held_out: Partitions[Frame] | None
    n: int
    n_clusters: int
    rows_sent: int
    rows_dropped: int
    caveats: list[Caveat]
    summary: Summary | None  # if the first pass could build it


def prepare(dataset: Dataset, estimator: Estimator, earlier: DesignSpec | None = None) -> Prepared:
    """With an `earlier` spec, the rows only add to its levels and ranges."""
    options, streamed = estimator.options, not dataset.in_memory
    split = Split(options.test_size, splits.count_folds(options.cv, estimator.tunes), options.seed)
    count_rows = partial(Census, most_levels=MAX_STREAMED_LEVELS if streamed else None)
    plan, tally = dataset.survey(
        partial(_Tally, split, count_rows, streamed and not estimator.tunes)
    )
    gaps = tally.gaps
    if gaps.rows + gaps.weightless == 0:
        raise InvalidError("no_rows", "There are no rows to fit: the files hold none.")
    gaps.enforce(options.missing, plan.na_values)

    parts = dataset.parts(split.rank(np.concatenate(tally.usable)) if tally.usable else None)
    training = parts.map(split.training)
    census = tally.census or training.run(partial(count_rows, plan))
    if census.n == 0:
        raise InvalidError(
            "too_few_rows",
            f"A `test_size` of {options.test_size:g} leaves none of the "
            f"{count(gaps.rows - gaps.dropped, 'row')} to fit on. Lower it, or send more rows.",
        )
    if earlier is None:
        spec = _learn(plan, training, census, options, streamed)
    else:
        spec = widened(earlier, census, pooling=(options.min_level_count or 1) > 1)

    groups = sorted(census.levels[plan.cluster], key=str) if plan.cluster is not None else []
    codes = {group: code for code, group in enumerate(groups)}
    encoded = training.map(partial(_encode, spec, plan.cluster, codes, earlier is None))
    return Prepared(
        rows=DesignRows(spec, encoded, estimator.progress),
        held_out=None if options.test_size is None else parts.map(split.test),
        n=census.n,
        n_clusters=len(groups),
        rows_sent=tally.rows_sent,
        rows_dropped=gaps.dropped + gaps.weightless,
        caveats=[*_about_the_rows(plan, gaps), *_about_the_levels(spec)],
        summary=tally.summary.result().summary() if tally.summary else None,
    )


class _Tally:
    """The first pass. It counts the gaps, and does the work of later passes where it can."""

    def __init__(
        self, split: Split, count_rows: Callable[[Plan], Census], summarise: bool, plan: Plan
    ) -> None:
        self.plan, self.gaps, self.rows_sent = plan, Gaps(), 0
        # Which rows there are to rank; None if they need no ranking, or are too many for it.
        self.usable: list[Mask] | None = [] if split.divides else None
        self.census = count_rows(plan) if split.test_size is None else None
        learns = any(isinstance(v, Category) or v.learns for v in plan.formula.variables)
        summarise = summarise and not learns and plan.missing != "fill"
        self.summary = BlockPass(Summariser) if summarise and self.census else None

    def add(self, usable: tuple[Frame, Gaps]) -> None:
        frame, gaps = usable
        masks = None
        if self.usable is not None:
            masks = [np.zeros(frame.table.n_rows, dtype=bool)]
            masks[0][frame.rows] = True
        self._count(gaps, frame.table.n_rows, masks)
        if self.census:
            self.census.add(Part(frame, None))
            if self.summary and len(frame):
                self.summary.add(encode(freeze(self.plan, self.census, 1, {}, {}), frame, {}))

    def merge(self, later: Self) -> None:
        self._count(later.gaps, later.rows_sent, later.usable)
        if self.census and later.census:
            self.census.merge(later.census)
        if self.summary and later.summary:
            self.summary.merge(later.summary)

    def _count(self, gaps: Gaps, rows_sent: int, usable: list[Mask] | None) -> None:
        self.gaps += gaps
        self.rows_sent += rows_sent
        if self.usable is None or usable is None or self.rows_sent > splits.MOST_RANKED_ROWS:
            self.usable = None
        else:
            self.usable += usable


def _learn(
    plan: Plan, training: Partitions[Part], census: Census, options: FitOptions, streamed: bool
) -> DesignSpec:
    variables, fills, gathered = plan.formula.variables, {}, {}
    if options.missing == "fill":
        numeric = (v for v in variables if not isinstance(v, Category))
        names = list(dict.fromkeys(name for v in numeric for name in v.expression.columns()))
        fills = medians(training, census.ranges, names, census.n if streamed else 0)
    if any(variable.learns for variable in variables):
        gathered = training.run(partial(TermState, variables, fills)).gathered
    return freeze(plan, census, options.min_level_count or 1, fills, gathered)


def _encode(
    spec: DesignSpec, cluster: str | None, groups: Mapping[Level, int], whole: bool, part: Part
) -> Encoded:
    """`whole` says that the dataset holds all of the model's rows."""
    frame, clusters = part.frame, None
    encoded = encode(spec, frame, level_codes(spec, frame))
    if cluster is not None:
        levels, positions = raw_levels(frame.columns[cluster])
        # A level that is no group is left only in rows that were dropped.
        clusters = np.array([groups.get(level, -1) for level in levels], dtype=np.intp)[positions]
    folds = None if part.lots is None else part.lots[frame.rows].astype(np.intp)
    too_small = encoded.too_small if whole else {}
    return replace(encoded, clusters=clusters, folds=folds, too_small=too_small)


def _about_the_rows(plan: Plan, gaps: Gaps) -> Iterator[Caveat]:
    if plan.left_out:
        yield caveat("columns_left_out", columns=plan.left_out)
    if gaps.dropped:
        worst = gaps.worst(gaps.dropping, plan.na_values)
        yield caveat("rows_dropped", rows=gaps.dropped, worst=worst, n_columns=len(gaps.dropping))
    if gaps.filling:
        worst = gaps.worst(gaps.filling, plan.na_values)
        yield caveat("values_filled", worst=worst, n_columns=len(gaps.filling))
    if gaps.weightless:
        yield caveat("zero_weights", rows=gaps.weightless)


def _about_the_levels(spec: DesignSpec) -> Iterator[Caveat]:
    categories = [variable for variable in spec.variables if isinstance(variable, Category)]
    if pooled := [(one.label, one.pooled[:5], len(one.pooled)) for one in categories if one.pooled]:
        yield caveat("levels_pooled", columns=pooled)
    spellings = defaultdict(list)
    for number, category in enumerate(categories):
        for level in category.levels:
            spellings[number, category.label, normalised(level)].append(level)
    if similar := [(key[1], levels) for key, levels in spellings.items() if len(levels) > 1]:
        yield caveat("similar_levels", groups=similar[:10], total=len(similar))
