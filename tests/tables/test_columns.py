import pytest

from tests.tables.samples import column, contents, from_json, listed, refusal

MARCH_4 = 20_151  # 2025-03-04: 55 years, 14 leap days and 62 days after 1970-01-01.


def typed(cells, options=None, **request):
    return column(from_json({"x": cells}, **(options or {})), **request)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 1 ", "+2.", ".5", "1e3", "−4", 7], [1, 2, 0.5, 1000, -4, 7]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5", "1,000,000", "12,34,567"], [1234, 2.5, 1e6, 1234567]),
        (["1.234", "2.000,5"], [1234, 2000.5]),
        (["1 234,5", "1\xa0234", "1'234"], [1234.5, 1234, 1234]),
        (["$1,200.50", "($3.00)", "-$4", "5.5-"], [1200.5, -3, -4, -5.5]),
        (["7%", "1.1 %"], [0.07, 0.011]),
        (["\uff11\uff0e\uff15"], [1.5]),
        (["9007199254740993", 9007199254740995], [2**53, 2**53 + 4]),
        ([None, "", "NA"], [None, None, None]),
    ],
)
def test_numbers(cells, values):
    found = typed(cells)
    assert (found.kind, listed(found)) == ("number", values)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        *(
            (text, MARCH_4)
            for text in ("2025-03-04", "2025/3/4", "4 Mar 2025", "March 4th, 2025", "04-MAR-25")
        ),
        ("2025-03-04T06:00:00Z", MARCH_4 + 0.25),
        ("2025-03-04 02:00:00-04:00", MARCH_4 + 0.25),
        ("Tue, 4 March 2025 6:00 PM", MARCH_4 + 0.75),
        ("3/14/2025 12:00 AM", MARCH_4 + 10),
        ("14.03.25", MARCH_4 + 10),
        ("03/03/2025", MARCH_4 - 1),
    ],
)
def test_dates(text, days):
    found = typed([text])
    assert (found.kind, listed(found)) == ("date", [days])


def test_booleans():
    found = typed([True, "FALSE", "True", 0, None])
    assert (found.kind, listed(found)) == ("boolean", [1, 0, 1, 0, None])


@pytest.mark.parametrize(
    "cells",
    [["A7", "B2", "0042"], ["true", "false", "unsure"], ["1.2.10", "1.3.11"], ["yes", "no"]],
)
def test_text(cells):
    assert listed(typed([f" {cell} " for cell in cells])) == cells


@pytest.mark.parametrize(
    ("cells", "code", "words"),
    [
        ([*range(500), "12kg"], "not_a_number", '"12kg" at row 500, column "x"'),
        ([1, 2, True], "not_a_number", '"true" at row 2'),
        (["2025-03-04", "2025-03-05", "2025-02-30"], "not_a_date", '"2025-02-30" at row 2'),
        ([1, "-Inf"], "not_finite", "row 1"),
        ([1, "1e999"], "not_finite", "row 1"),
        (["5", "1,234"], "ambiguous_number", "1234 or 1.234. Set `decimal`"),
        (["1.234", "1,234"], "ambiguous_number", "`decimal`"),
        (["03/04/2025"], "ambiguous_date", "2025-04-03 or 2025-03-04. Set `date_order`"),
        (["1.5", "2.5", "3,5"], "mixed_notation", '"3,5" at row 2'),
        (["13/04/2025", "14/04/2025", "04/15/2025"], "mixed_notation", "row 2"),
        (["5%", "6%", "7"], "mixed_units", '"7" at row 2'),
        (["$5", "$6", "€7"], "mixed_units", "row 2"),
        (["EU", "NA", "APAC"], "ambiguous_missing", 'Column "x"'),
        (["EMEA", "NA", "LATAM", "Other"], "ambiguous_missing", "`na_values`"),
    ],
)
def test_refusals(cells, code, words):
    error = refusal(typed, cells)
    assert (error.status, error.code) == (422, code)
    assert words in error.detail


def test_options_settle_what_is_ambiguous():
    assert listed(typed(["1,234"], {"decimal": "."})) == [1234]
    assert listed(typed(["1,234"], {"decimal": ","})) == [1.234]
    assert listed(typed(["03/04/2025"], {"date_order": "mdy"})) == [MARCH_4]
    assert refusal(typed, ["1.5"], {"decimal": ","}).code == "mixed_notation"


def test_other_columns_settle_it_too():
    table = from_json({"a": ["1.234"], "b": ["0,5"], "c": ["04/03/2025"], "d": ["14/03/2025"]})
    assert contents(table) == {"a": [1234], "b": [0.5], "c": [MARCH_4], "d": [MARCH_4 + 10]}


@pytest.mark.parametrize(
    "levels", [["male", "female"], ["MALE", "FEMALE"], ["M", "F"], ["YES", "NO"]]
)
def test_na_among_words_is_missing(levels):
    assert listed(typed([*levels, "NA"])) == [*levels, None]


def test_markers_are_counted_as_written():
    found = typed([1, "NA", " NA ", "?", None, "", "#N/A", "null", "NaN"])
    assert found.markers == {"NA": 2, "?": 1, "": 2, "#N/A": 1, "null": 1, "NaN": 1}


def test_na_values_replace_the_markers():
    assert listed(typed(["EU", "NA", "-", ""], na_values=["-"])) == ["EU", "NA", None, None]
    assert listed(typed([1, -999, "-999.0"], na_values=["-999"])) == [1, None, None]
    assert listed(typed([1, -999.0], na_values=["-999"])) == [1, None]


def test_a_category_takes_words_and_long_identifiers_as_text():
    assert listed(typed([1.0, 2, "3+"], is_category=True)) == ["1", "2", "3+"]
    assert listed(typed([2**60, 2**60 + 1], is_category=True)) == [str(2**60), str(2**60 + 1)]
    assert listed(typed(["1", "2.0"], is_category=True)) == [1, 2]


def test_a_replayed_kind_is_never_judged_again():
    assert listed(typed([1.0, "007", True, "NA"], kind="text")) == ["1", "007", "true", None]
    assert listed(typed([1, "false"], kind="boolean")) == [1, 0]
    assert listed(typed(["4 Mar 2025", "2025-03-04"], kind="date")) == [MARCH_4] * 2
    for cell, kind in [("a", "number"), (True, "number"), (2, "boolean"), (20250304, "date")]:
        assert refusal(typed, [cell], kind=kind).code == f"not_a_{kind}"


@pytest.mark.parametrize(
    ("cell", "agrees", "differs", "value"),
    [("04/03/2025", "25/03/2025", "03/25/2025", MARCH_4), ("1,234", "2.5", "2,5", 1234)],
)
def test_other_rows_can_confirm_the_trained_reading_but_not_change_it(cell, agrees, differs, value):
    trained = typed([cell, agrees])
    replay = {"kind": trained.kind, "reading": trained.reading}
    assert listed(typed([cell, agrees], **replay))[0] == value
    assert refusal(typed, [cell, differs], **replay).code == f"ambiguous_{trained.kind}"
    assert refusal(typed, [cell], **replay).code == f"ambiguous_{trained.kind}"
