"""The paths that only many rows take: threads, condensed blocks and row-major reads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline import parallel
from fitline.contract.options import FitOptions
from fitline.engine.linalg import condensed
from fitline.operations.fit import fit
from fitline.tables.arrays import Arrays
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
    assert_allclose(np.abs(condensed(rows)), np.abs(np.linalg.qr(rows, mode="r")), atol=1e-12)
    rows[:, 3] = rows[:, 2] + 0.05 * rows[:, 3]
    assert condensed(rows) is None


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
