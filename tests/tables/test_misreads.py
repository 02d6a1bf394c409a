"""Tables that are easy to misread without a word: each is read right or refused by name."""

import datetime as dt
from decimal import Decimal

import polars as pl
import pytest

from tests.tables.samples import (
    FORMATS,
    column,
    contents,
    from_file,
    from_json,
    listed,
    raw_cells,
    refusal,
    workbook,
    written,
)

LATE_COMMA = "x\ty\n" + "1.234\t2\n" * 300 + "1.234\t2,5\n"
MANY_ROWS = b"1.5,a\n" * 200_000


@pytest.mark.parametrize(
    ("text", "code", "option", "first"),
    [
        ("5.1,3.5,a\n4.9,3,a\n", "no_header", {"header_row": 1}, 4.9),
        ("1,2\n3,4\n", "no_header", {"header_row": 1}, 3),
        ("1,5\n2,25\n", "no_header", {"header_row": 1}, 2),
        ("x,y\na,1,5\nb,2,25\n", "ambiguous_separator", {"decimal": "."}, "a"),
        ("x\ty\n1.200\t7\n12\t3\n", "ambiguous_number", {"decimal": ","}, 1200),
        (LATE_COMMA, "ambiguous_number", {"decimal": ","}, 1234),
        ("x\n13-01-00\n", "ambiguous_date", {"date_order": "dmy"}, 30 * 365 + 7 + 12),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_the_refusal_names_an_option_that_settles_it(text, code, option, first):
    error = refusal(lambda: contents(from_file(text)))
    assert error.code == code
    assert f"`{next(iter(option))}`" in error.detail
    assert next(iter(contents(from_file(text, **option)).values()))[0] == first


@pytest.mark.parametrize("header", ["0,1,2", "town,2010,2020", "town,2025-01-31,400.5"])
def test_names_may_be_numbers(header):
    assert list(from_file(f"{header}\nOslo,5,6\nRome,7,8\n").names) == header.split(",")


def test_a_sheet_needs_a_header_too():
    assert refusal(from_file, workbook({"Data": [[1.5, 2], [3, 4]]})).code == "no_header"


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["14/03/75", "14/03/55"], "ambiguous_date"),
        (["2025-03-04T06:00+02:00", "2025-03-04T06:00Z", "2025-03-04T06:00"], "mixed_units"),
        (["06:00:00", "07:00:00", "8"], "mixed_units"),
        (["1.200", "12"], "ambiguous_number"),
    ],
)
def test_doubtful_cells_are_refused_in_every_format(name, cells, code):
    assert refusal(column, FORMATS[name]({"x": cells})).code == code


@pytest.mark.parametrize("name", FORMATS)
def test_dressed_cells_agree_in_every_format(name):
    table = {
        "money": ["1.200,50 EUR", "3 EUR"],
        "share": ["12,5 %", "7 %"],
        "clock": ["06:00:00", "36:00:00"],
        "year": ["14.01.70", "31.12.69"],
    }
    assert contents(FORMATS[name](table)) == {
        "money": [1200.5, 3],
        "share": [0.125, 0.07],
        "clock": [0.25, 1.5],
        "year": [13, -1],
    }


@pytest.mark.parametrize("name", FORMATS)
def test_a_category_keeps_its_leading_zeros(name):
    table = FORMATS[name]({"x": ["7"] * 300 + ["007"]})
    assert listed(column(table, is_category=True))[-2:] == ["7", "007"]
    assert listed(column(table))[-2:] == [7, 7]


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc"])
def test_columnar_cells_mean_what_their_digits_say(method):
    columns = {
        "x": pl.Series([0.1, -999.9], dtype=pl.Float32),
        "time": [dt.time(6), None],
        "decimal": [Decimal(10**20 + 1), Decimal(10**20 + 2)],
        "integer": [2**53, 2**53 + 1],
    }
    table = from_file(written(columns, method))
    assert listed(column(table, na_values=["-999.9"])) == [0.1, None]
    assert listed(column(table, "time")) == [0.25, None]
    assert listed(column(table, "decimal")) == [1e20, 1e20]
    for name in ("decimal", "integer"):
        assert listed(column(table, name, is_category=True)) == list(map(str, columns[name]))


def test_one_late_accent_decides_the_encoding():
    table = from_file(b"x,y\n" + MANY_ROWS + b"2.5,\xe9\n")
    assert [listed(column(table, name))[-2:] for name in "xy"] == [[1.5, 2.5], ["a", "é"]]


@pytest.mark.parametrize("last", [b"1,\xe9", b"1\xa0200,a"])
def test_a_late_byte_of_another_encoding_is_refused_at_its_line(last):
    content = b"x,y\n1,\xc3\xa9\n" + MANY_ROWS + last
    error = refusal(lambda: contents(from_file(content)))
    assert error.code == "mixed_encoding"
    assert "line 200,003" in error.detail


def test_the_warning_shows_what_became_of_utf8_beside_other_bytes():
    ((_, facts),) = from_file(b"x,y\n1,caf\xe9\n2,Z\xc3\xbcrich\n").warnings
    assert facts["word"] == "Zürich".encode().decode(facts["encoding"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["東京", "😀é", "ä b"])
def test_the_sample_for_the_encoding_cuts_no_character(encoding, word):
    for shift in range(12):
        text = "\ufeffx\n" + "a" * shift + f"{word * 20}\n" * 400
        assert raw_cells(from_file(text.encode(encoding), separator=","), "x")[-1] == word * 20


def test_records_of_one_length_still_match_by_key():
    assert contents(from_json([{"a": 1, "b": 2}, {"b": 4, "a": 3}])) == {"a": [1, 3], "b": [2, 4]}
    assert contents(from_json([{"a": 1, "b": 2}, {"a": 3, "c": 4}]))["c"] == [None, 4]
