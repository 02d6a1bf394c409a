"""A forecast lies past the last time, and is no extrapolation until it is far past."""

import numpy as np
import pytest

from tests.support.fitting import codes, fit, predict

DAYS = np.arange(100)
Y = 50 + DAYS / 10 + np.random.default_rng(0).normal(size=100)


def dates(days):
    return (np.datetime64("2024-01-01") + np.asarray(days)).astype(str)


@pytest.mark.parametrize(
    ("name", "spelt", "formula", "options", "near", "far"),
    [
        ("d", dates, "y ~ d", {}, 148, 149),
        ("d", dates, "y ~ poly(d, 3)", {}, 108, 109),
        ("Year", np.asarray, "y ~ Year", {}, 148, 149),
        ("t", np.asarray, "y ~ t", {"order_by": "t"}, 148, 149),
        ("t", np.asarray, "y ~ t", {}, 99, 100),
    ],
)
def test_how_far_is_near(name, spelt, formula, options, near, far):
    model = fit({name: spelt(DAYS), "y": Y}, formula, **options)
    warned = [codes(predict(model, {name: spelt([day])})) for day in (near, far, -1)]
    assert warned == [[], ["extrapolation"], ["extrapolation"]]
