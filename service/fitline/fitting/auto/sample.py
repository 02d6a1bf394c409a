"""A bounded sample of the training rows for the search, and what all the rows hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.contract.options import FitOptions
from fitline.design.dataset import Dataset, add_up
from fitline.design.expression import column
from fitline.design.frame import Frame
from fitline.design.learning import Census
from fitline.design.plan import Plan
from fitline.design.response import response
from fitline.design.terms import OF_A_COLUMN, Category, columns_used
from fitline.design.values import clock, values_with_gaps
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Vector
from fitline.errors import InvalidError
from fitline.fitting.estimators import estimator_for
from fitline.fitting.preparation import census_of, divide
from fitline.tables.table import NumberColumn
from fitline.wording import count

MOST_ROWS = 20_000
MOST_COLUMNS = 1_500  # of the plain model
_MOST_CELLS = 2_000_000

# What an array of the sample holds, and of which column.
_Key = tuple[str, str]


@dataclass(frozen=True)
class Sample:
    plan: Plan
    census: Census  # of all the usable rows, with those that `test_size` holds out
    categories: Mapping[str, Category]
    min_level_count: int
    gappy: frozenset[str]  # the columns whose gaps cost rows
    is_whole: bool
    rows: Indices
    y: Vector
    weights: Vector
    columns: Mapping[str, NDArray[Any]]  # a category's codes, or numbers with NaN for a gap
    clocks: Mapping[str, Vector]  # dates as they were written
    offset: Vector  # NaN for a gap
    clusters: Indices | None
    times: Vector | None

    @property
    def candidates(self) -> list[str]:
        """An offset's columns are none, unless the formula has them as terms too."""
        return list(columns_used(self.plan.formula.variables))


def draw_sample(dataset: Dataset, options: FitOptions) -> Sample:
    plan, totals, split, parts = divide(dataset, estimator_for(options))
    if plan.formula.target.learns or not plan.formula.intercept:
        raise InvalidError(
            "invalid_request",
            "`auto` writes a model with an intercept, and with no scale() of the target. "
            "Change the formula, or remove `auto`.",
        )
    totals.sentinels.judge(isinstance(options.na_values, dict), totals.gaps.markers, None)
    frames, count_rows = parts.map(attrgetter("frame")), census_of(dataset)
    bare = [v for v in plan.formula.variables if type(v) in OF_A_COLUMN]
    names = list(dict.fromkeys(v.expression.name for v in bare))
    census = frames.run(partial(count_rows, _counting(plan, names)))
    # A formula may hold a column of text only inside a condition.
    if more := [n for n in plan.features if census.kinds[n] == "text" and n not in names]:
        names += more
        census = frames.run(partial(count_rows, _counting(plan, names)))
    least = _min_level_count(census, names, len(plan.features), options.min_level_count or 1)

    def category(name: str, least: int) -> Category:
        return Category(column(name)).with_levels(census.levels[name], census.kinds[name], least)

    categories = {name: category(name, least) for name in names}
    groups = None if plan.cluster is None else category(plan.cluster, 1)
    most = min(MOST_ROWS, _MOST_CELLS // max(1, len(plan.features)))
    share = min(1.0, most / (census.n * (1 - (options.test_size or 0))))
    take = partial(_take, plan, categories, groups, share, options.seed)
    pieces = add_up(parts.map(split.training).map(attrgetter("frame")), take)
    if not pieces:
        raise InvalidError("too_few_rows", "`test_size` leaves no rows to fit on. Lower it.")
    held = {key: np.concatenate(arrays) for key, arrays in pieces.items()}

    def by_column(role: str) -> dict[str, NDArray[Any]]:
        return {name: values for (of, name), values in held.items() if of == role}

    y = held["y", ""]
    return Sample(
        plan=plan,
        census=census,
        categories=categories,
        min_level_count=least,
        gappy=frozenset(totals.gaps.dropping),
        is_whole=share == 1,
        rows=held["rows", ""],
        y=y,
        weights=held.get(("weights", ""), np.ones(len(y))),
        columns=by_column("column"),
        clocks=by_column("clock"),
        offset=held.get(("offset", ""), np.zeros(len(y))),
        clusters=held.get(("clusters", "")),
        times=held.get(("times", "")),
    )


def _counting(plan: Plan, categories: Sequence[str]) -> Plan:
    variables = tuple(Category(column(name)) for name in categories)
    return replace(plan, formula=replace(plan.formula, variables=variables))


def _min_level_count(census: Census, names: Sequence[str], n_features: int, least: int) -> int:
    """Pools the rarest levels, if there are more than the search can hold."""
    if (room := MOST_COLUMNS - n_features) < 0:
        raise InvalidError(
            "too_many_terms",
            f"The table has {count(n_features, 'feature')}, and `auto` takes {MOST_COLUMNS:,}. "
            "Choose some with `features`, or use the solver `ridge` or `lasso` in its place.",
        )
    sizes = sorted((n for name in names for n in census.levels[name].values()), reverse=True)
    return max(least, sizes[room] + 1) if len(sizes) > room else least


def _take(
    plan: Plan,
    categories: Mapping[str, Category],
    groups: Category | None,
    share: float,
    seed: int,
    frame: Frame,
) -> dict[_Key, list[NDArray[Any]]]:
    if share < 1:
        keys = random_keys(frame.rows + frame.offset, seed, "search")
        frame = frame.where(keys < np.uint64(int(share * 2**64)))
    if len(frame) == 0:
        return {}
    taken: dict[_Key, NDArray[Any]] = {("rows", ""): frame.rows + frame.offset}
    taken["y", ""] = response(plan.formula.target, plan.family, plan.outcomes, frame)[0]
    if offsets := plan.formula.offsets:
        taken["offset", ""] = np.sum([values_with_gaps(one, frame) for one in offsets], axis=0)
    if plan.weights is not None:
        taken["weights", ""] = frame.numbers(plan.weights)
    if plan.order_by is not None:
        taken["times", ""] = frame.numbers(plan.order_by)
    if groups is not None:
        taken["clusters", ""] = groups.codes(frame.columns[groups.expression.name])
    for name in plan.features:
        cells = frame.columns[name]
        if name in categories:
            taken["column", name] = categories[name].codes(cells)
        elif isinstance(cells, NumberColumn):
            taken["column", name] = cells.values
            if cells.kind == "date":
                taken["clock", name] = clock(cells, cells.values)
    return {key: [values] for key, values in taken.items()}
