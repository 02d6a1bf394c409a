"""Widens a frozen spec for appended rows, and restates the earlier rows in its columns."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import sparse

from fitline.design.learning import Census, check_width
from fitline.design.spec import DesignSpec, Input, Recipe
from fitline.design.terms import Derived
from fitline.design.terms.category import MISSING, OTHER, Category
from fitline.design.terms.smooth import NEW_LEVEL
from fitline.engine.bordered import Bordered
from fitline.engine.elimination import mixed
from fitline.engine.summary import Summary
from fitline.errors import InvalidError
from fitline.tables.labels import label
from fitline.tables.table import Kind
from fitline.wording import quote, quoted

# A recipe with levels by name, which stay the same when their positions move.
_Named = frozenset[tuple[int, int | str]]


def widened(spec: DesignSpec, census: Census, min_count: int) -> DesignSpec:
    """The spec that the earlier rows and these together would have given."""
    variables = list(spec.variables)
    for number, category in spec.categories.items():
        variables[number] = _with_new_levels(category, census, min_count)
    inputs = tuple(_widened_input(one, census) for one in spec.inputs)
    grown = replace(spec, variables=tuple(variables), inputs=inputs)
    check_width(grown)
    return grown


def _widened_input(one: Input, census: Census) -> Input:
    one = replace(one, convention=census.conventions.get(one.name, one.convention))
    if one.low is None or one.high is None or one.name not in census.ranges:
        return one
    low, high = census.ranges[one.name]
    return replace(one, low=min(one.low, low), high=max(one.high, high))


def _with_new_levels(variable: Category, census: Census, min_count: int) -> Category:
    name, (counts, kind) = variable.label, census.levels_of(variable)
    sizes = {label(v, kind) if isinstance(v, float) else v: n for v, n in counts.items()}
    unlisted = {level: n for level, n in sizes.items() if variable.listed_code(level) < 0}
    # A level that is rare in these rows joins the pool, where there is one.
    least = min_count if variable.n_pooled else 1
    fresh = [level or MISSING for level, n in unlisted.items() if n >= least or level is None]
    if not fresh:
        return variable
    if min_count > 1 and fresh != [MISSING]:
        raise InvalidError(
            "unseen_level",
            f"These rows bring new levels of {quote(name)} ({quoted(sorted(fresh))}), which cannot "
            "be added: whether a level is pooled depends on the earlier rows' counts. "
            "Fit all the rows again.",
        )
    levels = sorted([*variable.levels, *fresh], key=lambda level: _sort_key(level, kind))
    if variable.baseline is not None:
        levels.sort(key=lambda level: level != variable.levels[0])
    grown = replace(variable, levels=tuple(levels))
    return grown.in_order() if isinstance(grown, Derived) else grown


def _sort_key(level: str, kind: Kind) -> tuple[int, float, str]:
    if level in (last := (OTHER, MISSING, NEW_LEVEL)):
        return 1 + last.index(level), 0.0, ""
    return 0, float(level) if kind == "number" else 0.0, level


def restated(summary: Summary, old: DesignSpec, new: DesignSpec) -> Summary:
    """The earlier rows' summary under the wider spec, whose columns are sums of the old ones."""
    if old.variables == new.variables and (isinstance(summary.root, Bordered) or not new.layout):
        return summary
    sums = mixing(old, new)
    # A column's constant part moves into its shift, unless it may have none.
    constants = np.append(1.0, summary.shift[:-1]) @ sums
    shift = np.append(constants, summary.shift[-1])
    for one in new.layout:
        shift[one.columns] = 0.0
    on_ones = sparse.csr_array([np.append(1.0, constants - shift[:-1])])
    columns = sparse.vstack([on_ones, sparse.hstack([sums[1:, :1] * 0, sums[1:]])])
    whole = sparse.csr_array(sparse.block_diag([columns, sparse.eye_array(1)]))
    return replace(summary, root=mixed(summary.root, whole, new.layout), shift=shift)


def mixing(old: DesignSpec, new: DesignSpec) -> sparse.csr_array:
    """Each new column as a sum of the ones column and the old ones."""
    positions = {_named(old, r): p for p, r in enumerate(itertools.chain(*old.recipes), start=1)}
    sums = sparse.dok_array((len(old.column_names) + 1, len(new.column_names)))
    for column, recipe in enumerate(itertools.chain(*new.recipes)):
        for position, times in _as_old_columns(_named(new, recipe), old, positions).items():
            sums[position, column] = times
    return sums.tocsr()


def _named(spec: DesignSpec, recipe: Recipe) -> _Named:
    return frozenset(
        (number, spec.categories[number].levels[choice] if number in spec.categories else choice)
        for number, choice in recipe
    )


def _as_old_columns(recipe: _Named, old: DesignSpec, positions: dict[_Named, int]) -> Counter[int]:
    """Position 0 is the ones column."""
    if not recipe or recipe in positions:
        return Counter([positions.get(recipe, 0)])
    levels = sorted((number, level) for number, level in recipe if isinstance(level, str))
    if any(level not in old.categories[number].exact_codes for number, level in levels):
        return Counter()
    for number, level in levels:
        baseline, *others = old.categories[number].levels
        if level == baseline:  # it had no column: it is whatever the other levels leave
            rest = recipe - {(number, level)}
            parts = _as_old_columns(rest, old, positions)
            for other in others:
                parts.subtract(_as_old_columns(rest | {(number, other)}, old, positions))
            return parts
    raise InvalidError(
        "unseen_level",
        "These rows bring a level that would become a category's baseline, and this model's "
        "interactions cannot be restated for it without the earlier rows. Fit all the rows "
        'again, fixing the baseline with C(column, "level") so that later appends work.',
    )
