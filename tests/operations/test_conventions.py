"""A column means at prediction, scoring and append what it meant in training."""

import datetime as dt
from dataclasses import replace

import polars as pl
import pytest

from fitline.contract.options import PredictOptions, ReadOptions
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.predict import predict as predict_rows
from fitline.tables.files import read_file
from tests.streams.helpers import streamed
from tests.support.fitting import fit, predict, scored, table
from tests.tables.samples import column, from_json, refusal, to_csv, written

X = [100, 200, 300, 400, 600, 700]
Y = [200, 400, 600, 800, 1200, 1400]
USES = {
    "predict": predict,
    "score": scored,
    "append": lambda model, rows: append(model, table(rows)),
}


def trained(spelling):
    """y = 2x, through the stored form."""
    return storage.load(storage.dump(fit({"x": [spelling.format(x) for x in X], "y": Y})))


def hourly(suffix):
    return fit({"x": [f"2025-03-04T0{hour}:00{suffix}" for hour in range(6)], "y": list(range(6))})


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("spelling", "cell"),
    [
        *(("${}", cell) for cell in ("€500", "¥500", "50000%", "500 JPY", "$5k", "5:00:00")),
        *(("{} kg", cell) for cell in ("500 lb", "$500")),
        *(("{}%", cell) for cell in ("500", "$500")),
        *(("{}k", cell) for cell in ("500", 500, "5M")),
        *(("{}", cell) for cell in ("500%", "5:00:00")),
        ("{} MW", "500 mW"),
        ("{}:00:00", "500"),
    ],
)
def test_another_unit_is_refused(use, spelling, cell):
    rows = {"x": [cell], "y": [1]}
    for sent in (rows, to_csv(rows)):
        error = refusal(USES[use], trained(spelling), sent)
        assert (error.status, error.code) == (422, "mixed_units")
        assert f'"{cell}" at row 0' in error.detail


@pytest.mark.parametrize(
    ("spelling", "cell"),
    [
        *(("${}", cell) for cell in ("$500", "500", 500)),
        *(("{} lbs", cell) for cell in ("500lb", "500 LBS.", "500", 500.0)),
        *(("{}%", cell) for cell in ("500 %", 5)),
        ("{} EUR", "€500"),
        ("{}k", "500K"),
        ("{}", "$500"),
    ],
)
def test_the_same_unit_or_a_bare_number_does(spelling, cell):
    for sent in ({"x": [cell]}, written({"x": [cell]}, "write_parquet")):
        assert predict(trained(spelling), sent).predictions == pytest.approx([1000])


def test_the_target_keeps_its_currency():
    model = fit({"x": X, "y": [f"${y}" for y in Y]})
    assert refusal(scored, model, {"x": [1], "y": ["£2"]}).code == "mixed_units"


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("zone", [None, dt.UTC])
def test_times_have_an_offset_as_in_training(use, zone):
    moment = dt.datetime(2025, 3, 4, 2, tzinfo=zone)
    as_text = {"x": [moment.isoformat()], "y": [2]}
    for rows in (as_text, written({"x": [moment], "y": [2]}, "write_parquet")):
        assert refusal(USES[use], hourly("" if zone else "+09:00"), rows).code == "mixed_units"
        assert predict(hourly("Z" if zone else ""), rows).predictions == pytest.approx([2])


def test_a_stored_duration_is_a_clock_time():
    spans = [dt.timedelta(hours=x) for x in X]
    model = fit(written({"x": spans, "y": Y}, "write_parquet"))
    assert predict(model, {"x": ["500:00:00", 500 / 24]}).predictions == pytest.approx([1000] * 2)


def test_a_dot_is_not_taken_for_a_point_after_training_on_commas():
    model = fit(b"x;y\n1.000,5;2001\n2,5;5\n3;6\n")
    assert refusal(predict, model, b"x\n1.234\n").code == "ambiguous_number"
    assert predict(model, b"x\n1.25\n").predictions == pytest.approx([2.5])
    rows = read_file(b"x\n1.234\n", ReadOptions(decimal=","))
    assert predict_rows(model, rows, PredictOptions()).predictions == pytest.approx([2468])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_streamed_fit_learns_a_unit_that_only_a_late_file_shows(tmp_path, kind):
    for name, spelling in (("a", "{}"), ("b", "${}"), ("c", "{}")):
        part = pl.DataFrame({"x": [spelling.format(x) for x in X], "y": Y})
        getattr(part, f"write_{kind}")(tmp_path / f"{name}.{kind}")
    assert refusal(predict, streamed(tmp_path, target="y"), {"x": ["€5"]}).code == "mixed_units"


def test_a_model_with_no_conventions_reads_as_it_did():
    rows = {"x": [f"${x}" for x in X], "g": ["N/A", "a"] * 3, "y": Y}
    model = fit(rows, na_values={"g": []})
    inputs = [replace(one, convention=None, na_values=None) for one in model.design.inputs]
    old = model.model_copy(update={"design": replace(model.design, inputs=tuple(inputs))})
    old = storage.load(storage.dump(old))
    for model in (old, append(old, table(rows))):
        assert predict(model, {"x": ["€500"], "g": ["N/A"]}).predictions == pytest.approx([1000])
        for cell in ("-", "500 kg"):
            assert refusal(predict, model, {"x": [cell], "g": ["a"]}).code == "not_a_number"


def test_offsets_are_kept_by_row():
    cells = ["2025-03-04T08:30+09:00", None, "2025-03-04T08:30-06:00"]
    assert column(from_json({"x": cells})).offsets.tolist() == [0.375, 0, -0.25]
    stored = pl.Series([0, None], dtype=pl.Datetime("us", "Asia/Tokyo"))
    for na_values in (None, ["NA"]):
        typed = column(table(written({"x": stored}, "write_parquet")), na_values=na_values)
        assert typed.offsets.tolist() == [0.375, 0]


def test_an_append_that_brings_the_first_unit_sets_it():
    grown = append(trained("{}"), table({"x": ["$500"], "y": [1000]}))
    assert refusal(predict, grown, {"x": ["€500"]}).code == "mixed_units"


def test_an_append_spells_levels_as_a_prediction_does():
    rows = {"g": ["harbour", "hill"] * 2, "y": [1, 5, 2, 6]}
    for options in ({}, {"min_level_count": 2}):
        grown = append(fit(rows, **options), table({"g": ["Harbour", "HILL."], "y": [6, 1]}))
        assert predict(grown, {"g": ["harbour", "hill"]}).predictions == pytest.approx([3, 4])


def test_every_way_of_sending_a_row_is_held_to_the_unit(http):
    model = http.post("/fit", json={"data": {"x": [f"{x}k" for x in X], "y": Y}, "target": "y"})
    model_id = model.json()["model_id"]
    tensor = {"name": "x", "datatype": "BYTES", "shape": [1], "data": ["5M"]}
    numbers = tensor | {"datatype": "FP64", "data": [500]}
    for answer in (
        http.post("/predict", json={"model_id": model_id, "X": [[500]]}),
        http.post(f"/v2/models/{model_id}/infer", json={"inputs": [numbers]}),
        http.post("/predict", json={"model_id": model_id, "data": [{"x": 500}]}),
        http.post(f"/v2/models/{model_id}/infer", json={"inputs": [tensor]}),
    ):
        assert answer.status_code in (400, 422)
        assert "the unit of the column's cells in training" in answer.text
