"""Stata and SPSS files: types, dates, value labels and missing codes. Rows are synthetic."""

import datetime as dt
import gzip
import io
import tempfile
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from tests.streams.helpers import streamed
from tests.tables.samples import (
    column,
    contents,
    from_file,
    listed,
    refusal,
    refused_with_a_bit_flipped,
)


def written(write, columns, **options):
    with tempfile.TemporaryDirectory() as folder:
        write(pd.DataFrame(columns), path := Path(folder, "rows"), **options)
        return path.read_bytes()


def spss(columns, labels=None, **options):
    return written(pyreadstat.write_sav, columns, variable_value_labels=labels, **options)


def stata(columns, labels=None, **options):
    """By pandas, which shares no code with the reader."""
    pd.DataFrame(columns).to_stata(
        out := io.BytesIO(), write_index=False, value_labels=labels, **options
    )
    return out.getvalue()


both = pytest.mark.parametrize("write", [stata, spss])
TABLE = {"x": [0.1234567890123456, None, 3], "count": [1, 2, 3], "g": ["é", "", "b"]}


@pytest.mark.parametrize(
    "content",
    [
        *(stata(TABLE, version=version) for version in (114, 117, 118, 119)),
        stata(TABLE, version=118, convert_strl=["g"]),
        gzip.compress(stata(TABLE)),
        *(spss(TABLE, **how) for how in ({}, {"compress": True}, {"row_compress": True})),
    ],
    ids=range(9),
)
def test_every_version_gives_the_same_columns(content, tmp_path):
    (path := tmp_path / "upload").write_bytes(content)
    expected = TABLE | {"g": ["é", None, "b"]}
    assert contents(from_file(content)) == contents(from_file(path)) == expected


def test_a_stata_float_means_its_digits():
    assert contents(from_file(stata({"x": pd.Series([0.1], dtype="float32")}))) == {"x": [0.1]}


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_stata_dates(unit):
    content = stata(
        {"x": pd.to_datetime(["1955-08-17 06:00", "2024-11-30 00:00"])}, convert_dates={"x": unit}
    )
    moments = pd.read_stata(io.BytesIO(content))["x"]
    found = column(from_file(content))
    assert found.kind == "date"
    assert listed(found) == list((moments - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1))


def test_spss_dates_and_times():
    columns = {"day": [dt.date(1970, 1, 3)], "at": [dt.datetime(1970, 1, 1, 6)], "t": [dt.time(18)]}
    assert contents(from_file(spss(columns))) == {"day": [2], "at": [0.25], "t": [0.75]}


def test_declared_missing_codes_are_gaps():
    ranges = {"x": [-9, {"lo": 97, "hi": 99}], "g": ["none"]}
    content = spss({"x": [5, -9, 98], "g": ["a", "none", "b"]}, missing_ranges=ranges)
    assert contents(from_file(content)) == {"x": [5, None, None], "g": ["a", None, "b"]}
    content = written(pyreadstat.write_dta, {"x": [5, "a"]}, missing_user_values={"x": ["a"]})
    assert contents(from_file(content)) == {"x": [5, None]}


@both
@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ({1: "north", 2: "south", 3: "west"}, ["north", "south", "west"]),
        ({1: "low", 3: "high"}, [1, 2, 3]),
        ({1: "10", 2: "20", 3: "40"}, [10, 20, 40]),
        ({1: "1", 2: "2", 3: "3 or more"}, ["1", "2", "3 or more"]),
        ({1: "other", 2: "b", 3: "other"}, ["other (1)", "b", "other (3)"]),
    ],
)
def test_value_labels(write, labels, cells):
    table = from_file(write({"x": [1, 2, 3]}, {"x": labels}))
    assert listed(column(table)) == cells
    kind = "text" if isinstance(cells[0], str) else "number"
    assert listed(column(table, kind=kind)) == cells


@both
def test_new_rows_are_read_as_the_model_knows_them(write):
    table = from_file(write({"x": [1, 3]}, {"x": {1: "low", 3: "high"}}))
    assert listed(column(table, kind="number")) == [1, 3]
    table = from_file(write({"x": [1, 2]}, {"x": {1: "low", 3: "high"}}))
    assert listed(column(table, kind="text")) == ["low", "2"]


@both
@pytest.mark.parametrize(("code", "label"), [(99, "Weiss nicht"), (-1, "Filter"), (8, "Refused")])
def test_an_undeclared_code_among_numbers_must_be_settled(write, code, label):
    table = from_file(write({"x": [34, code, 51]}, {"x": {code: label}}))
    detail = refusal(column, table).detail
    assert f'{code} is labelled "{label}"' in detail
    assert "`na_values`" in detail
    for marker in (str(code), label):
        assert listed(column(table, na_values=[marker])) == [34, None, 51]
    assert listed(column(table, na_values=[])) == [34, code, 51]


@both
def test_a_labelled_target_is_its_codes(write, http):
    columns = {"y": [1, 3, 1, 2, 3, 3], "g": [1, 2, 1, 1, 2, 2]}
    content = write(columns, {"y": {1: "bad", 2: "fair", 3: "good"}, "g": {1: "a", 2: "b"}})
    answer = http.post("/fit", files={"file": content}, data={"target": "y"}).json()
    found = {row["term"]: row["estimate"] for row in answer["coefficients"]}
    assert found == pytest.approx({"Intercept": 4 / 3, "g[b]": 5 / 3})
    fields = {"model_id": answer["model_id"]}
    assert http.post("/metrics", files={"file": content}, data=fields).is_success


@both
def test_a_row_of_totals_is_refused(write):
    table = from_file(write({"g": ["a", "b", "Total"], "x": [1, 2, 3]}))
    assert refusal(column, table).code == "total_row"


def test_an_old_file_takes_an_encoding():
    content = stata({"g": ["Łódź".encode("cp1250").decode("latin-1")]}, version=114)
    assert contents(from_file(content, encoding="windows-1250")) == {"g": ["Łódź"]}


@pytest.mark.parametrize(
    "content",
    [
        spss({"x": [0.0] * 60_000}, compress=True),
        spss({"x": ["a" * 200] * 3000}, compress=True),
        stata({"x": ["a" * 5000] * 500}, version=117),
        stata({"x": ["a" * 5000] * 500}, version=118),
    ],
    ids=["rows", "text", "one long string", "one long string, 118"],
)
def test_the_limit_holds_after_unpacking(content):
    assert len(content) < 100_000
    assert refusal(from_file, content, max_bytes=100_000).status == 413
    assert from_file(content).names == ["x"]


def test_spss_need_not_count_its_rows():
    content = bytearray(spss({"x": [0.0] * 60_000}, row_compress=True))
    content[80:84] = b"\xff" * 4
    content = bytes(content).replace((60_000).to_bytes(8, "little"), b"\xff" * 8)
    assert len(column(from_file(content)).values) == 60_000
    assert refusal(from_file, content, max_bytes=100_000).status == 413


@both
def test_they_are_not_streamed(write, tmp_path):
    (tmp_path / "rows").write_bytes(write(TABLE))
    assert "Only Parquet and CSV" in refusal(streamed, tmp_path, target="x").detail


@both
def test_a_file_cut_short_is_refused(write):
    content = write(TABLE, {"count": {1: "a", 2: "b", 3: "c"}})
    rows_end = content.index(b"\xe9") if write is stata else len(content)
    for end in range(20, rows_end, 7):
        assert refusal(lambda end=end: contents(from_file(content[:end]))).status == 400


def test_a_damaged_stata_file_raises_only_our_errors():
    content = stata(TABLE, {"count": {1: "a", 2: "b", 3: "c"}})
    assert refused_with_a_bit_flipped(content, tries=200)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (pyreadstat.write_dta, {}),
        (pyreadstat.write_sav, {}),
        (pyreadstat.write_sav, {"row_compress": True}),
        (pyreadstat.write_sav, {"compress": True}),
    ],
)
def test_rows_that_are_read_in_stretches_keep_their_places(tmp_path, monkeypatch, write, options):
    monkeypatch.setattr("fitline.tables.stata_spss._CELLS_AT_ONCE", 14)
    table = {"x": [row / 4 for row in range(30)], "word": [f"w{row % 4}" for row in range(30)]}
    write(pd.DataFrame(table), tmp_path / "upload", **options)
    assert contents(from_file(tmp_path / "upload")) == table
