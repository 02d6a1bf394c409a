"""The section as an export or the server holds it, and the check that its parts belong together."""

from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from fitline.design.spec import DesignSpec
from fitline.engine.exposure import SPARE_ROWS
from fitline.engine.groups.checks import FAULTS, FOUND, Outcomes
from fitline.engine.groups.lines import Cause
from fitline.fitting.groups.state import Errors, Groups


def without_sums(groups: Groups) -> Groups:
    """Predicts the same. Every group's sums go: with the others' and the pooled coefficients, those
    of a small one could be worked out. A group of a few rows also loses its errors."""
    lines, few = groups.lines, np.append(groups.training.n < SPARE_ROWS, False)

    def withheld(errors: Errors) -> Errors:
        sums = (errors.rss, errors.tss, errors.absolute)
        return Errors(errors.n, *(np.where(errors.n < SPARE_ROWS, np.nan, one) for one in sums))

    # What a small group borrows depends on where its rows are, so it is given the usual.
    usual = few & (lines.cause > 0)
    lines = replace(
        lines,
        hat=np.zeros((len(lines), 0, 0)),
        variance=np.where(usual, lines.variance[-1], lines.variance),
        df=np.where(usual, lines.df[-1], lines.df),
        parameters=np.where(usual, np.append(groups.training.n, 0.0), lines.parameters),
        rss=np.where(few, np.nan, lines.rss),
    )
    mean_weight = groups.weight_sum.sum() / groups.training.n.sum()
    return replace(
        groups,
        lines=lines,
        training=withheld(groups.training),
        weight_sum=np.where(few[:-1], groups.training.n * mean_weight, groups.weight_sum),
        log_weight_sum=np.where(few[:-1], np.nan, groups.log_weight_sum),
        test=groups.test and withheld(groups.test),
        cv=groups.cv and withheld(groups.cv),
        stack=None,
        constants=None,
    )


def abridged(groups: Groups) -> Groups:
    """For the server, which must find no work left that grows with the groups."""
    assert groups.keys.loose
    held = groups.outcomes
    light: Any = (
        held.state.astype(np.int8),
        *(a.astype(np.float32) for a in (held.size, held.p_value)),
    )
    return replace(groups, stack=None, outcomes=Outcomes(*light))


def size_bytes(value: Any) -> int:
    """Of its arrays, counting those that it has derived."""
    if is_dataclass(value) or isinstance(value, tuple):
        return sum(map(size_bytes, value if isinstance(value, tuple) else vars(value).values()))
    return int(getattr(value, "nbytes", 0))


def check(groups: Groups, spec: DesignSpec, left_out: bool) -> None:
    """Raises ValueError, as `consistency.py` does."""
    count, size, lines, stack = len(groups), len(spec.column_names) + 1, groups.lines, groups.stack
    if not (groups.keys.is_valid(len(spec.by)) and all(name in spec.input for name in spec.by)):
        raise ValueError("in `groups`, the keys are damaged")
    groups.keys.in_order([spec.input[name].kind == "number" for name in spec.by])
    counts = [groups.weight_sum, groups.log_weight_sum]
    counts += [
        one
        for part in (groups.training, groups.test, groups.cv)
        if part
        for one in vars(part).values()
    ]
    side = 0 if left_out else size
    shapes: list[tuple[Any, tuple[int, ...]]] = [
        *((one, (count,)) for one in counts),
        *((one, (count, len(FAULTS))) for one in vars(groups.outcomes).values()),
        *((one, (count + 1,)) for one in list(vars(lines).values())[2:]),
        (lines.coefficients, (count + 1, size)),
        (lines.hat, (count + 1, side, side)),
        (groups.smearing, (count + 1, 3 * bool(groups.smearing.size))),
    ]
    if groups.constants is not None:
        shapes.append((groups.constants, (count, len(groups.aliased_within))))
    if stack is not None:
        shapes += [(stack.r, (count, size + 1, size + 1)), (stack.shift, (count, size))]
        shapes += [(stack.n, (count,)), (stack.log_weight_sum, (count,))]
    if (stack is None) != left_out or any(a.shape != s or a.dtype != float for a, s in shapes):
        raise ValueError("in `groups`, an array does not match the groups")
    needed = [lines.coefficients, lines.hat, *(vars(stack).values() if stack else ())]
    if not all(max(-a.min(initial=0.0), a.max(initial=0.0)) < 1e250 for a in needed):
        raise ValueError("in `groups`, a number is too large")
    sizes = [groups.training.n, groups.weight_sum, lines.df]
    sizes += [stack.n, stack.weight_sum] if stack else []
    whole = [part.n for part in (groups.training, groups.test, groups.cv) if part]
    if not (
        all(((one > 0) & np.isfinite(one)).all() for one in sizes)
        and all(((one >= 0) & (one % 1 == 0)).all() for one in whole)
        and (lines.variance >= 0).all()
        and np.isin(groups.outcomes.state, range(FOUND + 1)).all()
        and not (groups.outcomes.state[:, FAULTS.index("clustered_errors")] == FOUND).any()
        and np.isin(lines.cause[:-1], list(Cause)[:-1]).all()
        and all(0 <= position < size for position in (*groups.aliased, *groups.aliased_within))
    ):
        raise ValueError("in `groups`, a count is out of range")
