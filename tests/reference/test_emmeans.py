"""Effects against R's emmeans and car. See make_effects_answers.R."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fitline.operations.compare import compare
from tests.support.effects import effects, numbers
from tests.support.fitting import column, fit, message, predict

HERE = Path(__file__).parent
ROWS = HERE / "synthetic_effects.csv"
ANSWERS = json.loads((HERE / "effects_answers.json").read_text())
CASES, ANOVAS = ANSWERS["effects"], ANSWERS["anova"]
FIRST_ROWS = b"".join(ROWS.read_bytes().splitlines(keepends=True)[:61])


@cache
def fitted(options):
    return fit(ROWS, **json.loads(options))


def name(case):
    return " ".join(map(str, [*case["fit"].values(), *case["ask"].values(), "rows" * case["rows"]]))


@pytest.mark.parametrize("case", CASES, ids=name)
def test_an_effect_is_rs(case):
    model = fitted(json.dumps(case["fit"]))
    answer = effects(model, FIRST_ROWS if case["rows"] else None, **case["ask"])
    for part, rows in case["answer"].items():
        if part == "joint":
            joint = answer.joint
            statistic = joint.f_statistic if joint.df_resid else joint.chi_squared
            assert [statistic, joint.p_value] == pytest.approx(rows, rel=1e-8)
            continue
        ratios = [entry.ratio for entry in answer.slopes or answer.contrasts or ()]
        expected = np.array(rows, dtype=float)
        found = numbers(ratios if part == "ratios" else getattr(answer, part))[
            :, : expected.shape[1]
        ]
        # R's ptukey is good to about 1e-9, however small the p value is.
        floor = 1e-8 if part in ("contrasts", "ratios") else 1e-11
        assert found[:, :2] == pytest.approx(expected[:, :2], rel=1e-8, abs=1e-11, nan_ok=True)
        assert found == pytest.approx(expected, rel=1e-8, abs=floor, nan_ok=True), part


@pytest.mark.parametrize("case", ANOVAS, ids=lambda case: case["family"])
def test_models_of_one_family_compare_as_in_anova(case):
    models = [fit(ROWS, formula, family=case["family"]) for formula in case["formulas"]]
    answer = compare(models)
    [test] = answer.f_tests
    assert [test.df, test.deviance, test.p_value] == pytest.approx(case["test"], rel=1e-7)
    assert sorted(one.aic for one in answer.models) == pytest.approx(sorted(case["aic"]), rel=1e-7)
    assert {one.excess_loss for one in answer.models} == {0}


def test_a_family_is_solved_for_a_probability_or_a_mean():
    model = fit(ROWS, "h ~ y")  # a target of two words
    answer = predict(model, {"h": [0.5, 0.55]}, solve_for="y", interval="confidence")
    intercept, slope = column(model)
    assert answer.predictions == pytest.approx((np.log([1, 55 / 45]) - intercept) / slope)
    model = fit(ROWS, "count ~ log(pos)", family="poisson")
    answer = predict(model, {"count": [2.5, 0]}, solve_for="pos", interval="confidence")
    assert "At row 1" in message(answer, "no_solution")
    back = predict(model, {"pos": [answer.lower[0], answer.upper[0]]}, interval="confidence")
    assert [back.upper[0], back.lower[1]] == pytest.approx([2.5, 2.5])


def test_the_anorexia_trial(shared_data):
    answer = effects(
        fit(shared_data / "real/anorexia.csv", "Postwt ~ Prewt + Treat"), variable="Treat"
    )
    by_label = {entry.label: entry for entry in answer.means + answer.contrasts}
    assert numbers([by_label["FT"]])[0, :2] == pytest.approx([90.1373910, 1.69762446], rel=1e-8)
    difference = by_label["FT - CBT"]
    assert numbers([difference])[0, :2] == pytest.approx([4.56306265, 2.13333592], rel=1e-8)
    assert round(difference.p_value, 4) == 0.0896


def test_bmi_among_smokers(shared_data):
    model = fit(shared_data / "real/insurance.csv", "charges ~ age + bmi*smoker + region")
    slopes = effects(model, variable="bmi", by="smoker").slopes
    assert [entry.label for entry in slopes] == ["bmi | smoker = no", "bmi | smoker = yes"]
    expected = [[24.7465275, 25.8138782], [1459.7566713, 47.3605169]]
    assert numbers(slopes)[:, :2] == pytest.approx(np.array(expected), rel=1e-8)
