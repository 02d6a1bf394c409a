"""A group is called sound only for what was checked in it."""

import numpy as np
import pytest
from scipy import stats

from fitline.engine.groups.checks import FAULTS
from fitline.fitting.findings import CHECKS
from fitline.operations.groups.diagnose import diagnose_group
from tests.groups.shops import listed
from tests.support.fitting import fit

N = 200


def planted(fault, groups=30):
    """Synthetic. The first group has the fault."""
    random = np.random.default_rng(3)
    x, z, e = random.normal(size=(3, groups, N))
    match fault:
        case "multicollinearity":
            z[0] = x[0] + 0.2 * z[0]
        case "nonlinearity":
            e[0] += 0.6 * x[0] ** 2
        case "interaction":
            e[0] += 0.7 * x[0] * z[0]
        case "heteroscedasticity":
            e[0] *= np.exp(0.6 * z[0])
        case "autocorrelation":
            e[0] = np.convolve(e[0], np.ones(4), "same")
        case "non_normal_residuals":
            e[0] = random.exponential(size=N)
        case "influential_rows":
            x[0, 5], e[0, 5] = 6, 20
    y = x + z + e
    match fault:
        case "leakage":
            x[0] = y[0] + 0.01 * random.normal(size=N)
        case "wrong_family":
            y[0] = y[0] > 0
        case "negative_predictions":
            y = np.vstack([np.exp(y[0] / 2 - e[0] / 2), y[1:] + 20])
    columns = {"x": x, "z": z, "y": y, "g": np.arange(groups)[:, None] + 0 * x}
    return {name: values.T.ravel() for name, values in columns.items()} | {
        "t": np.arange(N).repeat(groups)
    }


@pytest.mark.parametrize("fault", sorted({*FAULTS, "interaction"} - {"clustered_errors"}))
def test_a_fault_is_found_in_its_group_and_reaches_the_top(fault):
    model, code = (
        fit(planted(fault), "y ~ x + z", by=["g"]),
        fault.replace("interaction", "nonlinearity"),
    )
    groups = listed(model)
    assert code in groups["0"].findings
    assert sum(code in group.findings for group in groups.values()) <= 2
    assert code in model.summary.findings
    doubted = {use for use, rating in groups["0"].verdict if rating != "sound"}
    assert doubted
    assert {dict(model.result().verdict)[use] for use in doubted} == {"care"}
    assert code in [one.code for one in diagnose_group(model, ["0"]).findings]


PATTERNS = {
    "wave": lambda x, z: np.sin(5 * x),
    "bump": lambda x, z: 2 * (np.abs(x - 0.5) < 0.25),
    "jump": lambda x, z: 2 * (x > 0),
    "product": lambda x, z: 0.5 * x * z,
}


def with_pattern(pattern, groups, rows, faulty, features=2):
    """Synthetic. The first so many groups have the pattern."""
    random = np.random.default_rng(rows)
    x, g = random.uniform(-1.7, 1.7, (features, groups * rows)), np.arange(groups).repeat(rows)
    y = x.sum(axis=0) + random.normal(size=len(g)) + PATTERNS[pattern](x[-1], x[-2]) * (g < faulty)
    return {f"x{j}": values for j, values in enumerate(x)} | {"g": g, "y": y}


def bent(model):
    return {int(key) for key, group in listed(model).items() if "nonlinearity" in group.findings}


@pytest.mark.parametrize("features", [2, 10])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_in_one_large_group_is_found_there_alone(pattern, features):
    model = fit(with_pattern(pattern, 20, 600, 1, features), "y ~ . - g", by=["g"])
    assert 0 in bent(model)
    assert len(bent(model)) <= 2
    assert model.result().verdict.predictions == "care"


@pytest.mark.parametrize("pattern", PATTERNS)
def test_small_groups_show_together_what_each_would_hide(pattern):
    data = with_pattern(pattern, 60, 30, 60)
    few = {name: values[: 8 * 30] for name, values in data.items()}
    assert len(bent(fit(few, "y ~ x0 + x1", by=["g"]))) <= 3
    model = fit(data, "y ~ x0 + x1", by=["g"])
    assert len(bent(model)) >= 54
    assert model.result().verdict.predictions == "care"


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_large_group_clears_itself_of_what_the_others_share(pattern):
    small, large = with_pattern(pattern, 60, 30, 60), with_pattern(pattern, 1, 2000, 0)
    large["g"] += 60
    data = {name: np.append(small[name], large[name]) for name in small}
    found = bent(fit(data, "y ~ x0 + x1", by=["g"]))
    assert len(found) >= 54
    assert 60 not in found


def test_products_that_were_not_tried_are_not_sound():
    def verdict(features):
        data = with_pattern("product", 3, 600, 0, features)
        return set(dict(fit(data, "y ~ . - g", by=["g"]).result().verdict).values())

    assert (verdict(12), verdict(13)) == ({"sound"}, {"not_checked"})


def test_every_check_of_a_single_fit_has_its_counterpart():
    of_families = {"overdispersion", "underdispersion", "poor_calibration"}
    assert set(CHECKS) - of_families == set(FAULTS)


def test_healthy_groups_raise_few_alarms_and_the_whole_is_sound():
    model = fit(planted(None, 400), "y ~ x + z", by=["g"])
    assert set(dict(model.result().verdict).values()) == {"sound"}
    assert model.summary.findings == []
    for _, counts in model.summary.group_verdicts:
        assert counts["sound"] >= 385


def test_a_fault_in_many_groups_condemns_the_whole():
    data = planted(None)
    data["y"] += (data["g"] < 10) * (data["y"] - data["x"] - data["z"]) * np.exp(data["x"])
    assert fit(data, "y ~ x + z", by=["g"]).result().verdict.p_values == "do_not_trust"


def test_the_pooled_models_faults_are_not_the_groups():
    data = planted(None)
    data["x"] += 3 * data["g"]
    data["y"] += data["g"] ** 2
    assert fit(data, "y ~ x + z").result().verdict.predictions != "sound"
    assert fit(data, "y ~ x + z", by=["g"]).result().verdict.predictions == "sound"


def test_too_few_rows_to_check_is_never_sound():
    data = {name: values[: 30 * 16] for name, values in planted(None).items()}
    model = fit(data, "y ~ x + z", by=["g"])
    assert model.summary.n_borrowed == 0
    assert all(counts["sound"] == 0 for _, counts in model.summary.group_verdicts)
    assert "sound" not in dict(model.result().verdict).values()


def test_neighbours_follow_order_by_and_shared_times_are_unchecked():
    data = planted("autocorrelation")
    order = np.random.default_rng(0).permutation(len(data["y"]))
    shuffled = {name: values[order] for name, values in data.items()}
    assert (
        "autocorrelation"
        in listed(fit(shuffled, "y ~ x + z", by=["g"], order_by="t"))["0"].findings
    )
    coarse = fit(shuffled | {"t": shuffled["t"] // 50}, "y ~ x + z", by=["g"], order_by="t")
    assert listed(coarse)["1"].verdict.p_values == "not_checked"


def test_a_group_that_its_terms_do_not_explain_is_not_sound():
    data = planted(None)
    data["y"] -= (data["g"] == 4) * (data["x"] + data["z"])
    assert listed(fit(data, "y ~ x + z", by=["g"]))["4"].verdict.predictions == "care"
    assert listed(fit(data, "y ~ x + z", by=["g"], cv=5))["4"].verdict.predictions == "do_not_trust"


def test_the_shape_is_tested_as_scipy_does():
    data = planted("non_normal_residuals")
    data["y"] -= data["x"] + data["z"]
    found = diagnose_group(fit(data, "y ~ 1", by=["g"]), ["0"]).findings
    p_value = next(one for one in found if one.code == "non_normal_residuals").evidence["p_value"]
    assert p_value == pytest.approx(
        stats.normaltest(data["y"][data["g"] == 0]).pvalue, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("z", [0.0, 3.0, "x"])
def test_a_large_group_that_borrows_is_checked_on_the_terms_that_it_varies(z):
    data = planted("heteroscedasticity")
    data["x"], data["z"] = (
        data["z"],
        np.where(data["g"] == 0, data["z"] if z == "x" else z, data["x"]),
    )
    model, own = fit(data, "y ~ z + x", by=["g"]), data["g"] == 0
    alone = fit({name: values[own] for name, values in data.items()}, "y ~ x", by=["g"])
    group = listed(model)["0"]
    assert (group.borrowed, group.verdict.intervals) == ("singular", "do_not_trust")
    assert model.groups.outcomes.size[0, 3:] == pytest.approx(alone.groups.outcomes.size[0, 3:])


def test_p_values_are_unchecked_where_another_column_may_cluster_a_groups_rows():
    data = planted(None)
    data["firm"] = np.where(data["g"] == 1, data["t"] // 10, data["g"] + 100)
    groups = listed(fit(data, "y ~ x + z", by=["g"]))
    assert (groups["1"].verdict.p_values, groups["2"].verdict.p_values) == ("not_checked", "sound")


def test_powers_of_one_feature_are_no_overlap():
    data = planted(None) | {"x": planted(None)["x"] + 20}
    assert "multicollinearity" not in fit(data, "y ~ x + I(x^2) + z", by=["g"]).summary.findings
