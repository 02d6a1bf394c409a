"""The verdict on rows whose faults were put there on purpose."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fitline.fitting.caveats import caveat
from fitline.fitting.state import Checked
from fitline.formatting.numbers import number, r_squared
from fitline.model import Model, storage
from fitline.model.verdict import judge
from tests.report.shapes import fitted, request, shape
from tests.support.fitting import fit, linear_data

_random = np.random.default_rng(3)
X, NOISE = _random.uniform(1, 9, 600), _random.normal(size=600)


def grades(model):
    """Of predictions, their intervals, coefficients and p-values."""
    return " ".join(judgement.grade for judgement in judge(model).judgements)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (request(x=X, y=X + NOISE), "sound sound sound sound"),
        (request(x=X, y=NOISE), "care sound care sound"),
        (request(x=X, y=X**2 + NOISE), "care sound care care"),
        (request(x=X, y=X + X * NOISE), "sound sound sound care"),
        (request(x=X, y=X + X * NOISE, options={"covariance": "hc3"}), "sound sound sound sound"),
        (request(x=X, z=X + NOISE[::-1] / 50, y=X + NOISE), "sound sound care care"),
    ],
    ids=["healthy", "no signal", "curved", "fanned", "fanned but robust", "collinear"],
)
def test_a_fault_condemns_only_what_it_harms(body, expected):
    assert grades(fitted(body)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two rows", "unsound absent unsound absent"),
        ("four rows", "care unchecked unchecked unchecked"),
        ("exact", "care care care absent"),
        ("unconverged", "unsound care unsound absent"),
        ("lasso", "sound care care absent"),
        ("no rows", "sound sound sound sound"),
    ],
)
def test_what_was_not_checked_or_not_given_is_never_called_sound(name, expected):
    assert grades(shape(name)) == expected


def test_a_model_whose_residuals_were_never_seen_is_not_called_sound():
    model = shape("no rows")
    state = {name: getattr(model, name) for name in Model.model_fields}
    unseen = Model(**state | {"diagnostics": replace(model.diagnostics, quantiles=None)})
    assert set(grades(unseen).split()) == {"unchecked"}


def test_a_model_that_fails_on_held_out_rows_is_condemned():
    columns = {f"x{j}": _random.normal(size=60) for j in range(30)}
    verdict = judge(fitted(request(**columns, y=NOISE[:60], options={"cv": 5})))
    assert verdict.headline.startswith("Do not trust its predictions")


def test_the_size_of_the_errors_is_given():
    y = X + NOISE
    rmse = np.std(y - np.polyval(np.polyfit(X, y, 1), X))
    reason = judge(fitted(request(x=X, y=y))).judgements[0].reasons[0]
    assert f"about {rmse:#.3g};" in reason
    assert f"by {y.std():#.3g}." in reason


@pytest.mark.parametrize(
    ("value", "spelt"),
    [
        (-0.0, "0"),
        (12, "12"),
        (2.5, "2.500"),
        (9999.6, "10,000"),
        (-1234567.8, "−1,234,568"),
        (1.5e-7, "1.500e−7"),
        (2e100, "2.000e100"),
    ],
)
def test_numbers(value, spelt):
    assert number(value) == spelt


def test_a_good_fit_is_not_rounded_to_a_perfect_one():
    assert (r_squared(0.99996), r_squared(1.0)) == ("> 0.999", "1.000")


def test_classical_intervals_are_condemned_where_there_are_no_others():
    model = fitted(request(x=X, y=X + X * NOISE)).model_copy(update={"calibration": None})
    assert grades(model) == "sound unsound sound care"


def test_serial_errors_that_could_not_be_checked_are_not_called_sound():
    model = fitted(request(x=X, y=X + NOISE))
    model = Model(**model.parts | {"caveats": (caveat("repeated_times", column="day"),)})
    assert grades(model) == "sound sound sound unchecked"


def test_a_possible_code_for_a_gap_is_not_called_sound():
    z = np.where(np.arange(600) % 10 == 0, 999, X[::-1])
    assert grades(fitted(request(x=X, z=z, y=X + NOISE))) == "care sound care sound"


@pytest.mark.parametrize("options", [{"cv": 5, "scale": "original"}, {"auto": True}])
def test_errors_in_the_targets_own_units_are_not_set_beside_those_of_its_log(options):
    rows = {"x": X, "z": X[::-1], "y": 1000 * np.exp((X + X[::-1] + NOISE / 4) / 4)}
    model = fit(rows, None if "auto" in options else "log(y) ~ x + z", **options)
    predictions = judge(model).judgements[0]
    assert (model.summary.target, predictions.grade) == ("log(y)", "sound")
    assert predictions.reasons[0].endswith("in the target's own units.")


def test_a_search_that_found_nothing_is_not_called_sound():
    assert judge(fit({"x": X, "y": NOISE}, auto=True)).judgements[0].grade == "care"


def test_the_fits_answer_carries_the_verdict_and_its_reasons():
    result = fitted(request(x=X, y=X + X * NOISE, options={"covariance": "classical"})).result()
    assert result.verdict.model_dump() == {
        "predictions": "sound",
        "intervals": "sound",
        "coefficients": "sound",
        "p_values": "do_not_trust",
    }
    assert "even spread" in result.verdict_reasons.p_values[0]


def test_the_verdict_outlasts_storing_and_export():
    model = fit({"x": X, "y": X + NOISE})
    for document in (storage.dump(model), storage.export(model)):
        assert set(dict(storage.load(document).result().verdict).values()) == {"sound"}


def test_a_model_from_before_todays_checks_is_not_called_sound():
    model = fit({"x": X, "y": X + NOISE})
    assert set(grades(Model(**model.parts | {"checked": None})).split()) == {"unchecked"}
    known = tuple(code for code in model.checked.codes if code != "heteroscedasticity")
    earlier = Model(**model.parts | {"checked": Checked(known)})
    assert grades(earlier) == "sound unchecked sound unchecked"


def test_held_out_rows_do_not_clear_a_table_too_small_to_check():
    assert "sound" not in grades(fit({"x": X[:5], "y": 9 * X[:5] + NOISE[:5]}, cv=5)).split()


def test_no_use_is_sound_beside_a_test_that_rejects_it():
    """Each fault is too slight for a finding, and plain to a test on 50,000 rows."""
    x, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    for y, test, expected in [
        (x + 0.03 * x**2 + noise, "RESET", "care sound sound sound"),
        (x + (1 + 0.03 * x) * noise, "Breusch-Pagan", "sound care sound care"),
        (x + noise + 0.03 * noise**2, "Jarque-Bera", "sound care sound sound"),
    ]:
        result = (model := fit({"x": x, "y": y})).result()
        assert (result.findings, grades(model)) == ([], expected)
        assert test in str(result.verdict_reasons)
    mended = fit({"x": x, "y": x + (1 + 0.03 * x) * noise}, covariance="hc3")
    assert grades(mended) == "sound care sound sound"


def test_a_low_durbin_watson_or_a_high_vif_is_not_passed_over():
    order = np.argsort(X + 3 * NOISE)
    in_order = fit({"x": X[order], "y": (X + 3 * NOISE)[order]})
    assert (in_order.summary.findings, grades(in_order)) == ([], "sound sound sound care")
    powers = fit({"x": X, "y": X**2 + NOISE}, "y ~ x + I(x^2)")
    assert (powers.summary.findings, grades(powers)) == ([], "sound sound care sound")


@pytest.mark.parametrize("n", [8, 12, 16])
def test_a_calibration_is_checked_but_its_errors_are_too_few_to_vouch_for(n):
    x = np.repeat(np.linspace(1, 10, n // 2), 2)
    y = 5 + x + NOISE[20 : 20 + n] / 50
    assert grades(fit({"x": x, "y": y})).split()[1:] == ["care", "sound", "care"]
    assert "nonlinearity" in fit({"x": x, "y": y - 0.05 * x**2}).summary.findings


@pytest.mark.parametrize(("n", "features"), [(7, 1), (9, 3), (16, 6)])
def test_a_table_too_small_for_its_model_is_never_sound(n, features):
    assert "sound" not in grades(fit(linear_data(n, features, noise=0.1))).split()


@pytest.mark.parametrize(
    ("name", "formula", "findings", "predictions"),
    [
        ("real/anscombe.csv", "y1 ~ x1", [], "sound"),
        ("real/anscombe.csv", "y2 ~ x2", ["nonlinearity"], "care"),
        ("real/DNase1.csv", "density ~ conc", ["nonlinearity"], "care"),
    ],
)
def test_small_public_tables_are_checked(shared_data, name, formula, findings, predictions):
    result = fit(shared_data / name, formula).result()
    assert (result.findings[:1], result.verdict.predictions) == (findings, predictions)
    assert "not_checked" not in dict(result.verdict).values()


def test_charges_with_a_negative_prediction_are_not_sound(shared_data):
    formula = "charges ~ age + bmi*smoker + region + I(bmi^2) + I(bmi^3)"
    result = fit(shared_data / "real/insurance.csv", formula).result()
    assert ("negative_predictions" in result.findings, result.verdict.predictions) == (True, "care")


def test_the_manuals_example():
    homes = Path(__file__).parents[2] / "docs" / "synthetic-homes.csv"
    result = fit(homes, "price ~ age + district").result()
    shown = re.search(r"```json\n(.*?)```", (homes.parent / "verdict.md").read_text(), re.DOTALL)
    assert json.loads(shown[1]) == result.model_dump(include={"findings", "verdict"})
