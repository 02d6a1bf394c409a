"""Hard synthetic problems, against the normal equations solved in rational numbers."""

from fractions import Fraction

import numpy as np
import pytest

from tests.reference.nist import digits
from tests.support.fitting import codes, column, fit


def exact_fit(columns, y, weights=None):
    """Coefficients and standard errors, with an intercept."""
    rows = [[Fraction(1), *map(Fraction, row)] for row in zip(*columns, y, strict=True)]
    weights = [Fraction(w) for w in (np.ones(len(y)) if weights is None else weights)]
    size = len(rows[0])
    table = [
        [sum(w * r[i] * r[j] for w, r in zip(weights, rows, strict=True)) for j in range(size)]
        + [Fraction(i == j) for j in range(size - 1)]
        for i in range(size)
    ]
    for i in range(size - 1):
        table[i] = [value / table[i][i] for value in table[i]]
        for k in set(range(size)) - {i}:
            table[k] = [a - table[k][i] * b for a, b in zip(table[k], table[i], strict=True)]
    variance = table[-1][size - 1] / (len(y) - size + 1)
    estimates = [float(table[i][size - 1]) for i in range(size - 1)]
    errors = [float(variance * table[i][size + i]) ** 0.5 for i in range(size - 1)]
    return np.array(estimates), np.array(errors)


def check(model, exact):
    assert digits(column(model), exact[0]) >= 13
    assert digits(column(model, "std_error"), exact[1]) >= 11


@pytest.mark.parametrize("weighted", [False, True])
def test_a_polynomial_of_degree_ten(weighted):
    generator = np.random.default_rng(1)
    x, w = generator.uniform(3, 9, 70), generator.uniform(0.1, 5, 70)
    y = np.sin(x) + generator.normal(0, 0.01, 70)
    model = fit({"x": x, "y": y, "w": w}, "y ~ poly(x, 10)", weights="w" if weighted else None)
    powers = [[Fraction(value) ** k for value in x] for k in range(1, 11)]
    check(model, exact_fit(powers, y, w if weighted else None))


def test_noise_that_dwarfs_an_ill_conditioned_signal():
    x = np.arange(25.0)
    y = sum(x**k for k in range(6)) + np.random.default_rng(2).integers(-(10**8), 10**8, 25)
    powers = {f"x{k}": x**k for k in range(1, 6)}
    check(fit({**powers, "y": y}), exact_fit(powers.values(), y))


def test_an_intercept_that_is_the_small_difference_of_large_terms():
    t = 1.7e9 + np.arange(40.0) * 86_400
    y = 3 * t + 0.25 + np.random.default_rng(3).normal(0, 1e-3, 40)
    check(fit({"t": t, "y": y}), exact_fit([t], y))


def test_tiny_but_real_errors_are_not_called_an_exact_fit():
    t = 1.7e9 + np.arange(60.0)
    y = t + np.random.default_rng(4).normal(0, 3e-5, 60)
    model = fit({"t": t, "y": y})
    assert "exact_fit" not in codes(model)
    check(model, exact_fit([t], y))


def test_a_large_ill_conditioned_table_is_refined():
    """Every row comes 4,000 times over, which leaves the coefficients as they were."""
    x = np.arange(25.0)
    y = sum(x**k for k in range(6)) + np.random.default_rng(5).integers(-(10**7), 10**7, 25)
    model = fit({"x": np.tile(x, 4000), "y": np.tile(y, 4000)}, "y ~ poly(x, 5)")
    assert digits(column(model), exact_fit([x**k for k in range(1, 6)], y)[0]) >= 13


@pytest.mark.parametrize("x_unit", [1e-90, 1.0, 1e90])
@pytest.mark.parametrize("y_unit", [1e-90, 1e90])
def test_extreme_units(x_unit, y_unit):
    generator = np.random.default_rng(6)
    x, y = generator.normal(size=(2, 40))
    estimates, errors = exact_fit([x], y)
    units = np.array([y_unit, y_unit / x_unit])
    model = fit({"x": x * x_unit, "y": y * y_unit})
    assert digits(column(model), estimates * units) >= 12
    assert digits(column(model, "std_error"), errors * units) >= 12
