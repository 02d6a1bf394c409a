from fractions import Fraction

import numpy as np
import pytest

from tests.reference import nist
from tests.support.fitting import column, fit


@pytest.mark.parametrize("name", nist.DEGREES)
def test_arrays_over_http(name, shared_data, server):
    certified = nist.read(shared_data / "nist", name)
    answer = server.fit(
        X=certified.powers.tolist(), y=certified.y.tolist(), fit_intercept=certified.intercept
    )
    # Filip's powers lose digits on their way into doubles, before they reach the service.
    wanted = 7 if name == "Filip" else 13
    for field, values in (("estimate", certified.estimates), ("std_error", certified.errors)):
        assert nist.digits([row[field] for row in answer["coefficients"]], values) >= wanted
    assert nist.digits(answer["metrics"]["rse"], certified.rse) >= wanted
    assert nist.digits(answer["metrics"]["r2"], certified.r2) >= wanted


@pytest.mark.parametrize("name", [name for name, degree in nist.DEGREES.items() if degree > 1])
def test_polynomials_by_formula(name, shared_data):
    certified = nist.read(shared_data / "nist", name)
    model = fit({"x": certified.x[:, 0], "y": certified.y}, f"y ~ poly(x, {certified.degree})")
    assert nist.digits(column(model), certified.estimates) >= 13
    assert nist.digits(column(model, "std_error"), certified.errors) >= 12
    assert nist.digits(model.summary.metrics.rse, certified.rse) >= 13


@pytest.mark.parametrize("slope", [0.001, 0.03, 0.1])
def test_a_small_r2_keeps_its_digits(slope):
    """A line's R² is its squared correlation, which fractions give exactly."""
    generator = np.random.default_rng(0)
    for _ in range(10):
        x, noise = generator.normal(size=(2, 30))
        y = slope * x + noise - np.polyval(np.polyfit(x, noise, 1), x)
        u, v = (np.array([*map(Fraction, one)]) for one in (x, y))
        u, v = u - u.mean(), v - v.mean()
        exact = float((u @ v) ** 2 / (u @ u) / (v @ v))
        r2 = fit({"x": x, "y": y}).summary.metrics.r2
        assert r2 == pytest.approx(exact, rel=2e-15 / slope, abs=0)
