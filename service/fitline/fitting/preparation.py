"""From a dataset to rows that can be fitted, in as few passes as the options allow."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np

from fitline.design import splits
from fitline.design.averaging import with_stored_sizes
from fitline.design.centres import Totals
from fitline.design.dataset import Dataset, Partitions
from fitline.design.encoding import Encoded, encode, level_codes
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps
from fitline.design.growth import widened
from fitline.design.learning import Census, freeze, learn
from fitline.design.plan import Plan
from fitline.design.sentinels import Sentinels, Spike
from fitline.design.spec import DesignSpec
from fitline.design.splits import TUNING_FOLDS, Part, Split
from fitline.design.terms.category import Category, Level, normalised, raw_levels
from fitline.design.whole_splits import choose_split
from fitline.engine.linalg import Mask
from fitline.engine.summary import Summariser, Summary
from fitline.errors import InvalidError, TooLargeError
from fitline.fitting import footprint
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import BlockPass, DesignRows
from fitline.fitting.estimation import lags_of
from fitline.fitting.estimators import Estimator
from fitline.fitting.order import Order, find_order
from fitline.fitting.pairings import combines
from fitline.fitting.profile_sample import Drawn, with_sample
from fitline.limits import MAX_DESIGN_CELLS, MAX_HELD_CELLS
from fitline.wording import count, quote

# Of one column in a streamed fit, before any are pooled; and groups for `cluster`.
MAX_STREAMED_LEVELS = 100_000
# Every partition of a streamed fit sends back one sum for each group and coefficient.
MAX_CLUSTER_SUMS = 5_000_000


@dataclass(frozen=True)
class Prepared:
    rows: DesignRows
    held_out: Partitions[Frame] | None
    n: int
    n_held_out: int
    cluster_sizes: dict[str, int]  # by column: its number of clusters
    rows_sent: int
    rows_dropped: int
    caveats: list[Caveat]
    summary: Summary | None  # if the first pass could build it
    split: Split
    order: Order
    totals: Totals
    training: Partitions[Part]  # before it is encoded
    order_by: str | None
    gaps: Gaps
    sample: Callable[[], Drawn]  # for the profile, once the rows have been read again

    @property
    def n_clusters(self) -> int:
        """Of the first column."""
        return next(iter(self.cluster_sizes.values()), 0)


def prepare(dataset: Dataset, estimator: Estimator, earlier: DesignSpec | None = None) -> Prepared:
    """With an `earlier` spec, the rows only add to its levels and ranges."""
    options, streamed = estimator.options, not dataset.in_memory
    plan, totals, split, parts = divide(dataset, estimator)
    gaps = totals.gaps
    spikes = totals.sentinels.judge(isinstance(options.na_values, dict), gaps.markers, earlier)
    training = parts.map(split.training)
    frames = training.map(attrgetter("frame"))
    census = totals.census or frames.run(partial(census_of(dataset), plan))
    if census.n == 0:
        raise InvalidError(
            "too_few_rows",
            f"A `test_size` of {options.test_size:g} leaves none of the "
            f"{count(gaps.rows - gaps.dropped, 'row')} to fit on. Lower it, or send more rows.",
        )
    min_level_count = options.min_level_count or 1
    if earlier is None:
        spec = learn(plan, frames, census, min_level_count, streamed)
    else:
        spec = widened(earlier, census, min_level_count)

    groups = {
        name: {group: code for code, group in enumerate(sorted(census.levels[name], key=str))}
        for name in plan.clusters
    }
    step = partial(_encode, spec, groups, plan.order_by, earlier is None)
    training, encoded, sample = with_sample(training, step, spec, census.n)
    rows = DesignRows(spec, encoded, estimator.progress)
    order = Order()
    if earlier is None and not plan.by:  # Each group has an order of its own.
        order = find_order(options, plan.order_by, spec, frames, census.n * streamed)
    return Prepared(
        rows=rows.under(with_stored_sizes(spec, encoded, earlier)),
        held_out=None if options.test_size is None else parts.map(split.test),
        n=census.n,
        n_held_out=gaps.rows - gaps.dropped - census.n,
        cluster_sizes={name: len(codes) for name, codes in groups.items()},
        rows_sent=totals.rows_sent,
        rows_dropped=gaps.dropped + gaps.weightless + gaps.excluded,
        caveats=[
            *_file_caveats(plan, spec),
            *_row_caveats(plan, gaps, spikes),
            *_level_caveats(spec),
            *order.caveats,
        ],
        summary=totals.summary.result().summary() if totals.summary else None,
        split=split,
        order=order,
        totals=census.totals,
        training=training,
        order_by=plan.order_by,
        gaps=gaps,
        sample=sample,
    )


def census_of(dataset: Dataset) -> Callable[[Plan], Census]:
    return partial(Census, most_levels=None if dataset.in_memory else MAX_STREAMED_LEVELS)


def divide(
    dataset: Dataset, estimator: Estimator
) -> tuple[Plan, "_SurveyTotals", Split, Partitions[Part]]:
    """Settles the plan, and gives the usable rows with their hold-out and folds."""
    options, streamed = estimator.options, not dataset.in_memory
    split = Split.of(options, estimator.tunes)
    plan, totals = dataset.survey(
        partial(_SurveyTotals, split, census_of(dataset), streamed and not estimator.tunes)
    )
    gaps = totals.gaps
    if gaps.rows + gaps.weightless == 0:
        raise InvalidError("no_rows", "There are no rows to fit: the files hold none.")
    gaps.enforce(options.missing, plan.na_values)
    if options.test_size and not streamed:
        footprint.require_room_to_split(gaps.rows, len(plan.na_values))

    ranked = None
    if split.divides:
        usable = dataset.parts(None).map(attrgetter("frame"))
        split = choose_split(options, plan, usable, gaps.rows - gaps.dropped, estimator.tunes)
        if totals.usable and type(split) is Split:
            ranked = split.rank(np.concatenate(totals.usable))
    return plan, totals, split, dataset.parts(ranked)


def check_enough_rows(spec: DesignSpec, n: int, estimator: Estimator) -> None:
    if (width := estimator.rows_needed(len(spec.column_names) + spec.intercept)) > n:
        options, advice = estimator.options, "Send more rows, or use fewer terms."
        solvers = [
            f"`{name}`"
            for name in ("pls", "ridge")
            if name != options.solver and combines(options, spec, {"solver": name, "select": None})
        ]
        if solvers:
            advice = "Send more rows, use fewer terms, or choose the solver "
            advice += f"{' or '.join(solvers)}."
        raise InvalidError(
            "more_terms_than_rows",
            f"The model has more terms than rows: {count(width, 'coefficient')} from "
            f"{count(n, 'row')}, so least squares has no single answer. {advice}",
        )


def check_feasible(prepared: Prepared, estimator: Estimator, in_memory: bool) -> None:
    """Refuses, before any solving, a fit that cannot be made or would be too large."""
    spec, n, options = prepared.rows.spec, prepared.n, estimator.options
    width = len(spec.column_names) + spec.intercept
    check_enough_rows(spec, n, estimator)
    if in_memory and n * len(spec.row_recipes) > MAX_DESIGN_CELLS:
        raise TooLargeError(
            "design_too_large",
            f"{count(n, 'row')} by {count(len(spec.row_recipes), 'column')} is over the limit "
            f"of {MAX_DESIGN_CELLS:,} design cells. Use fewer terms or rows.",
        )
    if estimator.holds_rows:
        _check_held(n * width, f"`{options.solver}`", "Use the solver `ols`.")
    folds = max(options.cv or 1, TUNING_FOLDS * estimator.tunes)
    _check_held(min(n, folds * width) * width, "cross-validation", "Use fewer folds or terms.")
    footprint.require_room_to_solve(spec, n, folds, estimator, in_memory)
    if options.covariance == "cluster":
        check_clusters(prepared.cluster_sizes, n, len(spec.column_names) + 1, in_memory)
    if options.covariance == "hac" and lags_of(options, n) >= n:
        detail = f"`lags` is {options.lags}, but there are only {count(n, 'row')}. Lower it."
        raise InvalidError("too_few_rows", detail)
    if options.cv is not None and options.cv > n:
        detail = f"`cv` asks for {options.cv} folds, but there are only {count(n, 'row')}."
        raise InvalidError("too_few_rows", f"{detail} Lower it.")


def check_clusters(sizes: Mapping[str, int], n: int, size: int, in_memory: bool) -> None:
    name = min(sizes, key=sizes.__getitem__)
    # Two columns need sums for each pair of their clusters that has a row.
    n_clusters = min(n, math.prod(sizes.values()))
    if sizes[name] < 2:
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


class _SurveyTotals:
    """The first pass. It counts the gaps, and does the work of later passes where it can."""

    def __init__(
        self, split: Split, count_rows: Callable[[Plan], Census], summarise: bool, plan: Plan
    ) -> None:
        self.plan, self.gaps, self.rows_sent = plan, Gaps(), 0
        self.sentinels = Sentinels(plan)
        # A mask of the usable rows for each batch; None with no split, or too many rows to rank.
        self.usable: list[Mask] | None = [] if split.divides else None
        self.census = count_rows(plan) if split.test_size is None else None
        learns = plan.formula.learns or any(isinstance(v, Category) for v in plan.formula.variables)
        summarise = summarise and not learns and not plan.outcomes and plan.missing != "fill"
        self.summary = BlockPass(Summariser) if summarise and self.census else None

    def add(self, usable: tuple[Frame, Gaps]) -> None:
        frame, gaps = usable
        masks = None
        if self.usable is not None:
            masks = [np.zeros(frame.table.n_rows, dtype=bool)]
            masks[0][frame.rows] = True
        self._count(gaps, frame.table.n_rows, masks)
        self.sentinels.add(frame)
        if self.census:
            self.census.add(frame)
            if self.summary and len(frame):
                self.summary.add(encode(freeze(self.plan, self.census, 1, {}, {}), frame, {}))

    def merge(self, later: Self) -> None:
        self._count(later.gaps, later.rows_sent, later.usable)
        self.sentinels.merge(later.sentinels)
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


def _encode(
    spec: DesignSpec,
    groups: Mapping[str, Mapping[Level, int]],
    order_by: str | None,
    whole: bool,
    part: Part,
) -> Encoded:
    """`whole` says that the dataset holds all of the model's rows."""
    frame, clusters = part.frame, dict[str, Any]()
    encoded = encode(spec, frame, level_codes(spec, frame))
    for field, (name, codes) in zip(("clusters", "second_clusters"), groups.items(), strict=False):
        levels, positions = raw_levels(frame.columns[name])
        # A level that is no group is left only in rows that were dropped.
        clusters[field] = np.array([codes.get(level, -1) for level in levels], np.intp)[positions]
    folds = None if part.lots is None else part.lots[frame.rows].astype(np.intp)
    too_small = encoded.too_small if whole else {}
    times = None if order_by is None else frame.numbers(order_by)
    return replace(encoded, **clusters, folds=folds, times=times, too_small=too_small)


def _file_caveats(plan: Plan, spec: DesignSpec) -> Iterator[Caveat]:
    """The word that shows a guessed encoding must not give away a pooled level."""
    categories = spec.categories.values()
    public = [*spec.input, *(level for one in categories for level in one.levels)]
    pools = any(one.n_pooled for one in categories)
    for kind, facts in plan.warnings:
        if kind == "encoding_guessed" and pools and not any(facts["word"] in p for p in public):
            yield caveat("encoding_guessed/unquoted", encoding=facts["encoding"])
        else:
            yield Caveat(kind, facts)


def _row_caveats(plan: Plan, gaps: Gaps, spikes: list[Spike]) -> Iterator[Caveat]:
    if plan.left_out:
        yield caveat("columns_left_out", columns=plan.left_out)
    if gaps.dropped:
        worst = gaps.worst(gaps.dropping, plan.na_values)
        yield caveat("rows_dropped", rows=gaps.dropped, worst=worst, n_columns=len(gaps.dropping))
    if gaps.filling:
        worst = gaps.worst(gaps.filling, plan.na_values)
        yield caveat("values_filled", worst=worst, n_columns=len(gaps.filling))
    if spikes:
        yield caveat("possible_missing_code", spikes=spikes)
    if gaps.excluded:
        yield caveat("rows_excluded", rows=gaps.excluded)
    if gaps.weightless:
        yield caveat("zero_weights", rows=gaps.weightless)


def _level_caveats(spec: DesignSpec) -> Iterator[Caveat]:
    categories = [variable for variable in spec.variables if isinstance(variable, Category)]
    if pooled := [(one.label, one.n_pooled) for one in categories if one.n_pooled]:
        yield caveat("levels_pooled/counted", columns=pooled)
    spellings = defaultdict(list)
    for number, category in enumerate(categories):
        for level in category.levels:
            spellings[number, category.label, normalised(level)].append(level)
    similar = [(key[1], levels) for key, levels in spellings.items() if len(levels) > 1]
    for subject, tested in (test.operands for test in spec.text_tests):
        group = (subject.name, sorted([tested.name, *tested.rivals]))
        similar += [group] if tested.rivals and group not in similar else []
    if similar:
        yield caveat("similar_levels", groups=similar[:10], total=len(similar))
