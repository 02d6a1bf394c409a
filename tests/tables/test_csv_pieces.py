"""A large CSV file is parsed in pieces, and where they are cut must not show."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.contract.options import ReadOptions
from fitline.tables.csv import cutting, regular
from fitline.tables.csv import rows as csv_rows
from fitline.tables.files import read_file
from fitline.tables.table import ColumnRequest
from tests.tables.samples import contents, from_file, listed, outcome, refusal, to_csv

NUMBERS = ["1", "2.5", "-3e2", "0.125", "-0", "1E+2", "9007199254740993", "1e-400"]
ODDITIES = [
    "",
    "NA",
    "nan",
    "inf",
    " 4",
    "a",
    "x^2",
    '"7"',
    '"b\nc"',
    '"d""\n,\n"',
    'e"f',
    '"open',
    "5\r",
    "\ufeff",
]
CELLS = st.sampled_from(NUMBERS * 6 + ODDITIES)
ROWS = st.one_of(*[st.lists(CELLS, min_size=3, max_size=3)] * 8, st.lists(CELLS, max_size=4))


@settings(max_examples=300)
@given(
    rows=st.lists(ROWS, max_size=8),
    plain_rows=st.sampled_from([0, 1200]),
    ending=st.sampled_from(["\n", "\r\n"]),
    last=st.integers(0, 3),
    size=st.integers(1, 30),
)
def test_pieces_give_the_answers_and_errors_of_the_whole(rows, plain_rows, ending, last, size):
    # Enough plain rows make the columns pass for numbers, so that oddities come as a surprise.
    head = ending.join(["a,b,c", *["1.5,2,3"] * plain_rows, ""])
    text = head + ending.join(map(",".join, rows)) + ending * last
    whole = outcome(from_file, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_rows, "PIECE_BYTES", size + (len(head) - 20) * bool(plain_rows))
        assert outcome(from_file, text) == whole


PLAIN = st.sampled_from(
    [["1.5,2,3"] * 4, ['"a,""b",2,""'] * 3, ["x,,"] * 3, ["a,b,c"], [",,"], [""]]
)


@settings(max_examples=300)
@given(
    parts=st.lists(st.one_of(PLAIN, PLAIN, ROWS.map(lambda row: [",".join(row)])), max_size=8),
    ending=st.sampled_from(["\n", "\r\n"]),
    block=st.sampled_from([10, 30, 1000]),
)
def test_plain_lines_pass_as_if_they_had_been_split(parts, ending, block):
    text = ending.join(["a,b,c", "1,2,3", "4,5,6", *(line for part in parts for line in part)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regular, "BLOCK", block)
        passed = outcome(from_file, text)
        patch.setattr(regular, "plain_lines", lambda *_: np.zeros(0, bool))
        assert outcome(from_file, text) == passed


@pytest.mark.parametrize("size", [1, 100, 5000])
def test_every_cell_arrives_in_its_place(size, monkeypatch):
    monkeypatch.setattr(csv_rows, "PIECE_BYTES", size)
    table = {
        "x": [row / 8 for row in range(300)],
        "note": [f'says "{row}",\nand\nmore' if row % 3 else "short" for row in range(300)],
        "gappy": [None if row == 290 else row + 0.5 for row in range(300)],
    }
    assert contents(from_file(to_csv(table))) == table


def test_no_cut_falls_inside_an_unfinished_row():
    row = b'"a\nb","c\n""d"\n'
    for length in range(1, len(row)):
        content = row + row[:length]
        assert {here.stop for here in cutting.cut(content, 0, 1)} == {len(row), len(content)}


@pytest.mark.parametrize("head", ["Title\ra,b\n", "a,b\r"])
def test_a_lone_cr_above_the_rows_loses_none_of_them(head):
    assert contents(from_file(head + "1,2\n3,4\n5,6\n")) == {"a": [1, 3, 5], "b": [2, 4, 6]}


@pytest.mark.parametrize("size", [100, 2**24])
@pytest.mark.parametrize("names", [*permutations("abc"), *permutations("abc", 2)], ids="".join)
def test_columns_that_are_read_again_come_in_the_order_asked(names, size, monkeypatch):
    monkeypatch.setattr(csv_rows, "PIECE_BYTES", size)
    # The gaps come after the rows that are sampled, so each column is first read as numbers.
    table = {
        name: [None if row == 1200 + at else row + at / 4 for row in range(1210)]
        for at, name in enumerate("abc")
    }
    columns = from_file(to_csv(table)).read([ColumnRequest(name) for name in names])
    assert [listed(column) for column in columns] == [table[name] for name in names]


@pytest.mark.parametrize("encoding", ["utf_8", "cp1252", "utf_16"])
@pytest.mark.parametrize("last", ["é", 'é"'], ids=["regular", "rewritten"])
def test_a_file_on_disk_may_show_its_encoding_late(tmp_path, monkeypatch, encoding, last):
    monkeypatch.setattr(csv_rows, "PIECE_BYTES", 5000)
    path = tmp_path / "upload"
    path.write_bytes(("a,b\n" + "1.5,word\n" * 2000 + f"2,{last}\n" * 8).encode(encoding))
    expected = {"a": [1.5] * 2000 + [2] * 8, "b": ["word"] * 2000 + [last] * 8}
    assert contents(read_file(path, ReadOptions())) == expected


@pytest.mark.parametrize("cell", ["+1", ".5", "5.", "007", "18446744073709551616", " 4", "4\t"])
def test_a_late_number_in_another_spelling_keeps_its_value(cell):
    table = from_file("a,b\n" + "1.5,2\n" * 260 + f"{cell},2\n")
    assert contents(table)["a"] == [1.5] * 260 + [float(cell)]


@pytest.mark.parametrize(
    ("late", "value", "markers"),
    [("", None, {"": 1}), ("NaN", None, {"NaN": 1}), ("NA", None, {"NA": 1}), ("1.234", 1234, {})],
)
def test_a_late_cell_among_decimal_commas_is_read_as_an_early_one(late, value, markers):
    table = from_file("a;day\n" + "1,5;14.03.2025\n" * 260 + f"{late};14.03.2025\n")
    [column] = table.read([ColumnRequest("a")])
    assert (listed(column), column.markers) == ([1.5] * 260 + [value], markers)
    assert column.convention.decimal_comma


def test_a_total_is_found_by_its_label_in_an_unused_column_of_numbers():
    table = from_file("year,a\n" + "2025,1.5\n" * 260 + "Total,390\n")
    assert refusal(table.read, [ColumnRequest("a")]).code == "total_row"
