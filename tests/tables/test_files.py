import datetime as dt
import gzip
import io
import zipfile
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from fitline.tables.names import MAX_COLUMNS
from tests.tables.samples import (
    FORMATS,
    column,
    contents,
    from_file,
    listed,
    refusal,
    refused_with_a_bit_flipped,
    to_csv,
    workbook,
    written,
)

TABLE = {
    "x": [0.1234567890123456, None, -1e-30],
    "count": [1, 2, 3],
    "^a$": [" b ", "NA", "é"],
    "flag": [True, None, False],
    "day": [dt.date(1970, 1, 2), dt.date(1969, 12, 31), None],
    "time": [dt.datetime(1970, 1, 3, 6), None, dt.datetime(1970, 1, 1)],
    "digits": ["1,5", "2,250", "?"],
}
ROWS = [list(TABLE), *zip(*TABLE.values(), strict=True)]
COLUMNAR = ["write_parquet", "write_ipc", "write_ipc_stream"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_columns(name):
    table = FORMATS[name](TABLE)
    assert contents(table) == {
        "x": [0.1234567890123456, None, -1e-30],
        "count": [1, 2, 3],
        "^a$": ["b", None, "é"],
        "flag": [1, None, 0],
        "day": [1, -1, None],
        "time": [2.25, None, 0],
        "digits": [1.5, 2.25, None],
    }
    assert [column(table, name).kind for name in ("flag", "day")] == ["boolean", "date"]
    assert column(table, "day").markers == {"": 1}
    assert listed(column(table, "count", kind="text")) == ["1", "2", "3"]
    assert listed(column(table, "day", kind="text")) == ["1970-01-02", "1969-12-31", None]
    assert listed(column(table, "count", na_values=["2"])) == [1, None, 3]
    assert refusal(column, table, "flag", kind="number").code == "not_a_number"


@pytest.mark.parametrize("method", COLUMNAR)
def test_columnar_types(method, tmp_path):
    path = tmp_path / "upload[1]"
    columns = {
        "decimal": [Decimal("1.100"), Decimal("123456789.123456789")],
        "level": pl.Series(["a", None], dtype=pl.Categorical),
        "nan": [float("nan"), 1.0],
        "nothing": [None, None],
        "span": [dt.timedelta(hours=36), None],
        "zoned": pl.Series([0, 21_600_000]).cast(pl.Datetime("ms", "Asia/Tokyo")),
        "__index_level_0__": [0, 1],
    }
    path.write_bytes(written(columns, method))
    assert contents(from_file(path)) == {
        "decimal": [1.1, 123456789.123456789],
        "level": ["a", None],
        "nan": [None, 1],
        "nothing": [None, None],
        "span": [1.5, None],
        "zoned": [0, 0.25],
        "unnamed_7": [0, 1],
    }
    table = from_file(written({"x": [1.0, float("inf")], "nested": [[1], [2]]}, method))
    assert 'row 1, column "x"' in refusal(column, table).detail
    assert refusal(column, table, "nested").code == "nested_cell"


def test_sheets():
    data = [["Prices"], [], [None, "x", "y"], [None, 1, 2], [], [None, 3, 4], [], ["Synthetic"]]
    content = workbook({"Cover": [["Read me"]], "Data": data, "More": [["z"], [5]]})
    table = from_file(content)
    assert contents(table) == {"x": [1, None, 3], "y": [2, None, 4]}
    assert list(table.empty_rows) == [1]
    assert contents(from_file(content, sheet="more")) == {"z": [5]}
    assert '"Cover", "Data" and "More"' in refusal(from_file, content, sheet="Less").detail


@pytest.mark.parametrize("options", [{"date_1904": True}, {"constant_memory": True}])
def test_other_ways_to_store_a_sheet(options):
    table = from_file(workbook({"Data": ROWS}, **options))
    assert listed(column(table, "day")) == [1, -1, None]
    assert listed(column(table, "^a$")) == ["b", None, "é"]


def test_a_formula_gives_its_value_and_an_error_names_its_cell():
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["x", "y"])
        for row, values in enumerate([(2, 2), (3, 3), ("#N/A", "#DIV/0!")], 1):
            for position, value in enumerate(values):
                sheet.write_formula(row, position, "=1+1", None, value)
    table = from_file(out.getvalue())
    assert listed(column(table)) == [2, 3, None]
    assert '"#DIV/0!" at row 2 (cell B4 of sheet "Data")' in refusal(column, table, "y").detail


BOMBS = {
    "plain": lambda: b"x\n" + b"1\n" * 60_000,
    "gzip": lambda: gzip.compress(b"x\n" + b"1\n" * 10**6),
    "gzip in parts": lambda: gzip.compress(b"a\n" * 1000) * 100,
    "xlsx": lambda: workbook({"Data": [[f"{n}" + "a" * 30_000] for n in range(10)]}),
    "far cell": lambda: workbook({"Data": [["x", "y"], *[[]] * 100_000, [1, 2]]}),
    **{
        f"{method} {name}": lambda method=method, cells=cells: written(
            {"x": cells}, method, compression="zstd"
        )
        for method in COLUMNAR
        for name, cells in {"rows": [0.0] * 60_000, "text": ["a" * 10**6]}.items()
    },
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_limit_holds_after_unpacking(name):
    content = BOMBS[name]()
    assert name == "plain" or len(content) < 100_000
    assert refusal(from_file, content, max_bytes=100_000).status == 413
    assert from_file(content).names


@pytest.mark.parametrize("method", COLUMNAR)
def test_columnar_data_may_decode_to_a_multiple_of_the_limit(method):
    content = written({"x": [0.0] * 40_000}, method, compression="zstd")
    assert len(column(from_file(content, max_bytes=100_000)).values) == 40_000


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["a" * 1000]), pl.String, pl.Binary])
def test_text_repeated_through_a_dictionary_counts_in_full(dtype):
    content = written({"x": pl.Series(["a" * 1000] * 1000).cast(dtype)}, "write_parquet")
    assert refusal(lambda: column(from_file(content, max_bytes=100_000))).status == 413
    assert list(column(from_file(content)).levels) == ["a" * 1000]


def test_a_parquet_page_with_a_negative_count_is_refused():
    content = written({"x": [1.5, 1.5, 1.5]}, "write_parquet")
    three_values = b"\x2c\x15\x06"  # A data page's header starts so, in Thrift.
    assert three_values in content
    assert refusal(from_file, content.replace(three_values, b"\x2c\x15\x7f", 1)).status == 400


def test_limits_on_width():
    assert refusal(from_file, "a," * MAX_COLUMNS + "a\n").code == "too_many_columns"
    assert refusal(from_file, "a" * 2**22).code == "line_too_long"


def zipped():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("table.csv", "x\n1\n")
    return out.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        b"%PDF-1.7\n",
        b"<!DOCTYPE html>\n<html>",
        b'[{"x": 1}]',
        gzip.compress(gzip.compress(b"x\n1\n")),
        zipped(),
    ],
    ids=["png", "pdf", "html", "json", "gzip twice", "zip"],
)
def test_other_formats_are_refused(content):
    assert refusal(from_file, content).status == 415


@pytest.mark.parametrize(
    "content",
    [
        *(written(TABLE, method) for method in COLUMNAR),
        workbook({"Data": ROWS}),
        gzip.compress(to_csv(TABLE)),
    ],
    ids=[*COLUMNAR, "xlsx", "gzip"],
)
def test_a_damaged_file_raises_only_our_errors(content):
    assert refusal(from_file, content[: len(content) - 30]).status == 400
    assert refused_with_a_bit_flipped(content, tries=60)
