"""Codes for a gap, such as -200, are not fitted as numbers without a word."""

import json
import re

import numpy as np
import polars as pl
import pytest

from fitline.contract.options import FitOptions
from fitline.errors import InvalidError
from fitline.operations.append import append
from fitline.operations.fit import fit as fit_rows
from fitline.tables.table import Arrays
from tests.streams.helpers import in_memory, refusal, streamed, write_parts
from tests.support.fitting import codes, column, fit, message, table

X = [1, 2, -200, 4, 5, -200, 7, 8, -200, 10]
Y = [2.1, 3.9, 6, 8.1, 9.9, 12, 14.1, 15.9, 18, 20]
AGES = list(range(18, 90))


def outcome(work, *arguments, **options):
    try:
        model = work(*arguments, **options)
    except InvalidError as error:
        return "refused" if error.code == "ambiguous_missing" else error.code, error.detail
    doubts = [one.message for one in model.warnings if one.code == "possible_missing_code"]
    return ("warned", *doubts) if doubts else ("passed",)


def test_na_values_settles_a_code_either_way():
    error = refusal(fit, {"x": X, "y": Y})
    assert (error.status, error.code) == (422, "ambiguous_missing")
    assert '"x" holds -200 in 3 rows' in error.detail
    as_gap, kept = map(json.loads, re.findall("{.*?}", error.detail))
    for na_values, slope in (
        (as_gap, 1.99527),
        (["-200"], 1.99527),
        (kept, -0.0055),
        ([], -0.0055),
    ):
        model = fit({"x": X, "y": Y}, na_values=na_values)
        assert column(model)[1] == pytest.approx(slope, abs=5e-5)
        assert "possible_missing_code" not in codes(model)


def test_the_advice_covers_every_column_and_keeps_their_other_markers():
    rows = {"x": [*X, "NA"], "y": [-999, *Y[1:], -999], "z": [*X, 3]}
    rows = {name: cells * 2 for name, cells in rows.items()}
    advice = json.loads(re.findall("{.*?}", refusal(fit, rows).detail)[0])
    assert advice == {"x": ["-200", "NA"], "y": ["-999"], "z": ["-200"]}
    assert fit(rows, na_values=advice).summary.n_obs == 12


def test_markers_meant_for_other_columns_do_not_hide_a_code():
    assert "-200" in message(fit({"x": X, "y": Y}, na_values=["n.d."]), "possible_missing_code")
    assert refusal(fit, {"x": X, "y": Y}, na_values={"y": []}).code == "ambiguous_missing"


def test_arrays_are_checked_and_categories_are_not():
    arrays = Arrays(np.array(X, float)[:, None], np.array(Y))
    assert refusal(fit_rows, arrays, FitOptions()).code == "ambiguous_missing"
    assert outcome(fit, {"x": X, "y": Y}, "y ~ C(x)") == ("passed",)


@pytest.mark.parametrize("formula", ["y ~ v", "v ~ y"])
@pytest.mark.parametrize(
    ("values", "late", "expected"),
    [
        (AGES, [-1, -1], "refused"),
        ([1, 2, 3, 4, 5], [-9, -9, -8], "refused"),
        ([1, 5, 20, 100], [-200, -200], "refused"),
        ([0, 1], [-200, -200], "refused"),
        (list(np.arange(-20, 450) / 10), [-200, -200], "refused"),
        (list(range(-40, 50_000, 150)), [-999, -999], "refused"),
        (AGES, [-99.9, -99.9], "refused"),
        (AGES, [-9999], "warned"),
        (AGES, [999], "warned"),
        (AGES, [9999, 9999, 9998], "warned"),
        ([1, 2, 3, 4, 5], [99, 99], "warned"),
        (AGES, [0] * 50, "passed"),
        (AGES, [-200], "passed"),
        (AGES, [99, 99], "passed"),
        ([-1, 1], [], "passed"),
        ([-1, 0, 1, 2, 3], [], "passed"),
        ([-20, 4, 25, 37], [], "passed"),
        (list(np.log([0.5, 1, 2, 3])), [], "passed"),
        ([199, 299, 399, 999], [], "passed"),
        (list(range(-99, 100)), [], "passed"),
    ],
)
def test_codes_are_judged_alike_streamed(tmp_path, formula, values, late, expected):
    cells = [*np.resize(values, 900).astype(float), *map(float, late)]
    rows = pl.DataFrame({"v": cells, "y": np.random.default_rng(0).normal(size=len(cells))})
    found = outcome(in_memory, rows, formula=formula)
    assert found[0] == expected
    write_parts(tmp_path, rows, "parquet", cuts=(0.001, 0.4, 0.9995))
    assert outcome(streamed, tmp_path, formula=formula) == found


def test_an_append_brings_no_codes():
    rows = {"x": AGES, "y": [age % 7 for age in AGES]}
    more = table({"x": [-200, -200], "y": [1, 2]})
    assert outcome(append, fit(rows), more)[0] == "refused"
    assert outcome(append, fit(rows, na_values={"x": []}), more) == ("passed",)
    signed = fit(rows | {"x": [100 * (age - 50) for age in AGES]})
    assert outcome(append, signed, table({"x": X, "y": [1] * 10})) == ("passed",)
