"""Drift with labels: errors, bias, coverage and coefficients."""

import numpy as np
import pytest
import statsmodels.api as sm

from tests.drift.helpers import KINDS, TRAINING, drift, finding, found, model, named, shops
from tests.support.fitting import codes, fit, predict, scored

FRESH = shops(4000, 1)


def design(rows):
    return sm.add_constant(
        np.column_stack([rows["x"], rows["z"], rows["g"] == "b", rows["g"] == "c"])
    )


def changed(answer):
    return [one.term for one in answer.performance.coefficients if one.drifted]


def test_the_figures_are_those_of_metrics_predict_and_leaving_one_out():
    fitted = model("plain")
    result = drift(fitted, FRESH).performance
    press = sm.OLS(TRAINING["y"], design(TRAINING)).fit().get_influence().resid_press
    assert result.error.training == pytest.approx(np.sqrt(np.mean(press**2)))
    assert result.error.value == pytest.approx(scored(fitted, FRESH).rmse)
    ends = predict(fitted, FRESH, interval="prediction")
    assert result.bias.value == pytest.approx(np.mean(FRESH["y"] - ends.predictions))
    assert result.coverage.value == np.mean((ends.lower <= FRESH["y"]) & (FRESH["y"] <= ends.upper))
    refit = sm.OLS(FRESH["y"], design(FRESH)).fit().params[1:]
    assert [one.value for one in result.coefficients] == pytest.approx(refit)


def test_a_familys_figures_are_its_deviance_and_its_refit():
    fitted, rows = model("binomial"), FRESH | {"sold": FRESH["sold"] | (FRESH["z"] > 4)}
    answer = drift(fitted, rows)
    assert answer.performance.error.value == pytest.approx(scored(fitted, rows).mean_deviance)
    assert answer.performance.error.training > fitted.summary.metrics.deviance / 1500
    assert answer.performance.coverage is None
    refit = sm.Logit(rows["sold"], design(rows)).fit(disp=0).params[1:]
    assert [one.value for one in answer.performance.coefficients] == pytest.approx(refit, rel=1e-5)
    assert finding(answer, "coefficient_changed").evidence["term"] == "z"


@pytest.mark.parametrize("options", [{}, {"solver": "ridge"}, {"cv": 5}])
def test_an_overfitted_model_is_held_to_its_honest_error(options):
    generator = np.random.default_rng(0)

    def rows(n):
        columns = {f"x{j}": generator.normal(size=n) for j in range(50)}
        return columns | {"y": sum(columns.values()) + generator.normal(size=n)}

    fitted = fit(rows(120), **options)
    error = drift(fitted, rows(3000)).performance.error
    assert error.value > 1.4 * fitted.summary.metrics.rmse
    assert error.training == pytest.approx(error.value, rel=0.25)
    assert not error.drifted


def test_more_noise_and_a_bias_are_told_apart():
    noise = np.random.default_rng(0).normal(size=4000)
    noisy = drift(model("plain"), FRESH | {"y": FRESH["y"] + 1.5 * noise})
    assert found(noisy) == [("error_grew", None), ("coverage_fell", None)]
    assert (named(noisy), noisy.drifted) == ([], True)
    assert "fit it again" in noisy.conclusion
    higher = drift(model("plain"), FRESH | {"y": FRESH["y"] + 0.5})
    assert found(higher) == [("biased", None)]
    assert "too low, by 0.48" in higher.findings[0].message


@pytest.mark.parametrize("kind", [k for k in KINDS if "y ~ x + z" in KINDS[k].get("formula", "")])
def test_the_coefficient_that_changed_is_named(kind):
    rows = FRESH | {"y": FRESH["y"] - 0.6 * (FRESH["z"] - 3)}
    answer = drift(model(kind), rows)
    assert changed(answer) == ["z"]
    evidence = finding(answer, "coefficient_changed").evidence
    assert evidence["value"] - evidence["training"] == pytest.approx(-0.6, abs=0.08)


def test_a_smooth_changes_as_a_whole():
    fitted = fit(TRAINING, "y ~ s(x) + z + g")
    answer = drift(fitted, FRESH | {"y": FRESH["y"] + FRESH["x"] - 10})
    (one,) = (one for one in answer.performance.coefficients if one.drifted)
    assert (one.term, one.is_multiplier) == ("s(x)", True)
    assert one.value == pytest.approx(1.5, abs=0.05)


def test_a_robust_model_is_judged_past_its_usual_outliers():
    def spoilt(rows):
        return rows | {"y": rows["y"] + 60 * (np.arange(len(rows["y"])) % 12 == 0)}

    fitted = fit(spoilt(TRAINING), "y ~ x + z + g", solver="robust")
    assert drift(fitted, spoilt(FRESH)).drifted is False
    assert changed(drift(fitted, spoilt(FRESH | {"y": FRESH["y"] + 0.5 * (FRESH["x"] - 10)}))) == [
        "x"
    ]


def test_a_large_rise_that_may_be_chance_is_no_clean_bill():
    fitted, rows = model("plain"), shops(40, 3)
    predicted = np.array(predict(fitted, rows).predictions)
    usual = fitted.summary.metrics.rmse * np.resize([1, -1], 40)
    slight, large = (drift(fitted, rows | {"y": predicted + k * usual}) for k in (1.15, 1.3))
    assert (slight.performance.error.drifted, slight.drifted) == (None, False)
    assert "too few to tell" in slight.conclusion
    assert (large.drifted, found(large, drifted=False)) == (None, [("error_unclear", None)])


def test_features_that_moved_need_not_harm_the_model():
    answer = drift(model("plain"), shops(2000, 2, x=lambda x: x + 3))
    assert named(answer) == ["x"]
    assert "the model still holds" in answer.conclusion


def test_faults_of_the_target_are_findings():
    cents = drift(model("log"), FRESH | {"amount": 100 * FRESH["amount"]})
    assert (cents.findings[0].code, cents.findings[0].column) == ("unit_changed", "amount")
    zeros = drift(model("log"), FRESH | {"amount": FRESH["amount"] * (np.arange(4000) % 10 > 0)})
    assert found(zeros) == [("outside_domain", "amount")]
    assert zeros.performance.n_obs == 3600
    words = drift(model("plain"), FRESH | {"y": ["pending"] * 4000})
    assert (found(words), words.performance) == ([("unreadable_values", "y")], None)


def test_labels_that_are_late_or_unweighted_are_not_taken_for_a_clean_bill():
    late = drift(model("plain"), FRESH | {"y": [*FRESH["y"][:5], *[None] * 3995]})
    assert (late.performance.error.drifted, late.drifted) == (None, False)
    assert found(late, drifted=False) == [("too_few_labels", None)]
    assert "too few to tell" in late.conclusion
    bare = drift(model("weights"), {name: FRESH[name] for name in "xzgy"})
    assert (bare.performance.error.drifted, codes(bare)) == (None, ["weights_assumed"])
    negative = drift(model("weights"), FRESH | {"w": -FRESH["w"]})
    assert finding(negative, "rows_refused").evidence == {"cause": "invalid_weight"}
