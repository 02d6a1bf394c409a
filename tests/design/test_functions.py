"""What R's answers cannot show of conditions, date parts, offsets, splines and weights."""

import io
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fitline.contract.options import PredictOptions
from fitline.design.dates import DATE_PARTS
from fitline.errors import FitlineError
from fitline.model.storage import _digest, dump, export, from_document, load
from fitline.operations.append import append
from fitline.operations.predict_one import predict_one
from fitline.report.command import typical_row
from fitline.report.page import render_report
from tests.streams.helpers import refusal
from tests.support.fitting import (
    codes,
    column,
    finding,
    fit,
    message,
    predict,
    row_diagnostics,
    scored,
    table,
    terms,
)

GENERATOR, N = np.random.default_rng(0), 120
X, Z, NOISE = GENERATOR.uniform(1, 9, N), GENERATOR.normal(size=N), GENERATOR.normal(size=N)
G = np.tile(["North", "South", "West"], N // 3)
MOMENTS = [datetime(2023, 3, 1) + timedelta(hours=37 * row) for row in range(N)]
DATA = {"x": X, "z": Z, "g": G, "d": [moment.isoformat() for moment in MOMENTS]}
DATA["y"] = 20 + X + Z + 3 * (G == "South") + NOISE


def rows(data, chosen):
    return {name: cells[chosen] for name, cells in data.items()}


def test_names():
    model = fit(DATA, 'y ~ I(g=="West"&!x>5) + month(d) + ns(z, df=2) + cut(x, c(0,2.5,Inf))')
    assert terms(model) == [
        *("Intercept", 'I(g == "West" & !(x > 5))'),
        *(f"month(d)[{month}]" for month in ("Apr", "May", "Jun", "Jul", "Aug")),
        *("ns(z, 2)[1]", "ns(z, 2)[2]", "cut(x, c(0, 2.5, Inf))[(2.5,Inf]]"),
    ]
    assert terms(fit(DATA, "y ~ z:I(x > 5)"))[1:] == ["z:I(x > 5)[false]", "z:I(x > 5)"]


def test_text_is_matched_as_levels_are():
    model = fit(DATA, 'y ~ I(g == "south ")')
    south, others = DATA["y"][G == "South"].mean(), DATA["y"][G != "South"].mean()
    answer = predict(model, {"g": ["SOUTH.", "South", "North", "never seen", None, "NA"]})
    assert answer.predictions[:4] == pytest.approx([south, south, others, others])
    assert (answer.predictions[4:], codes(answer)) == ([None, None], ["missing_values"])
    for cell in ("NA", " ", None, 3):
        assert predict_one(model, {"g": cell}, PredictOptions()) is None


def test_spellings_that_training_told_apart_stay_apart():
    data = {"g": ["aa", "AA", "b"] * 2, "y": [1, 5, 5] * 2}
    model = fit(data, 'y ~ I(g == "aa")')
    assert predict(load(dump(model)), {"g": ["aa", "AA"]}).predictions == pytest.approx([1, 5])
    assert "similar_levels" in codes(model)
    assert refusal(fit, data, 'y ~ I(g == "Aa")').code == "unknown_level"


def test_codes_are_compared_as_they_were_written():
    model = fit(b"zip,y\n007,1\n7,5\n007,1\n12,5\n", 'y ~ I(zip == "007")')
    assert_allclose(column(model), [5, -4])


def test_a_test_that_no_row_passes_is_never_silent():
    error = refusal(fit, DATA, 'y ~ I(x > 5 | g == "East")')
    assert (error.code, '"North", "South" and "West"' in error.detail) == ("unknown_level", True)
    assert "aliased_terms" in codes(fit(DATA, "y ~ I(x == 77)"))


def test_gaps_stay_gaps_unless_they_are_filled():
    gappy = DATA | {"g": [None, *G[1:]], "x": [X[0], None, *X[2:]], "d": [*DATA["d"][:-1], None]}
    formula = 'y ~ I(g != "West" | x > 5) + quarter(d)'
    dropped, filled = fit(gappy, formula), fit(gappy, formula, missing="fill")
    assert_allclose(column(dropped), column(fit(rows(DATA, slice(2, -1)), formula)))
    answers = predict(dropped, gappy).predictions
    assert [row for row, value in enumerate(answers) if value is None] == [0, 1, N - 1]
    assert (filled.summary.n_obs, terms(filled)[-1]) == (N, "quarter(d)[(missing)]")
    assert None not in predict(load(export(filled)), gappy).predictions


@given(st.datetimes().map(lambda moment: moment.replace(microsecond=0)), st.booleans())
def test_date_parts_are_the_calendars(moment, on_the_hour):
    moment = moment.replace(minute=0, second=0) if on_the_hour else moment
    days = np.array([(moment - datetime(1970, 1, 1)) / timedelta(days=1)])
    expected = [
        moment.year,
        (moment.month + 2) // 3,
        moment.month,
        moment.isoweekday(),
        moment.hour,
    ]
    assert [part(days)[0] for part in DATE_PARTS.values()] == expected


@pytest.mark.parametrize("stored", [False, True])
def test_a_time_with_an_offset_keeps_the_hour_on_its_own_clock(stored):
    """The rows span the start of summer time."""
    local = pl.Series("d", [m for m in MOMENTS if m.hour != 2]).dt.replace_time_zone("US/Eastern")
    y = [m.hour + 100 * m.isoweekday() + 1000 * (m.month >= 5) for m in local]
    frame, content = pl.DataFrame({"d": local, "y": y}), io.BytesIO()
    frame.write_parquet(content) if stored else frame.write_csv(content)
    model = fit(
        content.getvalue(), 'y ~ 0 + I(hour(d)) + I(weekday(d)) + I(1 * (d >= "2023-05-01"))'
    )
    assert_allclose(column(model), [1, 100, 1000])
    answer = predict(model, {"d": ["2023-04-30T23:30:00-04:00"]})
    assert answer.predictions == pytest.approx([723])


def test_times_from_another_zone_bring_a_warning():
    model = fit(DATA | {"d": [f"{moment}+01:00" for moment in MOMENTS]}, "y ~ hour(d)")
    times = ["2030-01-01T08:00+01:00", "2030-07-01T08:00+02:00", None, "2030-01-01T08:00-05:00"]
    answer = predict(load(export(model)), {"d": times})
    assert answer.predictions[0] == answer.predictions[1] == answer.predictions[3]
    assert "-5 hours from UTC at row 3, but was +1" in message(answer, "other_time_zone")
    taken = [bool(predict_one(model, {"d": time}, PredictOptions())) for time in times]
    assert taken == [True, True, False, False]


DATED = [
    fit(DATA | {"d": [spell(moment) for moment in MOMENTS]}, formula)
    for spell in ("{:%Y-%m-%d}".format, str, "{}+05:30".format)
    for formula in (
        "y ~ d",
        "y ~ weekday(d) + I(hour(d)) + offset(year(d))",
        "y ~ C(d > '2023-05-01')",
    )
]


@given(
    st.sampled_from(DATED),
    st.datetimes(datetime(2023, 2, 20), datetime(2023, 9, 9)).map(str) | st.just("2023-02-30"),
    st.sampled_from([10, 16, 26]),
    st.sampled_from(["", "", "Z", "+05:30", "+0600", " "]),
)
@settings(max_examples=300)
def test_one_row_reads_a_date_as_a_table_does(model, text, length, zone):
    row = {"d": text[:length] + zone}
    if alone := predict_one(model, row, PredictOptions()):
        assert alone.model_dump() == predict(model, [row]).model_dump()


def test_a_date_with_an_offset_is_compared_as_an_instant():
    data = {"d": ["2024-01-01T08:00+09:00", "2024-01-01T10:00+09:00"] * 2, "y": [1, 3] * 2}
    assert_allclose(column(fit(data, 'y ~ I(d >= "2024-01-01T00:00Z")')), [1, 2])


def test_a_month_that_training_never_saw():
    late, early = rows(DATA, slice(60, None)), rows(DATA, slice(60))
    model = fit(late, "y ~ x * month(d)")
    error = refusal(predict, model, early)
    assert (error.code, '"Mar" of "month(d)", at' in error.detail) == ("unseen_level", True)
    assert predict(model, early, unseen="skip").predictions[0] is None
    grown, whole = append(model, table(early)), fit(DATA, "y ~ x * month(d)")
    assert terms(grown) == terms(whole)
    assert_allclose(column(grown), column(whole), rtol=1e-8)


def test_a_column_takes_the_place_of_a_constant():
    assert_allclose(column(fit({"PI": X, "y": 2 * X}, "y ~ 0 + I(pi)")), [2])
    assert_allclose(column(fit({"x": X, "y": np.pi * X}, "y ~ 0 + I(pi * x)")), [1])


def test_state_is_learnt_from_the_training_rows_alone():
    model = fit(DATA, "y ~ scale(x) + ns(z, 3)", test_size=0.3)
    trained = np.array([v is not None for v in row_diagnostics(model, DATA).cooks_distance])
    scaled, spline = model.design.variables
    assert trained.sum() == 84
    assert scaled.expression.moments == pytest.approx((X[trained].mean(), X[trained].std(ddof=1)))
    assert spline.knots == pytest.approx(np.quantile(Z[trained], [0, 1 / 3, 2 / 3, 1]))


def test_a_knot_on_the_boundary_moves_inside():
    x = np.array([0.0] * 7 + [*range(1, 15)])  # its quartiles are 0, 4 and 9
    assert fit({"x": x, "y": np.sin(x)}, "y ~ ns(x, 4)").design.variables[0].knots == (
        0,
        0.5,
        4,
        9,
        14,
    )


def test_an_offset_under_a_log():
    model, plain = fit(DATA, "log(y) ~ z + offset(log(x))"), fit(DATA, "log(y/x) ~ z")
    for scale, back in (("original", np.exp), ("model", np.asarray)):
        ours = predict(model, DATA, interval="prediction", scale=scale)
        theirs = predict(plain, DATA, interval="prediction")
        for part in ("predictions", "lower", "upper"):
            assert_allclose(getattr(ours, part), back(getattr(theirs, part) + np.log(X)))
    errors = DATA["y"] - predict(model, DATA, scale="original").predictions
    assert scored(model, DATA, scale="original").rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert_allclose(row_diagnostics(model, DATA).fitted, predict(model, DATA).predictions)
    assert predict(model, {"z": [0], "x": [None]}).predictions == [None]


def test_one_row_gets_its_offset_in_its_interval():
    model, row = fit(DATA, "log(y) ~ z + offset(log(x))"), {"x": 2.5, "z": 0.1}
    options = {"interval": "prediction", "scale": "original"}
    alone = predict_one(model, row, PredictOptions(**options))
    assert alone.model_dump() == predict(model, [row], **options).model_dump()


def test_held_out_errors_and_remedies_keep_an_offset():
    data, options = DATA | {"y": DATA["y"] + 5 * Z**2}, {"cv": 4, "test_size": 0.2}
    model, plain = fit(data, "y ~ z + offset(x)", **options), fit(data, "I(y - x) ~ z", **options)
    assert model.summary.cv_metrics == plain.summary.cv_metrics
    assert model.summary.test_metrics == plain.summary.test_metrics
    assert finding(model, "nonlinearity").remedy["formula"] == "y ~ s(z, k=9) + offset(x)"


@pytest.mark.parametrize("target", ["log10(y)", "log2(y)"])
@pytest.mark.parametrize("scale", ["original", "original_mean"])
def test_the_base_of_a_log_changes_no_prediction(target, scale):
    ours, natural = (predict(fit(DATA, f"{t} ~ x"), DATA, scale=scale) for t in (target, "log(y)"))
    assert_allclose(ours.predictions, natural.predictions)


def test_other_targets_are_turned_back_or_refused():
    scaled = predict(fit(DATA, "scale(y) ~ x"), DATA, scale="original")
    assert_allclose(scaled.predictions, predict(fit(DATA, "y ~ x"), DATA).predictions)
    reciprocal = fit({"x": X, "y": 1 / (1 + X)}, "1/y ~ x")
    answer = predict(reciprocal, {"x": [3, -5]}, scale="original")
    assert answer.predictions == [pytest.approx(0.25), None]  # the line has crossed zero
    for target in ("abs(y)", "sin(y)", "I(y > 25)", "year(d)"):
        error = refusal(predict, fit(DATA, f"{target} ~ x"), DATA, scale="original")
        assert error.code == "scale_unavailable"


def test_a_column_of_weights_wins_over_an_expression():
    data = DATA | {"1/x": X, "w": X}
    expected = column(fit(data, "y ~ z", weights="w"))
    for weights in ("1/x", "`w`", "x * 1"):
        assert_allclose(column(fit(data, "y ~ z", weights=weights)), expected)


def test_weights_that_are_worked_out():
    data = DATA | {"x": [None, 0, *X[2:]], "y": [1, None, *DATA["y"][2:]]}
    model = fit(data, "y ~ z", weights="1/x^2")
    assert_allclose(column(model)[::-1], np.polyfit(Z[2:], DATA["y"][2:], 1, w=1 / X[2:]))
    assert "weights_assumed" in codes(predict(model, {"z": [0]}, interval="prediction"))
    assert '"x"' in refusal(append, model, table({"z": [0], "y": [1]})).detail
    assert fit(DATA, "y ~ z", weights="x > 5").summary.n_obs == (X > 5).sum()


@pytest.mark.parametrize(
    ("formula", "weights", "code", "words"),
    [
        ("y ~ I(g > 'North')", None, "invalid_formula", "by == or !="),
        ("y ~ I(g == d)", None, "invalid_formula", "quoted level"),
        ("y ~ I(x == 'high')", None, "invalid_formula", "with a number"),
        ("y ~ I(d > '03/04/2023')", None, "invalid_formula", "2025-03-31"),
        ("y ~ I(month(d) == 'Mai')", None, "invalid_formula", '"May"'),
        ("y ~ I(!g)", None, "not_numeric", "holds text"),
        ("y ~ month(x)", None, "not_a_date", "holds numbers"),
        ("y ~ cut(g, c(0, 1))", None, "not_numeric", "holds text"),
        ("y ~ cut(x, c(0, 5))", None, "outside_domain", "-Inf or Inf"),
        ("y ~ C(g == 'West')", None, "invalid_formula", "only I()"),
        ("y ~ scale(0 * x + 0.1)", None, "outside_domain", "never varies"),
        ("y ~ ns(x > 8, 3)", None, "invalid_knots", "share a value"),
        ("y ~ ns(x, knots = 50)", None, "invalid_knots", "strictly between"),
        ("y ~ relevel(month(d), ref = 'Dec')", None, "unknown_level", '"Mar"'),
        ("y ~ x", "1/w^2", "unknown_column", 'names "w"'),
        ("y ~ x", "z * 2", "invalid_weight", "row "),
        ("y ~ x", "1/(x - x)", "outside_domain", "row 0"),
        ("y ~ x", "1/g", "not_numeric", "the weights"),
        ("y ~ x", "abs(scale(x))", "invalid_formula", "cannot give weights"),
    ],
)
def test_refusals(formula, weights, code, words):
    error = refusal(fit, DATA, formula, weights=weights)
    assert (error.code, error.status) == (code, 422)
    assert words in error.detail


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + weekday(d)",
        "y ~ x + I(g == 'West')",
        "y ~ ns(x, 3) + offset(z)",
        "y ~ cut(x, c(0, 4, 9))",
    ],
)
def test_the_report_has_a_row_that_can_be_predicted(formula):
    model = fit(DATA, formula)
    assert "<svg" in render_report(model)
    assert predict(model, [typical_row(load(export(model)))]).predictions[0] > 15


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ((0, "knots"), [3, 2, 1]),
        ((0, "df"), 7),
        ((1, "expression", "moments"), [0, 0]),
        ((1, "expression", "moments"), None),
        ((2, "breaks"), [None, None, None]),
        ((3, "expression", "operation"), "year"),
        ((4, "expression", "operands", 0, "operands", 0, "name"), "x"),
    ],
)
def test_damaged_state_is_refused_on_import(path, value):
    formula = "y ~ ns(x, 2) + scale(z) + cut(z, c(-9, 0, 9)) + month(d) + I(g == 'West')"
    document = json.loads(export(fit(DATA, formula)))
    del document["digest"]
    part = document["design"]["variables"]
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    with pytest.raises(FitlineError, match="not a whole Fitline model"):
        from_document(document | {"digest": _digest(document)})
