"""FP32 and FP16 values as the numbers that they stand for, where the last digits decide."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.design.spec import DesignSpec
from fitline.design.terms import OF_A_COLUMN, Category
from fitline.design.terms.derived import Cut
from fitline.errors import InvalidError
from fitline.tables.labels import label
from fitline.tables.names import find
from fitline.wording import quote, quoted

NARROW_TYPES = {"FP16": np.float16, "FP32": np.float32}


def restore(spec: DesignSpec, columns: Mapping[str, NDArray[Any]], datatype: str) -> None:
    """FP32's 0.1 is 0.10000000149. It becomes 0.1 again, in place, if that is a level or a cut."""
    for variable in spec.used_variables.values():
        expression, is_category = variable.expression, type(variable) in OF_A_COLUMN
        if is_category and isinstance(variable, Category):
            numbers = _numeric(variable.levels)
        elif isinstance(variable, Cut):
            numbers = (one for one in variable.breaks if one is not None)
        elif expression.operands:
            tests = (part for part in expression.parts() if part.is_condition)
            written = (one for test in tests for one in test.parts() if one.operation == "number")
            numbers = (sign * one.number for one in written for sign in (1, -1))
        else:
            continue
        sent = filter(None, (find(name, list(columns)) for name in expression.columns()))
        if (names := list(sent)) and (meanings := _by_rounding(numbers, datatype)):
            for name in names:
                if is_category:
                    _refuse_twins(name, columns[name], meanings, datatype)
                _replace(columns[name], meanings)
    for factor in spec.absorbed:
        for own, levels in factor.numbers.items():
            if (found := find(own, list(columns))) and (
                meanings := _met(levels, columns[found], datatype)
            ):
                _refuse_twins(found, columns[found], meanings, datatype)
                _replace(columns[found], meanings)


@np.errstate(over="ignore")
def _met(levels: NDArray[Any], values: NDArray[Any], datatype: str) -> dict[float, set[float]]:
    """Of millions of levels, only those that were sent."""
    return _by_rounding(levels[np.isin(levels.astype(NARROW_TYPES[datatype]), values)], datatype)


def _numeric(levels: Iterable[str]) -> Iterator[float]:
    for level in levels:
        with suppress(ValueError):
            yield float(level)


@np.errstate(over="ignore")
def _by_rounding(numbers: Iterable[float], datatype: str) -> dict[float, set[float]]:
    exact = np.fromiter(numbers, np.float64)
    exact = exact[np.isfinite(exact)]
    meanings: dict[float, set[float]] = {}
    for rounded, number in zip(exact.astype(NARROW_TYPES[datatype]), exact.tolist(), strict=True):
        meanings.setdefault(float(rounded), set()).add(number)
    return meanings


def _refuse_twins(
    name: str, values: NDArray[Any], meanings: Mapping[float, set[float]], datatype: str
) -> None:
    for rounded, levels in meanings.items():
        if len(levels) > 1 and (values == rounded).any():
            twins = quoted(label(level, "number") for level in sorted(levels))
            raise InvalidError(
                "invalid_tensor",
                f"{datatype} cannot tell the levels {twins} of {quote(name)} apart. "
                "Send it as FP64, INT64 or BYTES.",
            )


def _replace(values: NDArray[Any], meanings: Mapping[float, set[float]]) -> None:
    rounded, meant = np.array(sorted((one, min(exact)) for one, exact in meanings.items())).T
    at = np.searchsorted(rounded, values).clip(max=len(rounded) - 1)
    np.copyto(values, meant[at], where=rounded[at] == values)
