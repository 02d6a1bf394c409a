"""What is found in a family's fit, on synthetic rows with one fault planted, or none."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

from fitline.report.page import render_report
from fitline.report.plots import applicable
from tests.support.fitting import finding, fit

FAMILIES = ["binomial", "poisson", "gamma"]


def drawn(family, eta, random):
    if family == "binomial":
        return random.binomial(1, special.expit(eta))
    return random.poisson(np.exp(eta)) if family == "poisson" else random.gamma(3, np.exp(eta) / 3)


def healthy(family, n, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    return {"x": x, "z": z, "y": drawn(family, 0.3 + 0.7 * x - 0.4 * z, random)}


@pytest.mark.parametrize("family", FAMILIES)
def test_healthy_rows_are_sound(family):
    models = [fit(healthy(family, 400, seed), family=family) for seed in range(30)]
    assert sum(bool(model.summary.findings) for model in models) <= 2
    verdicts = [model.result().verdict for model in models if not model.summary.findings]
    assert {(v.predictions, v.coefficients, v.p_values) for v in verdicts} == {("sound",) * 3}


def test_probabilities_that_level_off_are_poorly_calibrated():
    random = np.random.default_rng(0)
    x = random.normal(size=(12, 5000))
    chance = 0.25 + 0.75 * special.expit(x.sum(axis=0) * 1.5)
    rows = {f"x{j}": column for j, column in enumerate(x)} | {"y": random.random(5000) < chance}
    model = fit(rows)
    evidence = finding(model, "poor_calibration").evidence
    design = sm.add_constant(x.T)
    predicted = sm.Logit(rows["y"], design).fit(disp=0).predict(design)
    tenths = np.array_split(np.argsort(predicted), 10)
    own = min(tenths, key=lambda tenth: abs(predicted[tenth].mean() - evidence["predicted"]))
    assert evidence["predicted"] == pytest.approx(predicted[own].mean(), abs=0.002)
    assert evidence["observed"] == pytest.approx(rows["y"][own].mean(), abs=0.005)
    assert model.result().verdict.predictions == "care"
    assert "See the finding “The predictions do not come true" in render_report(model)


def test_overdispersion_alone_is_no_fault_of_calibration_or_of_single_rows():
    random = np.random.default_rng(1)
    x = random.normal(size=800)
    y = random.poisson(np.exp(3 + x / 2) * random.gamma(2, 1 / 2, 800))
    assert fit({"x": x, "y": y}, family="poisson").summary.findings == ["overdispersion"]


def test_counts_that_drift_are_autocorrelated():
    random = np.random.default_rng(2)
    drift = np.convolve(random.normal(size=520), np.ones(21) / 8, "valid")
    x = random.normal(size=500)
    model = fit({"x": x, "y": random.poisson(np.exp(1 + x / 3 + drift))}, family="poisson")
    assert finding(model, "autocorrelation").remedy["covariance"] == "hac"


def test_a_far_row_that_holds_the_slope_is_named():
    rows = healthy("poisson", 80, 3)
    rows["x"][11], rows["y"][11] = 6.0, 0
    assert 11 in finding(fit(rows, family="poisson"), "influential_rows").evidence["rows"]


def test_few_events_are_never_sound():
    rows = healthy("binomial", 300, 4)
    rows["y"] = np.arange(300) % 40 == 0
    result = fit(rows).result()
    assert result.verdict.coefficients == "care"
    assert "8 events for 3 coefficients" in " ".join(result.verdict_reasons.coefficients)


@pytest.mark.parametrize("family", FAMILIES)
def test_calibration_is_drawn_in_place_of_normality_and_spread(family):
    kinds = set(applicable(fit(healthy(family, 200, 0), family=family)))
    assert {"calibration", "influence"} <= kinds
    assert not kinds & {"qq", "scale_location"}
