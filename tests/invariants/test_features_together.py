"""What one feature promises still holds beside another, on a synthetic panel."""

import numpy as np
import pytest

from fitline.errors import InvalidError
from fitline.model.storage import export, load
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.report.side_by_side import SideBySide
from tests.support.effects import effects
from tests.support.fitting import (
    codes,
    column,
    finding,
    fit,
    merge_patch,
    message,
    predict,
    row_diagnostics,
    table,
)


def panel(n=240, seed=0):
    generator = np.random.default_rng(seed)
    firm, (x, z, noise) = generator.integers(0, 30, n), generator.normal(size=(3, n))
    size, shock = generator.normal(size=(2, 30))[:, firm]
    return {
        "firm": [f"f{at}" for at in firm],
        "x": x,
        "z": z,
        "size": size,
        "y": 1 + x + z + noise,
        "shared": 1 + x + size + shock + noise / 2,
    }


ROWS = panel()


def test_a_table_of_models_shows_the_errors_that_came_unasked():
    models = [fit(ROWS, "shared ~ x + size", **asked) for asked in ({}, {"cluster": "firm"})]
    table = SideBySide(models)
    columns = table.columns()
    assert columns["Model 1"][:9] == pytest.approx(columns["Model 2"][:9])
    assert "| clustered by firm | clustered by firm |" in table.markdown()
    assert "rejects the classical errors of Model 1." in table.markdown()


@pytest.mark.parametrize(("options", "warns"), [({}, True), ({"cluster": "firm"}, False)])
def test_a_nested_test_says_when_its_errors_are_rejected(options, warns):
    models = [fit(ROWS, f"shared ~ {terms}", **options) for terms in ("x", "x + size")]
    assert ("errors_rejected" in codes(compare(models))) == warns


def test_confidence_intervals_warn_of_underdispersion():
    rows = ROWS | {"share": 1 / (1 + np.exp(-ROWS["y"] / 4))}
    model = fit(rows, "share ~ x + z", family="binomial")
    assert "underdispersion" in codes(predict(model, rows, interval="confidence"))
    assert "underdispersion" in codes(effects(model, variable="x"))


def test_training_rows_are_known_despite_a_gap_in_a_column_that_was_not_selected():
    rows = ROWS | {"size": [None, *ROWS["size"][1:]]}
    model = fit(rows, "y ~ x + z + size", select="bic")
    rest = {name: values[1:] for name, values in ROWS.items()}
    plain = fit(rest, "y ~ x + z")
    assert column(model) == pytest.approx(column(plain))
    expected = [None, *row_diagnostics(plain, rest).cooks_distance]
    assert row_diagnostics(model, rows).cooks_distance == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "use"), [("y ~ size", "predictions"), ("y ~ I(x + 3)*I(z + 3)", "coefficients")]
)
def test_leaving_out_the_sums_earns_no_better_verdict(formula, use):
    model = fit(ROWS, formula)
    imported = load(export(model, sums=False))
    assert dict(model.result().verdict)[use] == dict(imported.result().verdict)[use] == "care"


def test_clusters_are_not_traded_for_errors_that_allow_only_for_neighbours():
    drift = np.convolve(ROWS["y"] - ROWS["x"], 0.8 ** np.arange(20))[:240] / 2
    rows = ROWS | {"y": ROWS["shared"] + drift}
    for request in ({}, {"cluster": "firm"}):
        model = fit(rows, "y ~ x", **request)
        serial = finding(model, "autocorrelation")
        assert (serial.remedy, serial.treated) == (None, False)
        assert model.result().verdict.p_values == "do_not_trust"
    rows |= {"y": ROWS["x"] + drift}
    assert finding(fit(rows, "y ~ x", cluster="firm"), "autocorrelation").remedy["cluster"] is None


def test_remedies_reach_two_way_clusters_in_a_panel_sorted_by_time():
    generator = np.random.default_rng(1)
    year, firm = np.divmod(np.arange(900), 30)
    x, noise = generator.normal(size=(2, 900))
    of_firm, of_year = generator.normal(size=(2, 30))
    rows = {"firm": firm, "year": year, "x": x, "y": x + of_firm[firm] + 2 * of_year[year] + noise}
    request = {}
    for _ in range(2):
        remedy = finding(fit(rows, "y ~ x", **request), "clustered_errors").remedy
        request = merge_patch(request, remedy)
    assert set(request["cluster"]) == {"firm", "year"}
    for order in (["firm", "year"], ["year", "firm"]):
        assert finding(fit(rows, "y ~ x", cluster=order), "autocorrelation").treated


def test_singletons_leave_the_intervals_of_absorbed_effects_those_of_indicators():
    rows = ROWS | {"firm": [*"abcdefgh", *ROWS["firm"][8:]]}
    absorbed, written = (fit(rows, f"y ~ x {sign} firm") for sign in "|+")
    found, expected = (predict(one, rows, interval="confidence") for one in (absorbed, written))
    assert found.lower == pytest.approx(expected.lower, rel=1e-9)


def test_a_few_groups_that_borrow_many_levels_have_intervals_that_hold():
    rows = panel(4000)
    rows |= {"g": np.arange(4000) % 8, "y": rows["y"] + rows["size"]}
    model = fit({name: values[:240] for name, values in rows.items()}, "y ~ x + z + firm", by=["g"])
    answer = predict(model, rows, interval="prediction", level=0.9)
    covered = (answer.lower < rows["y"]) & (rows["y"] < answer.upper)
    assert model.summary.n_borrowed == 8
    assert covered[240:].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("formula", "options", "ending"),
    [
        ("y ~ x + firm", {}, "the solver `pls` or `ridge`."),
        ("I(y > 1) ~ x + firm", {"family": "binomial"}, "the solver `ridge`."),
        ("y ~ x*z*size | firm", {}, "or use fewer terms."),
    ],
)
def test_too_few_rows_advises_only_solvers_that_the_model_takes(formula, options, ending):
    rows = panel(6) | {"firm": [*("aaabbb" if "|" in formula else "abcdef")]}
    with pytest.raises(InvalidError, match="more terms than rows") as refusal:
        fit(rows, formula, **options)
    assert str(refusal.value).endswith(ending)


def test_a_robust_fit_of_clustered_rows_is_sent_to_least_squares():
    model = fit(ROWS, "shared ~ x + size", solver="robust")
    assert "fit by `ols`" in finding(model, "clustered_errors").message
    answer = predict(model, ROWS, interval="confidence")
    assert "by `ols`, with the `cluster`" in message(answer, "clustered_errors")


def test_an_append_to_groups_says_that_their_penalty_is_kept():
    rows = ROWS | {"g": np.arange(240) % 3}
    for alpha in (None, 0.1):
        grown = append(fit(rows, "y ~ x", by=["g"], solver="ridge", alpha=alpha), table(rows))
        assert ("settings_frozen" in codes(grown)) == (alpha is None)


def test_the_intervals_of_a_constant_target_are_not_sound():
    assert fit(ROWS | {"y": np.ones(240)}, "y ~ x").result().verdict.intervals == "care"


def test_the_slope_of_a_clipped_feature_beside_an_offset():
    rows = ROWS | {"n": np.round(np.exp(ROWS["y"] / 2))}
    formula, limits = "n ~ x + offset(z/2)", {"x": [-9.0, 9.0]}
    model = fit(rows, formula, family="poisson", clip=limits)
    (slope,) = effects(model, variable="x", at={"x": 0, "z": 0}).slopes
    intercept, rate = column(model)
    assert slope.estimate == pytest.approx(rate * np.exp(intercept))


def test_two_way_errors_that_needed_repair_are_not_sound():
    rows = panel(1500) | {"year": np.arange(1500) % 40}
    model = fit(rows, "y ~ x + z + firm", cluster=["firm", "year"])
    assert "covariance_repaired" in codes(model)
    assert model.result().verdict.p_values == "care"


def test_the_deviance_of_a_remedy_is_over_the_sum_of_the_weights():
    rows = ROWS | {"y": np.exp(ROWS["y"] / 4 + np.cos(ROWS["x"])), "w": np.full(240, 5.0)}
    model = fit(rows, "y ~ x + z", family="gamma", weights="w", cv=10)
    before = finding(model, "nonlinearity").remedy_effect.before
    assert before == pytest.approx(model.summary.cv_metrics.mean_deviance, rel=0.2)


def test_a_dropped_term_does_not_come_back_in_other_units():
    rows = ROWS | {"near": ROWS["z"] + ROWS["size"] / 30}
    request = {"formula": "y ~ x + z + near + I(2*z)", "solver": "robust"}
    remedy = finding(fit(rows, **request), "multicollinearity").remedy
    assert remedy == {"formula": "y ~ x + z"}
