import numpy as np
import pytest

from benchmarks.planted import FAULTY, HEALTHY, draw
from tests.support.fitting import codes, finding, fit, linear_data, merge_patch, predict

PLANTED = [(code, name) for code, scenarios in FAULTY.items() for name in scenarios]


def remedied(data, options, code):
    """The model before, and the model after its remedy, which must have worked."""
    before = fit(data, **options)
    after = fit(data, **merge_patch(options, finding(before, code).remedy))
    assert code not in after.summary.findings or finding(after, code).treated
    return before, after


@pytest.mark.parametrize("n", [1000, 20_000])
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_data_has_no_findings(name, n):
    data, options = draw(HEALTHY[name], n, seed=0)
    assert fit(data, **options).summary.findings == []


@pytest.mark.parametrize("n", [1000, 20_000])
@pytest.mark.parametrize(("code", "name"), PLANTED)
def test_a_planted_fault_is_found_and_its_remedy_works(code, name, n):
    data, options = draw(FAULTY[code][name], n, seed=0)
    if code == "non_normal_residuals" or (name, n) == (
        "a feature ×100",
        20_000,
    ):  # not in the sample
        assert finding(fit(data, **options), code).remedy is None
        return
    before, after = remedied(data, options, code)
    # These shares come without their trials, so they have less than a binomial's variance.
    expected = {"underdispersion"} if name == "a share" else set()
    assert set(after.summary.findings) - set(before.summary.findings) == expected
    assert ("autocorrelation" in before.summary.findings) == (code == "autocorrelation")


def test_a_significant_but_slight_fault_is_not_reported():
    data = linear_data(200_000)
    errors = data["y"] - 1 - data["x1"] - 2 * data["x2"] - 3 * data["x3"]
    data["y"] = data["y"] + 0.03 * data["x1"] ** 2 + 0.04 * data["x2"] * errors + 0.03 * errors**2
    model = fit(data)
    residuals = model.checks.residuals
    assert max(residuals.breusch_pagan.p_value, residuals.jarque_bera.p_value) < 1e-10
    assert model.summary.findings == []


def test_findings_name_their_terms_and_rows():
    data = linear_data(1000)
    data["twin"] = data["x3"] + 0.1 * linear_data(1000, seed=1)["x1"]
    data["y"] = data["y"] + data["x2"] ** 2
    model = fit(data)
    (curved,) = finding(model, "nonlinearity").evidence["features"]
    assert curved["term"] == "x2"
    assert finding(model, "nonlinearity").remedy == {
        "formula": "y ~ x1 + s(x2) + x3 + twin",
        "target": None,
        "searched": True,
    }
    pairs = {t["term"]: t["with"] for t in finding(model, "multicollinearity").evidence["terms"]}
    assert pairs == {"x3": ["twin"], "twin": ["x3"]}
    data["y"][17] += 500
    assert finding(fit(data), "influential_rows").evidence["rows"] == [17]


def test_many_collinear_terms_get_ridge():
    generator = np.random.default_rng(0)
    columns = generator.normal(size=100) + 0.2 * generator.normal(size=(40, 100))
    data = {f"x{j}": column for j, column in enumerate(columns)}
    data["y"] = columns.mean(axis=0) + generator.normal(size=100)
    options = {"target": "y", "covariance": "hc1"}
    assert remedied(data, options, "multicollinearity")[1].summary.solver == "ridge"


def test_a_remedy_overrides_a_lenient_max_vif():
    data = linear_data(1000)
    data["twin"] = data["x1"] + 0.3 * linear_data(1000, seed=1)["x1"]
    remedied(data, {"target": "y", "select": "vif", "max_vif": 50.0}, "multicollinearity")


def test_a_remedy_replaces_a_covariance_that_does_not_treat_the_fault():
    data, options = draw(FAULTY["autocorrelation"]["AR(1), 0.6"], 1000, seed=0)
    data["firm"] = np.arange(1000) % 50
    remedied(data, options | {"covariance": "cluster", "cluster": "firm"}, "autocorrelation")
    data["firm"] = np.arange(1000) // 20
    assert finding(fit(data, covariance="cluster", cluster="firm"), "autocorrelation").treated


def test_a_curve_in_timestamps_is_mended_about_their_middle():
    data = linear_data(500, 1)
    data = {"a time`": 1.7e9 + 100 * data["x1"], "y": data["y"] + data["x1"] ** 3}
    after = remedied(data, {"target": "y", "features": ["a time`"]}, "nonlinearity")[1]
    assert "aliased_terms" not in codes(after)


def test_no_log_is_proposed_that_would_predict_worse(shared_data):
    """The log of these charges has the better likelihood, but a sixth more error in dollars."""
    model = fit(shared_data / "real/insurance.csv", "charges ~ age + bmi*smoker")
    assert finding(model, "nonlinearity").remedy["formula"].startswith("charges ~")


def test_a_power_law_gets_logs_on_both_sides():
    data = linear_data(2000, 2)
    size = np.exp(0.7 * data["x1"])
    model = fit({"size": size, "y": size**1.7 * np.exp(0.2 * data["x2"])})
    assert finding(model, "nonlinearity").remedy["formula"] == "log(y) ~ log(size)"


def test_a_random_walk_with_a_trend_is_a_time_series():
    walk = np.cumsum(np.random.default_rng(0).normal(size=2000))
    assert "autocorrelation" in fit({"t": np.arange(2000), "y": walk}).summary.findings


@pytest.mark.parametrize("shape", [np.exp, lambda x: np.sin(3 * x), lambda x: np.abs(x - 4)])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_sorted_curve_is_no_time_series(shape, noise):
    x = np.linspace(1, 10, 600)
    y = shape(x) + noise * np.random.default_rng(0).normal(size=600)
    findings = fit({"x": x, "y": y}).summary.findings
    assert ("nonlinearity" in findings, "autocorrelation" in findings) == (True, False)


def test_robust_errors_mend_confidence_but_not_classical_prediction_intervals():
    data, options = draw(FAULTY["heteroscedasticity"]["spread ∝ feature"], 1000, seed=0)
    before, after = remedied(data, options, "heteroscedasticity")
    warned = [
        codes(predict(model, data, interval=interval, interval_method="classical"))
        for model in (before, after)
        for interval in ("confidence", "prediction")
    ]
    assert warned == [["heteroscedasticity"], ["heteroscedasticity"], [], ["heteroscedasticity"]]
    assert finding(after, "heteroscedasticity").remedy is None


def test_a_formula_remedy_works_on_arrays_with_a_named_target(server):
    data = linear_data(300, 1)
    request = {
        "X": data["x1"].tolist(),
        "y": (data["y"] + data["x1"] ** 2).tolist(),
        "target": "cost",
    }
    answer = server.fit(**request)
    (found,) = server.http.get(f"/diagnostics?model_id={answer['model_id']}").json()["findings"]
    assert answer["findings"] == [found["code"]] == ["nonlinearity"]
    mended = server.fit(**merge_patch(request, found["remedy"]))
    assert (mended["target"], mended["findings"]) == ("cost", [])
