"""Absorbed effects through each way in."""

import csv
import io

import numpy as np
import pytest

import fitline
from fitline.contract.options import FitOptions
from fitline.errors import InvalidError
from fitline.operations.compare import compare
from fitline.operations.fit_source import fit_source
from fitline.report.page import render_report
from tests.cli.conftest import env, sh  # noqa: F401
from tests.support.fitting import fit
from tests.support.http import problem
from tests.support.panels import panel, two_markets

DATA = {name: values.tolist() for name, values in panel().items()}
FORMULA = "y ~ x + z | firm + year"


@pytest.fixture(scope="module")
def model(server):
    with fitline.Client(server.url, api_key="") as client:
        with pytest.warns(fitline.FitlineWarning, match="only 6 clusters"):
            fitted = client.fit(DATA, formula=FORMULA, cluster=["firm", "year"])
        yield fitted


def test_the_listed_effects_add_up_to_the_predictions(model):
    effect = {(one.factor, one.level): one.effect for one in model.absorbed()}
    row = {"firm": "f007", "year": 2003, "x": 0.5, "z": -0.5}
    terms = sum(model.coefficients[name].estimate * row[name] for name in "xz")
    total = (
        model.result.absorbed.intercept + terms + effect["firm", "f007"] + effect["year", "2003"]
    )
    assert model.predict([row]).predictions == [pytest.approx(total)]
    plain = {
        c.term: c.estimate for c in fit(DATA, "y ~ x + z + firm + C(year)").summary.coefficients
    }
    assert effect["firm", "f007"] - effect["firm", "f000"] == pytest.approx(plain["firm[f007]"])


def test_pages_and_csv_hold_the_same_levels(http, model):
    path, listed, query = f"/models/{model.model_id}/absorbed", [], {"limit": 17, "sort": "-effect"}
    while query.get("cursor", 0) is not None:
        page = http.get(path, params=query).json()
        listed, query["cursor"] = listed + page["levels"], page["next_cursor"]
    assert page["total"] == len(listed) == 46
    firms = [one["effect"] for one in listed if one["factor"] == "firm"]
    assert firms == sorted(firms, reverse=True)
    assert sum(one["n_obs"] for one in listed) == 2 * len(DATA["y"])
    rows = csv.DictReader(io.StringIO(model.absorbed_csv(sort="-effect").content.decode()))
    assert list(rows) == [{name: str(value) for name, value in one.items()} for one in listed]
    assert [one.level for one in model.absorbed(factor="year")] == [*map(str, range(2001, 2007))]


def test_a_listing_names_what_it_cannot_give(http, model):
    wrong = http.get(f"/models/{model.model_id}/absorbed?factor=plant")
    assert '"firm" and "year"' in problem(wrong, 422, "unknown_column")
    none = http.get("/models/example/absorbed").json()
    assert (none["levels"], none["warnings"][0]["code"]) == ([], "no_absorbed_effects")
    as_csv = http.get("/models/example/absorbed", headers={"Accept": "text/csv"})
    problem(as_csv, 422, "no_absorbed_effects")


def test_a_level_stays_text_in_a_spreadsheet(http):
    data = DATA | {"firm": [f"={firm}" for firm in DATA["firm"]]}
    fitted = http.post("/fit", json={"data": data, "formula": FORMULA}).json()
    listing = http.get(f"/models/{fitted['model_id']}/absorbed", headers={"Accept": "text/csv"})
    assert listing.text.splitlines()[1].startswith("firm,'=f000,")


def test_the_summary_names_the_factors(model):
    summary = " ".join(model.summary().split())
    assert '"firm" (40 levels) and "year" (6 levels) are absorbed' in summary
    assert "Within R-squared" in summary


@pytest.mark.parametrize(("datatype", "firm", "known"), [("INT64", 5, True), ("FP32", 0, False)])
def test_v2_finds_a_level_or_says_that_its_type_cannot(http, datatype, firm, known):
    data = DATA | {"firm": [2**24 + int(one[1:]) for one in DATA["firm"]]}
    model_id = http.post("/fit", json={"data": data, "formula": FORMULA}).json()["model_id"]
    row = {"x": 0.5, "z": 0.0, "firm": 2**24 + firm, "year": 2002}
    types = {"firm": datatype, "year": "FP32"}
    inputs = [
        {"name": name, "shape": [1], "datatype": types.get(name, "FP64"), "data": [value]}
        for name, value in row.items()
    ]
    answer = http.post(f"/v2/models/{model_id}/infer", json={"inputs": inputs})
    if known:
        plain = http.post("/predict", json={"model_id": model_id, "data": [row]}).json()
        assert answer.json()["outputs"][0]["data"] == plain["predictions"]
    else:
        assert "cannot tell the levels" in answer.json()["error"]


def test_the_command_line_fits_lists_and_predicts(sh, tmp_path):  # noqa: F811
    rows = [DATA, *zip(*DATA.values(), strict=True)]
    (tmp_path / "p.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    sh(f"fitline fit p.csv --formula '{FORMULA}' --cluster firm --cluster year --save m.json")
    listed = sh("fitline absorbed m.json --factor year --sort -n_obs --limit 2").stdout
    assert [line.split(",")[1::2] for line in listed.split()[1:]] == [
        ["2001", "40"],
        ["2002", "40"],
    ]


def test_a_streamed_source_is_refused_before_it_is_read():
    with pytest.raises(InvalidError, match="with a streamed source"):
        fit_source([], FitOptions(formula=FORMULA))


@pytest.mark.parametrize("formula", ["y ~ x | worker + plant^year", "y ~ 1 | plant + worker"])
def test_the_report_shows_the_effects_and_a_row_that_predicts(formula):
    page = render_report(fit(two_markets(), formula))
    assert "effect of worker" in page
    assert "Within R²" in page
    assert "&#34;plant&#34;: 0" in page


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}])
def test_nested_models_are_compared_by_the_added_slope(options):
    small, large = fit(DATA, "y ~ x | firm + year", **options), fit(DATA, FORMULA, **options)
    (test,) = compare([small, large]).f_tests
    assert test.f_statistic == pytest.approx(np.square(large.summary.coefficients[1].t))
