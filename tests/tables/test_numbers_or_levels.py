"""Numbers never turn into a category unasked, and real levels never turn into gaps or numbers."""

import pytest

from tests.support.fitting import column as estimates
from tests.support.fitting import fit, message, predict, terms
from tests.tables.samples import FORMATS, column, from_json, listed, refusal, to_csv

MANY = [f"{number}.5" for number in range(12)]
# Every format reads text alike, so these three stand for lists, CSV and polars frames.
in_each_format = pytest.mark.parametrize("name", ["json", "csv", "parquet"])


def typed(name, cells, **request):
    return column(FORMATS[name]({"x": cells, "row": list(range(len(cells)))}), **request)


def test_a_column_of_mostly_gaps_is_numbers():
    x = ["1.5", "2.5", "3.5", "4.5", "5.5", *["N/A"] * 6]
    model = fit(to_csv({"x": x, "y": [4, 6.5, 7.5, 10.5, 12, 5, 6, 7, 8, 9, 5]}), missing="drop")
    assert (model.summary.n_obs, estimates(model)) == (5, pytest.approx([1.1, 2]))


def test_a_marker_is_no_level():
    rows = b"g,y\na,1\nb,5\nN/A,9\na,2\nb,6\nN/A,3\n"
    model = fit(rows)
    assert (terms(model), estimates(model)[1]) == (["Intercept", "g[b]"], pytest.approx(4))
    assert '"g" (2 "N/A")' in message(model, "rows_dropped")
    assert terms(fit(rows, na_values=["NA"])) == ["Intercept", "g[a]", "g[b]"]


@pytest.mark.parametrize("marker", ["N/A", "n/a", ".", "..", "-", "—", "\\N"])
def test_markers_among_numbers(marker):
    model = fit(f"x,y\n1,2\n{marker},3\n3,4\n4,9\n5,10\n".encode())
    assert estimates(model) == pytest.approx([-0.7142857, 2.142857])
    assert predict(model, {"x": [marker, "7"]}).predictions == [None, pytest.approx(100 / 7)]


@in_each_format
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["..", "..", "..", "1,5", "2"], [None, None, None, 1.5, 2]),
        (["-", "-", "$3"], [None, None, 3]),
        ([".", ".", "1970-01-03"], [None, None, 2]),
        (["1.37kg", "2 Kg", "-", "0"], [1.37, 2, None, 0]),
        (["1 year", "2 years"], [1, 2]),
        (["-3,5 °C", "4°C"], [-3.5, 4]),
        (["1,200.5 sq. ft.", "900 sq ft"], [1200.5, 900]),
        (["50 km/h", "1e2 km/h"], [50, 100]),
        (["Rs. 500", "Rs 1,20,000"], [500, 120_000]),
        (["300 K", "273.15 K"], [300, 273.15]),
        (["$56.7M", "$537K", "$0"], [56_700_000, 537_000, 0]),
        (["$45k", "$1.1k"], [45_000, 1100]),
        (["1970", "860", "12", "10.2k", "1.25M"], [1970, 860, 12, 10_200, 1_250_000]),
        (["8.61 Lakh", "1.28 Cr"], [861_000, 12_800_000]),
        (["t", "f", "", "true"], [1, 0, None, 1]),
    ],
)
def test_values(name, cells, values):
    assert listed(typed(name, cells)) == values


@in_each_format
@pytest.mark.parametrize(
    "cells",
    [
        ["+", "-", "-"],
        ["+", "-", "-", "0", "0"],
        ["-", "-"],
        ["None", "BrkFace", "Stone", "-", "."],
        ["None", "None", "None", "1", "2"],
        ["true", "false", "-"],
        ["m", "f"],
        ["f", "f"],
        ["T", "F"],
        ["2WD", "4WD"],
        ["1st", "2nd", "4th", "5th"],
        ["1980s", "1990s"],
        ["3 PM", "4 PM"],
        ["1 Jan", "2 Jan"],
        ["1 low", "2 high"],
        ["1. Low", "2. Low"],
        ["3 or more", "5 or more"],
        ["1 month", "6 months", "1 year"],
        ["170", "171a", "172a", "171b", "172b"],
        [f"{row}{seat}" for row in range(1, 20) for seat in "ABC"],
        [f"{number} {street} St" for number, street in enumerate(["Oak", "Elm", *"ABCDEFGHIJ"], 1)],
        [*map(str, range(17000, 17060)), *(f"PC {number}" for number in range(20))],
        [*MANY, *(f"model {letter}" for letter in "abcdefghijklmnop")],
    ],
    ids=lambda cells: " ".join(cells[:3]),
)
def test_levels(name, cells):
    assert listed(typed(name, cells)) == cells


@in_each_format
@pytest.mark.parametrize(
    ("cells", "code", "named"),
    [
        ([*MANY, *["none"] * 40], "not_a_number", "none"),
        ([*MANY[:5], *["<0.5"] * 6], "not_a_number", "<0.5"),
        ([*(f"2025-03-{day}" for day in range(10, 25)), *["open"] * 30], "not_a_date", "open"),
        ([*(f"{number} bhp" for number in MANY), "null bhp"], "not_a_number", "null bhp"),
        (["800 CC", "900 CC", "1000 CC", "1200 CC", "1.2 L"], "mixed_units", "1.2 L"),
        (["1970", "10.2k", "12k", "15.5k"], "mixed_units", "10.2k"),
        (["1", "2", "3", "None"], "not_a_number", "None"),
    ],
)
def test_the_word_that_stops_numbers_is_named(name, cells, code, named):
    error = refusal(typed, name, cells)
    assert error.code == code
    assert error.detail.startswith(f'"{named}" at row {cells.index(named)}')
    assert listed(typed(name, cells, is_category=True)) == cells


@pytest.mark.parametrize("cells", [["800 CC", "900 CC"], ["t", "f"], ["1", "-", "-"]])
def test_a_category_that_was_asked_for_keeps_its_spellings(cells):
    assert listed(typed("csv", cells, is_category=True)) == cells


def test_na_values_replace_the_placeholders_too():
    assert refusal(column, from_json({"x": [1, 2, "-"]}), na_values=["NA"]).code == "not_a_number"


def test_one_unit_throughout_makes_a_number():
    engine = [f"{size} CC" for size in [800, 1000, 1200, 1500] * 3]
    model = fit(to_csv({"engine": engine, "y": [9, 11, 12, 16, 8, 10, 14, 15, 9, 12, 13, 17]}))
    assert estimates(model) == pytest.approx([0.4610592, 0.01040498])


def test_abbreviated_numbers_are_predicted_in_full():
    model = fit({"x": ["500", "1.5K", "20K", "1.1M"], "y": [1, 3, 40, 2200]})
    assert predict(model, {"x": ["2K", "2000", 2000]}).predictions == pytest.approx([4] * 3)


def test_letter_booleans_take_any_spelling_at_prediction():
    model = fit(b"on,y\nt,3\nf,1\nt,5\nf,1\n")
    assert predict(model, {"on": [True, "t", "false", "f"]}).predictions == pytest.approx(
        [4, 4, 1, 1]
    )


def test_a_text_target_is_refused_by_its_word():
    rows = {"x": [1, 2, 3, 4], "y": ["1970", "high", "low", "low"]}
    assert 'such as "high" at row 1' in refusal(fit, rows).detail


def test_na_as_a_real_level_loses_no_row_in_silence():
    rows = {"cellar": ["Gd", "TA", "Ex", "NA"] * 3, "veneer": ["None", "Stone", "None"] * 4}
    rows["y"] = list(range(12))
    assert '"cellar" (3 "NA")' in message(fit(rows), "rows_dropped")
    for options in ({"na_values": {"cellar": []}}, {"missing": "fill"}):
        assert fit(rows, **options).summary.n_obs == 12
