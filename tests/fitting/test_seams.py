"""A new estimator, term or finding is one class and its registration."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from fitline.contract.options import SOLVERS, PredictOptions
from fitline.design.splits import held_out
from fitline.design.terms import KINDS, Variable
from fitline.engine.hashing import random_keys
from fitline.engine.solution import Line, Solution
from fitline.errors import InvalidError
from fitline.fitting.estimators import ESTIMATORS, Estimator
from fitline.fitting.findings import CHECKS
from fitline.fitting.findings.check import Check
from fitline.fitting.state import Fault
from fitline.model import storage
from fitline.model.verdict import judge
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from fitline.operations.predict_one import predict_one
from fitline.operations.score import training_metrics
from fitline.report.page import render_report
from tests.streams.helpers import assert_same_model, in_memory, streamed, write_parts
from tests.support.fitting import codes, column, fit, predict, row_diagnostics, table, terms

N = 200
X, NOISE = np.random.default_rng(0).normal(size=(2, N))
Y = 1 + X + 3 * np.maximum(X, 0) + NOISE
ROWS = {"x": X, "y": Y}


class Halved(Estimator):
    """Half of each least squares slope, through the median of what that leaves."""

    def solve(self, factor, rows, folds):
        theta, shift = factor.solve() / 2, factor.summary.shift
        left = np.array(rows.run(lambda: Leftovers(shift, theta[1:])).values)
        theta[0] = np.median(left)
        return Solution(Line.of(shift, theta), np.sum((left - theta[0]) ** 2), factor.inverse)


class Leftovers:
    def __init__(self, shift, slopes):
        self.shift, self.slopes, self.values = shift, slopes, []

    def add(self, block):
        explained = (block.stacked().T - self.shift[:-1]) @ self.slopes
        self.values += (block.y - self.shift[-1] - explained).tolist()

    def merge(self, later):
        self.values += later.values


@dataclass(frozen=True)
class Hinge(Variable):
    """How far a value lies above the training mean."""

    knot: float = 0.0

    functions = ("hinge",)
    learns = True

    def gather(self, values):
        return np.array([values.sum(), len(values)])

    def learn(self, gathered):
        return replace(self, knot=float(gathered[0] / gathered[1]))

    def column(self, values, choice):
        return np.maximum(values - self.knot, 0.0)


class FewRows(Check):
    code, title = "few_rows", "There are few rows"
    doubts = (("predictions", "unsound", "They rest on a small table."),)

    def detect(self, review):
        n = review.found.summary.n
        return Fault(self.code, {"rows": n}) if n < 50 else None

    def describe(self, fault):
        return f"Only {fault.evidence['rows']} rows were sent."


@pytest.fixture
def toys(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "halved", Halved)
    monkeypatch.setitem(SOLVERS, "halved", ())
    monkeypatch.setitem(KINDS, "hinge", Hinge)
    monkeypatch.setitem(CHECKS, "few_rows", FewRows())


def design(x, knot):
    return np.column_stack([np.ones(len(x)), x, np.maximum(x - knot, 0)])


def halved(z, y):
    slopes = np.linalg.lstsq(z, y)[0][1:] / 2
    return np.array([np.median(y - z[:, 1:] @ slopes), *slopes])


def test_every_solver_has_an_estimator():
    assert list(ESTIMATORS) == list(SOLVERS)


def test_toys_go_through_fit_cv_store_predict_and_report(toys):
    fitted = fit(ROWS, "y ~ x + hinge(x)", solver="halved", cv=4)
    model = storage.load(storage.dump(fitted))
    z = design(X, X.mean())
    assert terms(model) == ["Intercept", "x", "hinge(x)"]
    assert (model.summary.solver, model.summary.formula) == ("halved", "y ~ x + hinge(x)")
    np.testing.assert_allclose(column(model), halved(z, Y), rtol=1e-10)

    folds = np.argsort(np.argsort(random_keys(np.arange(N), 0, "folds"))) % 4
    errors = [
        Y[folds == k] - z[folds == k] @ halved(z[folds != k], Y[folds != k]) for k in range(4)
    ]
    assert model.summary.cv_metrics.rss == pytest.approx(np.sum(np.square(errors)), rel=1e-10)

    new = np.array([-1.0, 0.5, 2.0])
    predictions = predict(storage.load(storage.export(model)), {"x": new}).predictions
    np.testing.assert_allclose(predictions, design(new, X.mean()) @ halved(z, Y), rtol=1e-10)
    assert predict_one(model, {"x": 0.5}, PredictOptions()).predictions == predictions[1:2]

    page = render_report(model)
    assert "HALVED" in page
    assert "hinge(x)" in page
    assert "No fault found" not in page


def test_an_estimator_gets_no_inference_that_it_did_not_declare(toys):
    model = fit(ROWS, "y ~ x + hinge(x)", solver="halved")
    for field in ("std_error", "t", "p_value", "ci_low", "ci_high"):
        assert np.isnan(column(model, field)).all()
    given = {name for name, value in model.summary.metrics if value is not None}
    assert given == {"n_obs", "rss", "tss", "ess", "mse", "rmse", "mae", "r2"}
    assert codes(model) == codes(training_metrics(model)) == ["no_inference"]

    checks = diagnose(model)
    assert (checks.anova, checks.influence, checks.findings) == (None, [], [])
    assert checks.residuals.durbin_watson is None
    for test in ("jarque_bera", "breusch_pagan", "reset"):
        assert getattr(checks.residuals, test).p_value is None
    by_row = row_diagnostics(model, ROWS)
    assert (set(by_row.leverage), by_row.cooks_distance) == ({None}, None)
    assert predict(model, {"x": [0.5]}, interval="confidence").upper == [None]
    assert [j.grade for j in judge(model).judgements] == [
        "unchecked",
        "sound",
        "unchecked",
        "absent",
    ]

    ranking = compare([model, fit(ROWS, "y ~ x")])
    assert (ranking.models[1].aic, ranking.f_tests) == (None, [])
    assert ranking.models[1].excess_loss > 1
    with pytest.raises(InvalidError, match="needs all the rows"):
        append(model, table(ROWS))
    with pytest.raises(ValueError, match="`covariance` is used only when"):
        fit(ROWS, "y ~ x", solver="halved", covariance="hc3")


def test_a_term_learns_from_the_training_rows_alone_and_keeps_what_it_learnt(toys):
    model = fit(ROWS, "y ~ x + hinge(x)", test_size=0.25)
    kept = ~held_out(np.arange(N), 0.25, 0)
    knot, more = X[kept].mean(), X[:50] + 3
    expected = np.linalg.lstsq(design(X[kept], knot), Y[kept])[0]
    np.testing.assert_allclose(column(model), expected, rtol=1e-10)
    grown = append(model, table({"x": more, "y": Y[:50]}))
    expected = np.linalg.lstsq(design(np.r_[X[kept], more], knot), np.r_[Y[kept], Y[:50]])[0]
    np.testing.assert_allclose(column(grown), expected, rtol=1e-10)
    assert "settings_frozen" in codes(grown)


def test_toys_stream(toys, tmp_path):
    rows = pl.DataFrame(ROWS | {"g": ["a", "b"] * (N // 2)})
    write_parts(tmp_path, rows, "parquet")
    options = {"formula": "y ~ x + hinge(x)*g", "solver": "halved", "cv": 3, "test_size": 0.1}
    assert_same_model(streamed(tmp_path, **options), in_memory(rows, **options))


def test_a_finding_is_stored_worded_and_weighed(toys):
    model = storage.load(storage.dump(fit({"x": X[:40], "y": NOISE[:40]})))
    assert [(f.code, f.message) for f in diagnose(model).findings] == [
        ("few_rows", "Only 40 rows were sent.")
    ]
    assert judge(model).judgements[0].grade == "unsound"
    assert "There are few rows" in render_report(model)
