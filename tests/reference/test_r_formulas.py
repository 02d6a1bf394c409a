"""The functions of formulas, against R. make_r_answers.R made the table and the answers."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.contract.options import PredictOptions
from fitline.model.storage import export, load
from fitline.operations.append import append
from fitline.operations.predict_one import predict_one
from tests.streams.helpers import streamed
from tests.support.fitting import DESCENT, column, fit, predict, scored, table

HERE = Path(__file__).parent
TABLE = HERE / "synthetic_formulas.csv"
CASES = json.loads((HERE / "r_formula_answers.json").read_text())
each_case = pytest.mark.parametrize("case", CASES, ids=[case["formula"] for case in CASES])


def as_json(name, cell):
    return cell if name in "gd" else json.loads(cell.lower())


ROWS = [
    {name: as_json(name, cell) for name, cell in row.items()}
    for row in csv.DictReader(TABLE.read_text().splitlines())
]
NEW_ROWS = [
    row | {"z": z, "tied": tied}
    for row, z, tied in zip(ROWS, (-9, 9, 0, 1), (-2, 14, 3, 4.5), strict=False)
]


def fit_case(case, data=TABLE, **options):
    return fit(data, case["formula"], weights=case["weights"], **options)


def agree(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-8, atol=1e-12)


@each_case
def test_the_fit_and_its_export_answer_as_r_does(case):
    model = fit_case(case)
    agree(column(model), case["estimate"])
    agree(column(model, "std_error"), case["std_error"])
    agree([model.summary.metrics.r2, model.summary.metrics.aic], [case["r2"], case["aic"]])
    if model.design.intercept:
        agree(scored(model, TABLE).r2, case["r2"])
    rows = NEW_ROWS if case["on_new_rows"] else ROWS[:4]
    imported = load(export(model, sums=True))
    answer = predict(imported, rows, interval="prediction", interval_method="classical")
    agree(np.transpose([answer.predictions, answer.lower, answer.upper]), case["prediction"])


@each_case
def test_the_answers_formula_gives_the_same_model(case):
    model = fit_case(case)
    assert fit_case(case | {"formula": model.summary.formula}).design == model.design


@each_case
def test_contributions_and_the_one_row_path_agree_with_predictions(case):
    model = fit_case(case)
    answer = predict(model, ROWS[:9], explain=True)
    agree([sum(parts.values()) for parts in answer.contributions], answer.predictions)
    if "flag" not in model.features:  # The one-row path leaves booleans to the other.
        alone = [predict_one(model, row, PredictOptions()).predictions[0] for row in ROWS[:9]]
        assert alone == answer.predictions


@each_case
def test_an_append_keeps_what_was_learnt(case):
    """The same rows again change no coefficient, though they would move a quantile or a spread."""
    model = fit_case(case)
    grown = append(append(model, table(ROWS[:7])), table(ROWS[7:]))
    assert grown.summary.n_obs == 2 * len(ROWS)
    agree(column(grown), case["estimate"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, (header, *lines) = tmp_path_factory.mktemp("parts"), TABLE.read_text().splitlines()
    for number, part in enumerate([lines[:1], lines[1:60], lines[60:]]):
        (path / f"part-{number}.csv").write_text("\n".join([header, *part]))
    return path


@each_case
def test_a_streamed_fit(case, folder, monkeypatch):
    monkeypatch.setattr("fitline.design.medians.MOST_HELD_VALUES", 40)
    model = streamed(folder, formula=case["formula"], weights=case["weights"])
    agree(column(model), case["estimate"])


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ ns(z, 4) + g",
        "y ~ g * I(x > 5)",
        "y ~ quarter(d) * z + weekday(d)",
        "y ~ x + offset(z)",
    ],
)
def test_descent_lands_within_a_tenth_of_a_standard_error(solver, formula):
    case = next(case for case in CASES if case["formula"] == formula)
    model = fit_case(case, solver=solver)
    assert (np.abs(column(model) - case["estimate"]) <= 0.1 * np.array(case["std_error"])).all()


def test_a_spline_of_horsepower(shared_data):
    model = fit(shared_data / "real" / "Auto.csv", "mpg ~ ns(horsepower, 4)")
    assert model.summary.metrics.rss == pytest.approx(7248.594296, abs=1e-6)
    predictions = predict(model, {"horsepower": [100, 250]}).predictions
    assert predictions == pytest.approx([21.63013864, 11.59065380], abs=1e-8)
