"""Finds the coefficients: selects terms, tunes a penalty, and runs the solver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from fitline.contract.options import DESCENT_SOLVERS, SHRINKING_SOLVERS, FitOptions
from fitline.design.encoding import DesignSource
from fitline.design.spec import DesignSpec
from fitline.engine.factor import Factor, factorise
from fitline.engine.selection import Search, select
from fitline.engine.solution import Problem, Progress, Settings, Solution
from fitline.engine.solvers.catalogue import shrinker, solve
from fitline.engine.summary import Summary
from fitline.engine.terms import columns_of
from fitline.engine.validation import Curve, tune
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_DESIGN_CELLS, MAX_HELD_CELLS
from fitline.wording import count

DEFAULT_MAX_VIF = 5.0


@dataclass(frozen=True)
class Estimate:
    spec: DesignSpec  # with only the selected terms
    summary: Summary
    factor: Factor
    solution: Solution
    full_spec: DesignSpec
    search: Search | None = None
    curve: Curve | None = None
    n_folds: int = 0


def needs_tuning(options: FitOptions) -> bool:
    return options.solver in SHRINKING_SOLVERS and settings_of(options).strength is None


def settings_of(options: FitOptions, progress: Progress | None = None) -> Settings:
    names = ("standardize", "learning_rate", "max_epochs", "tolerance", "batch_size", "l1_ratio")
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    strength = options.n_components or options.alpha
    return Settings(seed=options.seed, strength=strength, progress=progress, **given)


def check_size(spec: DesignSpec, n: int, options: FitOptions, *, in_memory: bool = True) -> None:
    """Refuses, before any work is done, a fit that cannot be made or would be too large."""
    width = len(spec.column_names) + spec.intercept
    if width > n and options.solver not in SHRINKING_SOLVERS:
        raise InvalidError(
            "more_terms_than_rows",
            f"The model has more terms than rows: {count(width, 'coefficient')} from "
            f"{count(n, 'row')}, so least squares has no single answer. Send more rows, use "
            "fewer terms, or choose the solver `pls` or `ridge`.",
        )
    if in_memory and n * len(spec.dense_recipes) > MAX_DESIGN_CELLS:
        raise TooLargeError(
            "design_too_large",
            f"{count(n, 'row')} by {count(len(spec.dense_recipes), 'column')} is over the limit "
            f"of {MAX_DESIGN_CELLS:,} design cells. Use fewer terms or rows.",
        )
    if options.solver in DESCENT_SOLVERS:
        check_held(n * width, f"`{options.solver}`", "Use the solver `ols`.")
    folds = max(options.cv or 1, 10 * needs_tuning(options))
    check_held(min(n, folds * width) * width, "cross-validation", "Use fewer folds or terms.")


def check_held(cells: int, user: str, mend: str) -> None:
    if cells > MAX_HELD_CELLS:
        raise TooLargeError(
            "design_too_large",
            f"On this table {user} would hold {cells:,} numbers at once, and the limit is "
            f"{MAX_HELD_CELLS:,}. {mend}",
        )


def estimate(
    spec: DesignSpec,
    summary: Summary,
    options: FitOptions,
    source: DesignSource | None = None,
    folds: Sequence[Summary] = (),
    progress: Progress | None = None,
) -> Estimate:
    """Without a `source`, works from the summaries alone."""
    full_spec, search, curve = spec, None, None
    if options.select is not None:
        max_vif = options.max_vif or DEFAULT_MAX_VIF
        search = select(summary, spec.intercept, spec.engine_terms, options.select, max_vif)
        summary = summary.subset(columns_of([spec.engine_terms[index] for index in search.kept]))
        spec = spec.keeping(search.kept)
        summary = unshifted_where_wide(summary, spec)
        source = None if source is None else source.under(spec)
    settings = settings_of(options, progress)
    if needs_tuning(options):
        make = partial(shrinker, options.solver, intercept=spec.intercept, settings=settings)
        curve = tune(folds, make)
        settings = replace(settings, strength=curve.best)
    factor = factorise(summary, spec.intercept)
    solution = solve(options.solver, Problem(factor, source), settings)
    return Estimate(spec, summary, factor, solution, full_spec, search, curve, len(folds))


def unshifted_where_wide(summary: Summary, spec: DesignSpec) -> Summary:
    """For a summary made under another spec, in which this category was not the wide one."""
    if spec.wide is None:
        return summary
    shift = summary.shift.copy()
    shift[spec.wide.start : spec.wide.start + spec.wide.width] = 0.0
    return summary.shifted_to(shift)
