import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitline.requests.replies import write_csv


def rows(columns, **dialect):
    return list(csv.reader(io.StringIO(write_csv(columns).decode(), newline=""), **dialect))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_numbers_read_back_exactly(values):
    assert [float(cell) for (cell,) in rows({"x": values})[1:]] == values


def test_a_gap_keeps_its_row():
    assert rows({"x": [None, float("nan"), -1.5]}) == [["x"], [""], [""], ["-1.5"]]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\r=1"])
@pytest.mark.parametrize("separator", ",;\t")
def test_text_never_starts_a_formula(text, separator):
    cells = [cell for row in rows({"n": [1], text: [text]}, delimiter=separator) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_ordinary_text_is_kept():
    assert rows({"é": ['a, "b"\nc-d']}) == [["é"], ['a, "b"\nc-d']]
