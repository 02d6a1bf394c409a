"""Grows a model from the plain one, a change at a time, while its held-out error falls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fitline.engine.families.family import Family
from fitline.engine.linalg import Vector
from fitline.engine.search.bars import BARS, lead
from fitline.engine.search.design import Rows
from fitline.engine.search.likelihood import Likelihood
from fitline.engine.search.path import Allowed, Path, Step, under
from fitline.engine.search.screening import Screen
from fitline.engine.search.terms import Feature, Term
from fitline.engine.search.trial import Trial

LEAST_ROWS = 15
WIDE_SHARE = 0.8  # of the rows. With more columns than that, the plain model has a ridge.
# With so many rows, a log that has this share of the error is followed alone.
_MANY_ROWS, _FAR_AHEAD = 5_000, 0.8
# A family's model is tied unless it adds this share to the error, or more than chance would.
_TIED = 0.005
# In standard errors. A gamma that is no simpler needs this, since it rules out an append.
_CLEAR_LEAD = 2.0


@dataclass(frozen=True)
class Outcome:
    plain: Trial
    chosen: Trial
    steps: list[Step]
    was_searched: bool = True


def search(
    features: Sequence[Feature],
    rows: Rows,
    allowed: Allowed,
    tick: Callable[[], None],
    family: Family | None = None,
    offset: Vector | float = 0.0,
) -> Outcome:
    """`tick` is called at each trial. Under `family`, an RMSE is the root of the mean deviance."""
    plain = Trial.of(rows, [Term("plain", (one,)) for one in features])
    if (plain.width > WIDE_SHARE * rows.n and rows.n >= LEAST_ROWS) or plain.width > rows.n:
        plain = plain.with_ridge()  # Least squares has no answer in a fold.
    unshrunk = None
    if family:
        likelihood = Likelihood(family, rows, offset)
        plain, unshrunk = under(plain, likelihood, by_deviance=True), plain
    path = Path(plain, [Step("start", plain.rmse)], Screen(rows), allowed, plain.width, tick)
    if rows.n < LEAST_ROWS or not rows.scored.any():
        return Outcome(plain, plain, path.steps, was_searched=False)
    if not features or path.is_exact:
        return Outcome(plain, plain, path.steps)
    if unshrunk and unshrunk.log_ridge is None and plain.log_ridge is not None:
        path.shrink_separating_levels(unshrunk, likelihood)
    path.calendars()
    path.shrinkage()
    path.caps()
    path.transforms()
    # A log may win now and lose later, or the reverse, so both scales are followed.
    fork, counted = path.logged(), path.as_counts(rows)
    straight = replace(path, steps=[*path.steps])
    path.curves()
    fork = fork or path.logged()
    if fork:
        fork.transforms()
        fork.curves()
    if fork and fork.model.rmse < _FAR_AHEAD * path.model.rmse and rows.n > _MANY_ROWS:
        path, fork = fork, None
    path.combine()
    if fork:
        fork.combine()
        path = _better(path, fork)
    path.finish()
    if counted:
        counted.transforms()
        counted.curves()
        counted.combine()
        counted.finish()
        path = counted if _is_no_worse(rows, counted.model, path.model) else path
    path = _as_amounts(rows, straight, path) or path
    simpler = None if path.is_bent else _unshrunk(plain, path)
    return simpler or Outcome(plain, path.model, path.steps)


def _as_amounts(rows: Rows, straight: Path, best: Path) -> Path | None:
    """Curves and pairs may only be making up for the link, so the straight model wins a tie."""
    if not best.model.target.logged and best.model is not straight.model:
        simpler = straight.as_amounts(rows)
        if simpler and _is_no_worse(rows, simpler.model, best.model):
            return simpler
    alike = best.as_amounts(rows)
    if alike and lead(rows, best.model.losses_in_units, alike.model.losses_in_units) >= _CLEAR_LEAD:
        return alike
    return None


def _is_no_worse(rows: Rows, trial: Trial, rival: Trial) -> bool:
    is_close = trial.rmse <= rival.rmse * (1 + _TIED)
    return is_close and lead(rows, trial.losses_in_units, rival.losses_in_units) <= 1


def _better(*paths: Path) -> Path:
    """The simpler one, unless the other is ahead by more than chance."""
    simple, other = sorted(paths, key=lambda p: sum(w.edf for w in p.model.worth.values()))
    before, after = simple.model.losses_in_units, other.model.losses_in_units
    return other if lead(simple.model.design.rows, before, after) > 1 else simple


def _unshrunk(plain: Trial, best: Path) -> Outcome | None:
    """What is shrunk to nothing reads better left out: every term, or else some categories."""
    worth = best.model.worth
    kept = {t.features for t, (edf, wald) in worth.items() if t.kind == "plain" or wald > edf}
    idle = [term for term in plain.terms if term.features not in kept]
    for removed in (plain.terms, idle):
        if removed and not any(term.features[0].required for term in removed):
            fewer = plain.changed(removed).settled()
            if fewer.rmse < min(plain.rmse, best.model.rmse * (1 + BARS["ridge"].gain)):
                dropped = Step("drop", fewer.rmse, removed=tuple(removed))
                return Outcome(plain, fewer, [best.steps[0], dropped])
    return None
