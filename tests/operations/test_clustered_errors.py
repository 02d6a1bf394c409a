"""Errors that a group shares, in any order of the rows."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from tests.support.fitting import codes, column, finding, fit, merge_patch, predict, terms


def panel(groups=40, size=12, seed=0):
    """Synthetic: within each firm, x and the error are unrelated random walks."""
    x, errors = np.random.default_rng(seed).normal(size=(2, groups, size)).cumsum(axis=2)
    firm = np.repeat([f"f{number}" for number in range(groups)], size)
    return {"x": x.ravel(), "firm": firm, "y": (x + errors).ravel()}


def shuffled(data):
    order = np.random.default_rng(0).permutation(len(data["y"]))
    return {name: values[order] for name, values in data.items()}


@pytest.mark.parametrize("order", ["as sent", "by year", "shuffled"])
def test_gun_laws_are_clustered_by_state(shared_data, order):
    rows = pl.read_csv(shared_data / "real/Guns.csv")
    rows = rows.sort("year") if order == "by year" else rows
    rows = rows.sample(fraction=1, shuffle=order == "shuffled", seed=0)
    model = fit(rows.to_dict(as_series=False), "log(violent) ~ law + state + C(year)")
    remedy = {"covariance": "cluster", "cluster": "state"}
    assert finding(model, "clustered_errors").remedy == remedy
    assert all(
        f.remedy == remedy for f in model.checks.findings if "covariance" in (f.remedy or ())
    )
    # R's vcovCL counts the states' coefficients, which fixest's 0.0403 does not.
    assert model.summary.coefficients[1].robust.std_error == pytest.approx(0.0412, abs=1e-4)


@pytest.mark.parametrize("groups", [20, 40, 600])
@pytest.mark.parametrize(
    "options",
    [{"target": "y"}, {"formula": "y ~ ."}, {"formula": "y ~ x"}, {"formula": "y ~ 0 + firm + x"}],
)
def test_the_remedy_clusters_the_same_model(options, groups):
    data = shuffled(panel(groups, 20))
    model = fit(data, **options)
    found = finding(model, "clustered_errors")
    assert (found.evidence["column"], found.evidence["groups"]) == ("firm", groups)
    after = fit(data, **merge_patch(options, found.remedy))
    assert terms(after) == terms(model)
    unasked = [row.robust.std_error for row in model.summary.coefficients]
    assert np.array(unasked, float) == pytest.approx(column(after, "std_error"), nan_ok=True)
    assert not any("covariance" in (one.remedy or ()) for one in after.checks.findings)


def test_confidence_intervals_warn_until_they_are_clustered():
    data = shuffled(panel())
    for cluster in (None, "firm"):
        answer = predict(fit(data, "y ~ x + firm", cluster=cluster), data, interval="confidence")
        assert ("clustered_errors" in codes(answer)) == (cluster is None)


def test_an_unused_group_is_found_among_dropped_held_out_and_reordered_rows():
    data = shuffled(panel()) | {"day": np.random.default_rng(1).permutation(480)}
    data["x"] = [None, None, *data["x"][2:].tolist()]
    model = fit(data, "y ~ x", order_by="day", test_size=0.2)
    assert finding(model, "clustered_errors").evidence["column"] == "firm"


def test_a_wider_cluster_treats_it():
    data = panel(80)
    data["region"] = np.arange(960) // 24
    assert finding(fit(data, "y ~ x + firm", cluster="region"), "clustered_errors").treated


def test_the_years_of_one_series_are_no_clusters():
    x, noise = np.random.default_rng(0).normal(size=(2, 480))
    data = {"x": x, "year": np.arange(480) // 12, "y": x + lfilter([1], [1, -0.8], noise)}
    model = fit(data, "y ~ x")
    assert "clustered_errors" not in model.summary.findings
    assert finding(model, "autocorrelation").remedy["covariance"] == "hac"


def test_an_omitted_measure_or_an_unreadable_column_is_no_cluster():
    generator = np.random.default_rng(0)
    age, (x, noise) = generator.integers(18, 70, 600), generator.normal(size=(2, 600))
    data = {"x": x, "age": age, "notes": ["$1", "€2", 3] * 200, "y": x + age / 10 + noise}
    assert "clustered_errors" not in fit(data, "y ~ x").summary.findings
