import subprocess
import sys

import pytest

from tests.tables.samples import column, contents, from_json, listed, refusal


def test_records_match_by_key_and_an_absent_key_is_missing():
    table = from_json([{"x": 1, "g": "a"}, {"g": "b"}, {}, {"g": "a", "x": 2.5}])
    assert contents(table) == {"x": [1, None, None, 2.5], "g": ["a", "b", None, "a"]}


@pytest.mark.parametrize("cell", [float("inf"), 10**400, [1], {"a": 1}, "\ud800"])
def test_a_bad_cell_is_named_and_matters_only_if_used(cell):
    table = from_json({"x": [1, None, cell], "y": [1, 2, 3]})
    error = refusal(column, table)
    assert error.status == 422
    assert 'row 2, column "x"' in error.detail
    assert listed(column(table, "y")) == [1, 2, 3]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"x": [1, 2], "y": [1]}, 'Column "y" has 1 value, but column "x" has 2'),
        ({"x": 1}, '"x" in `data`'),
        ([{"x": 1}, [2]], "Row 1"),
        ("x", "neither"),
    ],
)
def test_misshapen_data(data, words):
    assert words in refusal(from_json, data).detail


def test_a_prediction_row_needs_no_polars():
    script = """
import sys
from fitline.contract.options import ReadOptions
from fitline.tables.json_table import table_from_json
from fitline.tables.table import ColumnRequest
row = {"number": "1.234", "text": "a", "date": "2025-03-04", "boolean": True}
table_from_json([row], ReadOptions()).read([ColumnRequest(kind, kind) for kind in row])
sys.exit("polars" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
