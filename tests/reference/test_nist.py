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
