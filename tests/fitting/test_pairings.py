from pathlib import Path

import numpy as np
import pytest

from fitline.errors import InvalidError
from fitline.fitting.pairings import REFUSED
from tests.support.fitting import fit

X = np.linspace(0, 6, 60)
ROWS = {"x": X.tolist(), "y": (np.sin(X) + np.cos(40 * X) / 5).tolist()}


def test_the_manual_prints_the_whole_table():
    manual = (Path(__file__).parents[2] / "docs" / "pairings.md").read_text()
    printed = [line for line in manual.splitlines() if line.startswith("| ")][1:]
    assert printed == [
        f"| {feature} | {other} | {advice} |"
        for feature, others in REFUSED.items()
        for other, advice in others.items()
    ]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"solver": "lasso"}, "`solver`"),
        ({"select": "aic"}, "`select`"),
        ({"solver": "ridge", "standardize": False}, "`standardize: false`"),
        ({"fit_intercept": False}, "without an intercept"),
    ],
)
def test_a_smooth_is_refused_beside(options, named):
    with pytest.raises(InvalidError, match=named) as caught:
        fit(ROWS, "y ~ s(x)", **options)
    assert caught.value.code == "unsupported_combination"
