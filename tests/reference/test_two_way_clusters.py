"""Against fixest and sandwich. make_fixest_answers.R made the table and the answers."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError

from fitline.contract.options import FitOptions
from fitline.design import encoding
from fitline.errors import InvalidError
from fitline.operations.fit_source import fit_source
from fitline.streams.files import find_anywhere
from tests.support.fitting import codes, column, fit

HERE = Path(__file__).parent
CASES = json.loads((HERE / "fixest_answers.json").read_text())["ordinary"]
PANEL = HERE / "synthetic_panel.csv"
ROWS = list(csv.DictReader(PANEL.read_text().splitlines()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula']}-{case['weighted']}")
def test_errors_are_those_of_fixest_and_sandwich(case):
    formula, weights = case["formula"], "w" if case["weighted"] else None
    for answer, bare in zip(case["clustered"], case["sandwich_uncorrected"], strict=True):
        model = fit(PANEL, formula, weights=weights, cluster=answer["cluster"])
        errors, n = column(model, "std_error"), len(ROWS)
        assert_allclose(errors, answer["std_error"], rtol=1e-7)
        assert_allclose(column(model, "p_value"), answer["p_value"], rtol=1e-6)
        groups = min(len({row[name] for row in ROWS}) for name in model.options.clusters)
        correction = groups / (groups - 1) * (n - 1) / (n - len(errors))
        assert_allclose(errors, np.sqrt(correction) * np.array(bare), rtol=1e-7)


def test_a_negative_variance_is_repaired_with_a_warning():
    model = fit(PANEL, "y ~ x1 + C(year)", cluster=["firm", "year"])
    assert {"covariance_repaired", "few_clusters"} <= set(codes(model))
    assert "covariance_repaired" not in codes(fit(PANEL, "y ~ x1", cluster=["firm", "year"]))


def test_blocks_change_nothing(monkeypatch):
    whole = fit(PANEL, "y ~ x1 + g", cluster=["region", "year"])
    monkeypatch.setattr(encoding, "block_rows", lambda _: 7)
    cut = fit(PANEL, "y ~ x1 + g", cluster=["region", "year"])
    assert_allclose(column(cut, "std_error"), column(whole, "std_error"), rtol=1e-10)


def test_a_cluster_inside_the_other_adds_nothing():
    both = fit(PANEL, "y ~ s(x1) + g", cluster=["firm", "region"])
    outer = fit(PANEL, "y ~ s(x1) + g", cluster="region")
    assert_allclose(column(both, "std_error"), column(outer, "std_error"), rtol=1e-7)


def test_neither_cluster_becomes_a_feature():
    model = fit(PANEL, "y ~ .", cluster=["firm", "year"])
    assert not {"firm", "year"} & set(model.features)


def test_a_list_of_one_is_that_column():
    assert FitOptions(cluster=["firm"]) == FitOptions(cluster="firm")


@pytest.mark.parametrize("cluster", [[], ["a", "b", "c"], ["a", 1], 3])
def test_other_lists_are_refused(cluster):
    with pytest.raises(ValidationError, match="a list of two"):
        FitOptions(cluster=cluster)


def test_each_column_needs_two_clusters_of_its_own():
    with pytest.raises(InvalidError, match='names "firm" twice'):
        fit(PANEL, "y ~ x1", cluster=["firm", "firm"])
    with pytest.raises(InvalidError, match='same value of "all"'):
        fit([row | {"all": "a"} for row in ROWS], "y ~ x1", cluster=["firm", "all"])


def test_streamed_files_give_the_same_errors(tmp_path):
    header, *lines = PANEL.read_text().splitlines()
    for part in range(3):
        (tmp_path / f"{part}.csv").write_text("\n".join([header, *lines[part::3]]))
    options = FitOptions(formula=CASES[0]["formula"], cluster=["firm", "year"])
    model = fit_source(find_anywhere([str(tmp_path / "*.csv")]), options)
    assert_allclose(column(model, "std_error"), CASES[0]["clustered"][3]["std_error"], rtol=1e-7)
