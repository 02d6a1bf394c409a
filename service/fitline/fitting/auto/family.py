"""The family that the target calls for, and the one that the search may try."""

import numpy as np

from fitline.contract.options import FitOptions
from fitline.engine.families.family import FAMILIES, Family
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.fitting.auto.sample import Sample

# Prices and scores are whole numbers too. A count reaches down to about this, and leans right.
_NEAR_ZERO, _SKEWED = 10, 0.5


def certain_family(sample: Sample, options: FitOptions) -> Family | None:
    """The one that was given, or that needs no trial."""
    formula, y = sample.plan.formula, sample.y
    name: str = sample.plan.family
    if options.family is None and name == "gaussian":
        low, high = _range(sample)
        if (low, high) == (0, 1) and np.isin(y, (0, 1)).all():
            name = "binomial"
        elif [one.operation for one in formula.offsets] == ["log"] and _are_whole(y, low):
            name = "poisson"
    if formula.offsets and name == "gaussian":
        raise InvalidError(
            "invalid_request",
            "`auto` takes offset() only on the scale of a link. Give `family` as `poisson`, "
            "`gamma` or `binomial`, or subtract the offset from the target.",
        )
    return FAMILIES.get(name)


def possible_family(sample: Sample) -> Family | None:
    """For a target that is a column of numbers."""
    y, (low, _) = sample.y, _range(sample)
    if _are_whole(y, low) and low <= _NEAR_ZERO and len(np.unique(y)) > 2:
        scaled = y / y.max()
        if np.mean((scaled - scaled.mean()) ** 3) > _SKEWED * scaled.std() ** 3 or low == 0:
            return FAMILIES["poisson"]
    return FAMILIES["gamma"] if low > 0 else None


def _range(sample: Sample) -> tuple[float, float]:
    target = sample.plan.formula.target
    known = sample.census.ranges.get(target.name) if target.operation == "column" else None
    return known or (sample.y.min(), sample.y.max())


def _are_whole(y: Vector, low: float) -> bool:
    return low >= 0 and bool((y == np.floor(y)).all())
