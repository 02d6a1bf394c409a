"""What counts as drift: a change must be both large and beyond chance."""

from typing import Any

from fitline.contract.drift import DriftFinding
from fitline.engine.linalg import finite
from fitline.formatting.numbers import number

FEWEST_ROWS = 30

# The chance of a false alarm that each kind of test may spend, among all its features or
# coefficients. They add up to well under 5%, since some tests are only near their level.
CHANCE = {
    "distribution": 0.015,
    "rare_values": 0.006,  # gaps, new levels, and values out of range
    "predictions": 0.003,
    "error": 0.002,
    "bias": 0.003,
    "coverage": 0.002,
    "coefficients": 0.002,
}

LEAST_PSI = 0.1
LEAST_SHARE = 0.01  # of the rows, for rare values
LEAST_MOVE = 0.2  # of the predictions' standard deviation, or for a bias of the training error


def finding(
    code: str, message: str, column: str | None = None, *, drifted: bool = True, **facts: Any
) -> DriftFinding:
    evidence = {name: finite(one) if isinstance(one, float) else one for name, one in facts.items()}
    return DriftFinding(
        code=code, message=message, drifted=bool(drifted), column=column, evidence=evidence
    )


def spelt(value: float | None, digits: int = 4) -> str:
    return number(finite(value), digits, padded=False)


def signed(value: float) -> str:
    return "+" * bool(value > 0) + spelt(value)


def share(value: float) -> str:
    return f"{spelt(100 * value, 3)}%"
