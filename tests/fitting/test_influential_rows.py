"""The rows that `influential_rows` names, and those that it leaves alone."""

import numpy as np
import pytest

from tests.support.fitting import finding, fit, linear_data, merge_patch


def named(model):
    found = "influential_rows" in model.summary.findings
    return finding(model, "influential_rows").evidence["rows"] if found else []


@pytest.mark.parametrize(
    ("name", "formula", "rows", "remedy"),
    [
        ("anscombe", "y1 ~ x1", [], None),
        ("anscombe", "y3 ~ x3", [2], {"solver": "robust"}),
        ("anscombe", "y4 ~ x4", [7], None),
        ("phones", "calls ~ year", list(range(14, 21)), {"solver": "robust"}),
        ("hbk", "Y ~ .", list(range(10)), {"solver": "robust"}),
    ],
)
def test_public_tables(shared_data, name, formula, rows, remedy):
    model = fit(shared_data / "real" / f"{name}.csv", formula)
    assert named(model) == rows
    if rows:
        assert finding(model, "influential_rows").remedy == remedy
        assert model.result().verdict.coefficients != "sound"


@pytest.mark.parametrize(("name", "target"), [("insurance", "charges"), ("CPS1988", "wage")])
def test_a_skewed_public_table_gets_no_robust_remedy(shared_data, name, target):
    findings = fit(shared_data / "real" / f"{name}.csv", target=target).checks.findings
    assert not any((one.remedy or {}).get("solver") == "robust" for one in findings)


@pytest.mark.parametrize("n", [11, 20_000])
def test_a_slope_that_rests_on_one_row(n):
    data = linear_data(n, 1) | {"x2": np.where(np.arange(n) == 7, 19.0, 8.0)}
    model = fit(data)
    assert named(model) == [7]
    assert "leverage 1" in finding(model, "influential_rows").message


def test_a_level_of_one_row_is_not_named():
    assert named(fit(linear_data() | {"g": np.array(["a", "z", *"bc" * 99])})) == []


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize("options", [{}, {"covariance": "hc3"}, {"weights": "w"}])
def test_outliers_that_hide_each_other(n, options):
    data, rows = linear_data(n, 2) | {"w": np.arange(n) % 3 + 1.0}, np.arange(0, n, 5)
    data["x1"][rows], data["y"][rows] = 8 + data["x1"][rows] / 10, data["y"][rows] / 10 - 25
    model = fit(data, "y ~ x1 + x2", **options)
    assert max(row.cooks_distance for row in model.checks.influence) < 1
    assert named(model) == rows.tolist()
    remedy = finding(model, "influential_rows").remedy
    after = fit(data, "y ~ x1 + x2", **merge_patch(options, remedy))
    assert (named(after), after.summary.robust_fit.rows_set_aside) == ([], rows.tolist())


def test_a_large_table_is_judged_by_a_sample():
    data = linear_data(30_000)
    data["y"][::7] += 20
    found = finding(fit(data), "influential_rows")
    assert [row % 7 for row in found.evidence["rows"]] == [0] * 100
    assert found.message.startswith("In a sample of")


def test_a_remedy_that_would_be_refused_is_not_offered():
    data = linear_data() | {"g": np.arange(200) % 40}
    data["y"][::7] += 20
    assert finding(fit(data, cluster="g"), "influential_rows").remedy is None


def test_small_healthy_tables_seldom_raise_it():
    assert sum(bool(named(fit(linear_data(8, 1, seed)))) for seed in range(60)) <= 2


@pytest.mark.parametrize("seed", range(5))
def test_a_long_tail_is_no_group_of_outliers(seed):
    data = linear_data(1000, seed=seed, noise=0)
    data["y"] += np.random.default_rng(seed + 9).lognormal(size=1000)
    assert len(named(fit(data))) <= 2


def test_rows_are_named_as_sent_under_order_by():
    data = linear_data() | {"t": np.random.default_rng(1).permutation(200)}
    data["y"][[5, 17, 60, 61]] += 25
    assert named(fit(data, "y ~ x1 + x2 + x3", order_by="t")) == [5, 17, 60, 61]


def test_the_end_of_a_curve_is_no_group_of_outliers(shared_data):
    model = fit(shared_data / "real" / "DNase1.csv", "density ~ conc")
    assert "nonlinearity" in model.summary.findings
    assert named(model) == []
