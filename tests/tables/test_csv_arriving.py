"""A CSV file may be parsed while it is still being written, and that must not show."""

import gzip
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.contract.options import ReadOptions
from fitline.tables import csv_arriving, csv_body, csv_rows
from fitline.tables.csv_numbers import NumberParser
from fitline.tables.files import read_file
from tests.tables.samples import contents, from_file, outcome, to_csv, written

NUMBERS = ["1", "2.5", "-3e2", "0", "-0", "-0.0", "1E+2", "9007199254740993", "1e-400", "1.234"]
NOT_JSON = ["+1", ".5", "5.", "007", "1e400", "18446744073709551616", "", "NA", "nan", "x^2", "é"]
ONLY_JSON = ["1e300", "[1]", "[1", "2]", "[]", "{}", "null", "true", " 4", "4\t", "\r5", "5\r"]
QUOTED = ['"7"', '"b\nc"', '"d""\n,\n"', 'e"f', '"open', '"1,5"']
CLEAN = st.lists(st.sampled_from(NUMBERS), min_size=3, max_size=3)
CELLS = st.sampled_from(NUMBERS * 4 + NOT_JSON + ONLY_JSON + QUOTED)
ROWS = st.one_of(CLEAN, CLEAN, st.lists(CELLS, min_size=3, max_size=3), st.lists(CELLS, max_size=7))
OPTIONS = [{"decimal": ","}, {"separator": ";"}, {"header_row": 2}, {"sheet": "A"}, *[{}] * 8]
SAMPLED_ROWS = 260


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("arriving") / "upload"


@contextmanager
def small_pieces(size):
    with patch.object(csv_body, "PIECE_BYTES", size), patch.object(csv_arriving, "BLOCK", size):
        yield


def arrive(path, content, sizes, expected_size=0):
    """What has been read of a file that grew through these sizes, and is now whole."""

    def grow():
        for size in sizes:
            file.write(content[file.tell() : size])
            yield file.tell()

    with path.open("wb", buffering=0) as file:
        file.write(content[: sizes[0]])
        begun = csv_arriving.begin_reading(path, grow(), expected_size, 2**30)
        file.write(content[file.tell() :])
    return begun


def assert_unchanged_by_head_start(path, head, rest, shortfalls, piece=1, **options):
    """`shortfalls` are how much of `rest` is missing each time that the reader looks."""
    content, cut = head + rest, csv_rows.cut

    def cut_below_head(text, start, size):  # polars takes a millisecond for any piece.
        return cut(text, start, max(size, len(head) - 20 - start))

    with small_pieces(piece), patch.object(csv_rows, "cut", cut_below_head):
        begun = arrive(path, content, sorted(len(content) - short for short in shortfalls))
    resumed = outcome(read_file, path, ReadOptions(**options), begun=begun)
    assert resumed == outcome(from_file, content, **options)


@settings(max_examples=200)
@given(
    sampled=st.sampled_from(["1.5,2,3", "1.5,2,word"]),
    rows=st.lists(ROWS, max_size=10),
    ending=st.sampled_from(["\n", "\r\n"]),
    last=st.integers(0, 2),
    options=st.sampled_from(OPTIONS),
    shortfalls=st.lists(st.integers(0, 60), min_size=1, max_size=4),
    piece=st.sampled_from([1, 20]),
)
def test_a_head_start_gives_the_ordinary_answers_and_errors(
    path, sampled, rows, ending, last, options, shortfalls, piece
):
    head = ending.join(["a,b,c", *[sampled] * SAMPLED_ROWS, ""]).encode()
    rest = (ending.join(map(",".join, rows)) + ending * last).encode()
    assert_unchanged_by_head_start(path, head, rest, shortfalls, piece, **options)


@pytest.mark.parametrize("row", ["%s,2,3", "1,2,%s", '1,"a\nb",%s'])
@pytest.mark.parametrize("cell", NUMBERS + NOT_JSON + ONLY_JSON + QUOTED)
def test_any_one_odd_cell_may_arrive_byte_by_byte(path, cell, row):
    rest = f"{row % cell}\n4,5,6\n".encode()
    head = b"a,b,c\n" + b"1.5,2,3\n" * SAMPLED_ROWS
    assert_unchanged_by_head_start(path, head, rest, range(len(rest)))


@pytest.mark.parametrize("header", ["Title\na,b,c", "Title\ra,b,c", "\ufeffé,b,c", "b,c"])
def test_the_rows_start_below_the_same_header(path, header):
    head = f"{header}\n".encode() + b"1.5,2,3\n" * SAMPLED_ROWS
    assert_unchanged_by_head_start(path, head, b"4,5,6\n", [3])


@pytest.mark.parametrize("encoding", ["utf_8", "cp1252", "utf_16"])
@pytest.mark.parametrize("row", ["é,2,3\n", "1,2,é\n"])
def test_an_encoding_may_show_only_late(path, row, encoding):
    head = ("a,b,c\n" + "1.5,2,word\n" * 2000).encode(encoding)
    rest = (row * 9).encode(encoding)
    assert_unchanged_by_head_start(path, head, rest, [2])


def test_recoding_a_file_repeats_no_row_that_was_read_early(path):
    # The seven accents read early grow, as UTF-8, by just the length of a row.
    content = ("a,b,c\n" + "1.5,2,3\n" * 2000 + "é,2,3\n" * 8).encode("cp1252")
    with small_pieces(1):
        begun = arrive(path, content, [len(content) - 2])
    assert begun.bytes_read == len(content) - 6
    assert read_file(path, ReadOptions(), begun=begun).n_rows == 2008


@pytest.mark.parametrize("expected_size", [0, 1, 10**6])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("other", ["bare", "late gap", "text"])
def test_what_was_read_early_is_kept_and_not_read_again(path, other, ending, expected_size):
    cells = {
        "bare": [row % 7 for row in range(1000)],
        "late gap": [None if row == 400 else row for row in range(1000)],
        "text": [f'says "{row}",\nand more' for row in range(1000)],
    }
    table = {"x": [row / 8 for row in range(1000)], "other": cells[other]}
    content = to_csv(table, lineterminator=ending)
    with small_pieces(500):
        begun = arrive(path, content, range(len(content) // 2, len(content), 700), expected_size)
    path.write_bytes(
        content.replace(b"\n37.625,", b"\n99.999,").replace(b"\n75.625,", b"\n99.999,")
    )
    assert path.read_bytes().count(b"99.999") == 2
    assert contents(read_file(path, ReadOptions(), begun=begun)) == table


@pytest.mark.parametrize("form", ["gzip", "parquet"])
def test_other_formats_are_left_alone(path, form):
    table = {"x": [row / 7 for row in range(1000)]}
    content = gzip.compress(to_csv(table)) if form == "gzip" else written(table, "write_parquet")
    assert arrive(path, content, [len(content) // 2]) is None


@pytest.mark.parametrize("endless", [b"1,2\r", b'1,"2\n' + b"3,4\n" * 999])
def test_a_row_that_never_ends_is_given_up(path, endless, monkeypatch):
    monkeypatch.setattr(csv_arriving, "_MOST_UNREAD", 2000)
    content = b"a,b\n" + b"1,2\n" * SAMPLED_ROWS + endless.ljust(4000, b"0")
    with small_pieces(100):
        assert arrive(path, content, [2000]) is not None
        assert arrive(path, content, [2000, 4000]) is None


SPELLINGS = st.one_of(
    st.floats(-1e299, 1e299).map(repr),
    st.integers(-(2**63), 2**64 - 1).map(str),
    st.from_regex(r"-?(0|[1-9][0-9]{0,24})\.[0-9]{1,30}([eE][-+]?[0-9]{1,2})?", fullmatch=True),
)


@given(st.lists(st.lists(SPELLINGS, min_size=2, max_size=2), min_size=1, max_size=5))
def test_bare_numbers_are_rounded_as_python_rounds_them(rows):
    pytest.importorskip("simdjson")
    parsed = NumberParser(2).parse("".join(",".join(row) + "\n" for row in rows).encode())
    np.testing.assert_array_equal(parsed, [list(map(float, row)) for row in rows])


@pytest.mark.parametrize(
    "lines",
    [
        "1\n2,3,4\n",
        "1,2,1e300,3,4\n",
        "1\n1e300\n",
        "1,2,1e300,3\n\n",
        "[1,2]\n",
        "1,\r2\n",
        "1,\n",
    ],
)
def test_rows_that_only_add_up_to_the_width_are_declined(lines):
    assert NumberParser(2).parse(lines.encode()) is None
