"""The paths that only many rows take: threads, tiles, condensed blocks and row-major reads."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson, jarque_bera

from fitline import parallel
from fitline.contract.options import FitOptions
from fitline.engine.linalg import condensed
from fitline.operations.fit import fit
from fitline.tables.table import Arrays
from tests.reference.nist import digits
from tests.reference.test_exact_arithmetic import exact_fit
from tests.support.fitting import column

COPIES = 6001


@pytest.fixture(scope="module")
def small():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(41, 7)) * np.logspace(-3, 3, 7) + np.logspace(3, -3, 7)
    return x, 5 + x @ np.logspace(3, -3, 7) + generator.normal(size=41)


@pytest.mark.parametrize("overlap", [0, 3, 30, 1e4])
def test_any_conditioning_keeps_its_digits(small, overlap):
    """Repeating every row leaves the coefficients as rational arithmetic finds them on one copy."""
    x, y = small[0].copy(), small[1]
    x[:, 4] += overlap * 10 * x[:, 3]
    model = fit(Arrays(np.tile(x, (COPIES, 1)), np.tile(y, COPIES)), FitOptions())
    estimates, errors = exact_fit(x.T, y)
    assert digits(column(model), estimates) >= 11
    assert digits(column(model, "std_error"), errors * np.sqrt(33 / (41 * COPIES - 8))) >= 11


def test_only_well_conditioned_rows_are_condensed():
    rows = np.asfortranarray(np.random.default_rng(0).normal(size=(5000, 4)))
    expected = np.abs(np.linalg.qr(rows, mode="r"))
    assert_allclose(np.abs(condensed(rows.T @ rows)), expected, atol=1e-12)
    rows[:, 3] = rows[:, 2] + 0.05 * rows[:, 3]
    assert condensed(rows.T @ rows) is None


@pytest.mark.parametrize("gap", [None, 0, -1])
def test_neither_layout_nor_threads_change_a_bit(small, gap, monkeypatch):
    x, y = np.tile(small[0], (COPIES, 1)), np.tile(small[1], COPIES)
    x[-1, 2], x[1000, 5] = -50, 1e4
    if gap is not None:
        x[gap, 1] = np.nan
    by_row = fit(Arrays(x, y), FitOptions())
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD", 10**12)
    by_column = fit(Arrays(np.asfortranarray(x), y), FitOptions())
    assert by_row.summary.rows_dropped == (gap is not None)
    assert by_row.design == by_column.design
    assert (by_row.summary.coefficients, by_row.checks) == (
        by_column.summary.coefficients,
        by_column.checks,
    )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("chosen", [(0, 1, 2), (4, 2, 0), (1, 3), (0, 1, 3), (2, 0, 1)])
def test_any_choice_of_an_arrays_columns_is_read_rightly(order, chosen):
    generator = np.random.default_rng(1)
    x = np.asarray(generator.normal(size=(20_000, 5)), order=order)
    y = x @ np.arange(1, 6) + generator.normal(size=len(x))
    formula = "y ~ " + " + ".join(f"x{number + 1}" for number in chosen)
    expected = np.linalg.lstsq(sm.add_constant(x[:, chosen]), y)[0]
    assert_allclose(column(fit(Arrays(x, y), FitOptions(formula=formula))), expected, atol=1e-12)


@pytest.mark.parametrize("covariance", ["classical", "hc3"])
def test_diagnostics_over_many_tiles_agree_with_statsmodels(covariance):
    generator = np.random.default_rng(2)
    x = generator.standard_t(8, size=(300_001, 4)) + 50
    y = x.sum(axis=1) + generator.normal(size=len(x)) * (1 + 0.02 * (x[:, 0] - 50))
    model = fit(Arrays(x, y), FitOptions(covariance=covariance))
    design = sm.add_constant(x)
    theirs = sm.OLS(y, design).fit(cov_type="HC3" if covariance == "hc3" else "nonrobust")
    assert_allclose(column(model, "std_error"), theirs.bse, rtol=1e-8)

    ours, errors = model.checks.residuals, theirs.resid
    assert_allclose(ours.durbin_watson, durbin_watson(errors), rtol=1e-9)
    assert_allclose(ours.jarque_bera.statistic, jarque_bera(errors)[0], rtol=1e-6)
    assert_allclose(ours.breusch_pagan.statistic, het_breuschpagan(errors, design)[0], rtol=1e-7)
    quantiles = list(ours.quantiles.model_dump().values())
    assert_allclose(quantiles, np.quantile(errors, np.linspace(0, 1, 5)), atol=1e-9)

    distances = theirs.get_influence().cooks_distance[0]
    worst = np.argsort(-distances)[:20]
    assert [row.row for row in model.checks.influence] == worst.tolist()
    assert_allclose([row.cooks_distance for row in model.checks.influence], distances[worst], 1e-8)


@pytest.mark.parametrize("solver", ["batch", "sgd", "minibatch"])
def test_descent_over_many_blocks_reaches_least_squares(solver):
    generator = np.random.default_rng(3)
    x = generator.normal(size=(300_001, 7))
    x[:, 0] += np.linspace(0, 3, len(x))  # so that no block could stand in for another
    y = x @ np.arange(7) + generator.normal(size=len(x))
    theirs = sm.OLS(y, sm.add_constant(x)).fit()
    model = fit(Arrays(x, y), FitOptions(solver=solver))
    assert (np.abs(column(model) - theirs.params) < 0.1 * theirs.bse).all()


def test_one_column_can_be_chosen_from_a_few_very_wide_rows():
    x = np.zeros((3, 70_000))
    x[:, 0] = [0, 1, 2]
    model = fit(Arrays(x, np.array([1.0, 2, 6])), FitOptions(formula="y ~ x1"))
    assert_allclose(column(model), [0.5, 2.5])
