"""`solver: robust` beside R's lmrob, whose answers make_lmrob_answers.R recorded."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.fitting import column, fit

HERE = Path(__file__).parent
CASES = json.loads((HERE / "lmrob_answers.json").read_text())


@cache
def first_rows(n):
    return pl.read_csv(HERE / "synthetic_outliers.csv").head(n).to_dict(as_series=False)


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c['formula']}/{c['rows']}/{c['weighted']}")
def test_agrees_with_lmrob(case):
    weights = "w" if case["weighted"] else None
    model = fit(first_rows(case["rows"]), case["formula"], solver="robust", weights=weights)
    robust, errors = model.summary.robust_fit, np.array(case["errors"])
    assert robust.scale == pytest.approx(case["scale"], rel=1e-4)
    assert np.abs((column(model) - case["estimates"]) / errors).max() < 0.001
    np.testing.assert_allclose(column(model, "std_error"), errors, rtol=0.001)
    assert robust.n_set_aside == case["set_aside"]
    if not weights:
        assert robust.r2 == pytest.approx(case["r2"], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "formula", "estimate", "error", "rows"),
    [
        ("phones", "calls ~ year", 1.100957, 0.043068, range(14, 21)),
        ("hbk", "Y ~ .", 0.085274, 0.073286, range(10)),
    ],
)
def test_public_tables(shared_data, name, formula, estimate, error, rows):
    model = fit(shared_data / "real" / f"{name}.csv", formula, solver="robust")
    slope = model.summary.coefficients[1]
    assert (slope.estimate, slope.std_error) == pytest.approx((estimate, error), abs=6e-7)
    assert model.summary.robust_fit.rows_set_aside == list(rows)
