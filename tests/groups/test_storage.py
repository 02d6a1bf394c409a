"""Grouped models in stores and exports."""

import msgpack
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.errors import FitlineError
from fitline.model.storage import dump, export, load
from fitline.operations.append import append
from fitline.operations.groups.diagnose import diagnose_group
from fitline.report.page import render_report
from tests.groups.shops import figures, listed, shops, where
from tests.support.fitting import codes, fit, message, predict, table

FORMULA = "log(y) ~ price + heat"
LARGE, TINY = shops([40] * 5), shops([1, 1, 2, 40, 40, 40])


def numbers_in(value):
    if isinstance(value, np.ndarray):
        return [value.ravel()] if value.dtype == float else []
    return [one for part in getattr(value, "__dict__", {}).values() for one in numbers_in(part)]


@pytest.mark.parametrize("data", [LARGE, TINY])
def test_an_export_predicts_the_same_and_holds_no_rows_value(data):
    model = fit(data, FORMULA, by=["shop"], weights="w", cv=3)
    copy = load(export(model))
    assert copy.state.left_out == (data is TINY)
    for scale in ("model", "original_mean"):
        assert predict(copy, data, scale=scale) == predict(model, data, scale=scale)
    assert copy.summary.metrics == model.summary.metrics
    held = np.abs(np.concatenate(numbers_in(copy.groups)))
    for cells in (data["price"], data["heat"], np.log(data["y"]), data["w"]):
        assert not np.isclose(held[:, None], np.abs(cells), 1e-11, 0).any()


def test_tiny_groups_take_all_the_sums_out_of_an_export():
    model = fit(TINY, FORMULA, by=["shop"])
    copy = load(export(model))
    assert "a group" in message(copy, "sums_left_out")
    assert (copy.groups.stack, copy.groups.lines.hat.size, copy.state.r.size) == (None, 0, 0)
    groups = listed(copy)
    assert (groups["s002"].metrics.tss, groups["s002"].metrics.rss) == (None, None)
    # Two lone rows have different features, and their slopes do not show it.
    assert figures(groups["s000"])[1:].tolist() == figures(groups["s001"])[1:].tolist()
    rows = where(TINY, TINY["shop"] == "s004")
    rough, exact = (predict(one, rows, interval="prediction") for one in (copy, model))
    assert_allclose(
        np.subtract(rough.upper, rough.lower), np.subtract(exact.upper, exact.lower), 0.15
    )
    assert "sums_left_out" in codes(rough)
    assert "no_intervals" in codes(predict(copy, rows, interval="confidence"))
    assert diagnose_group(copy, ["s004"]).collinearity.vif == []
    assert "How the groups differ" in render_report(copy)
    with pytest.raises(FitlineError) as caught:
        append(copy, table(rows))
    assert caught.value.code == "sums_left_out"
    assert listed(load(export(model, sums=True))) == listed(model)


def test_a_lone_row_in_a_large_group_or_a_small_append_counts_too():
    lone = LARGE | {"day": np.where(np.arange(200) % 2, "mon", "tue")}
    assert fit(lone, "y ~ price + day", by=["shop"]).exposure == "none"
    lone["day"][np.flatnonzero(lone["shop"] == "s001")] = ["mon"] + ["tue"] * 39
    lone["heat"] = np.where(lone["shop"] == "s001", 0.0, lone["heat"])
    for formula in ("y ~ price + day", "y ~ heat + day"):
        assert fit(lone, formula, by=["shop"]).exposure == "lone_row"
    model = fit(LARGE, FORMULA, by=["shop"])
    assert append(model, table(shops([30, 30], seed=1))).exposure == "none"
    assert append(model, table(shops([59, 1], seed=1))).exposure == "small_append"


@pytest.mark.parametrize(
    "damage",
    [
        lambda groups: groups["keys"]["texts"].update(text=groups["keys"]["texts"]["text"][::-1]),
        lambda groups: groups["keys"]["texts"].update(width=0),
        lambda groups: groups["lines"].update(df=groups["weight_sum"]),
        lambda groups: groups["lines"].update(df=groups["lines"]["cause"]),
        lambda groups: groups.update(aliased=[9]),
        lambda groups: groups.pop("stack"),
    ],
)
def test_a_damaged_section_is_refused(damage):
    document = msgpack.unpackb(dump(fit(LARGE, FORMULA, by=["shop"])))
    damage(document["sections"]["groups"])
    with pytest.raises(FitlineError) as caught:
        load(msgpack.packb(document))
    assert caught.value.code == "invalid_model"
