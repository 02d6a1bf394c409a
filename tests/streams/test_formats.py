"""One large file is read in pieces, and gives what it would give whole."""

import gzip
import io

import polars as pl
import pytest

from fitline.contract.options import ReadOptions
from fitline.streams.csv_files import open_csv
from fitline.streams.files import find_in_folder
from fitline.streams.parquet import open_parquet
from fitline.tables.csv import cutting
from tests.streams.helpers import assert_same_model, in_memory, refusal, sales, streamed

ROWS = sales(900).select("region", "x", "y")
LINES = [f"{region},{x:.5f},{y:.5f}" for region, x, y in ROWS.iter_rows()]


def text(lines=LINES, above="region,x,y\n", below="\n"):
    return above + "\n".join(lines) + below


def every(step, change):
    return [change(line) if at % step == 0 else line for at, line in enumerate(LINES, 1)]


FILES = {
    "line breaks in quotes": text(
        [
            f'"a\n1,2,3\n""{line}'.replace("t,", 't",', 1)
            .replace("h,", 'h",', 1)
            .replace("s,", 's",', 1)
            for line in LINES
        ]
    ),
    "stray quotes": text(every(7, lambda line: f'5" {line}')),
    "empty rows": text(every(2, lambda line: f",,\n\n{line}"), below="\n,,\n\n"),
    "a title and a note": text(above="Sales\n\nregion,x,y\n", below="\n\nSource: synthetic\n"),
    "semicolons and decimal commas": text().replace(",", ";").replace(".", ","),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "no last line break": text(below=""),
    "a separator after every row": text().replace("\n", ",\n"),
    "row names": text([f'"{at}",{line}' for at, line in enumerate(LINES, 1)]),
    "spaces": text().replace(",", " "),
}
ACCENTED = text(above="région,x,y\n").replace("alps", "Zürich")
CONTENTS = {name: content.encode() for name, content in FILES.items()} | {
    encoding: ACCENTED.encode(encoding) for encoding in ("utf_8_sig", "cp1252", "utf_16")
}
CONTENTS["gzip"] = gzip.compress(CONTENTS["line breaks in quotes"])


@pytest.fixture(autouse=True)
def small_chunks(small_batches, monkeypatch):
    monkeypatch.setattr(cutting, "CHUNK_BYTES", 1500)


@pytest.mark.parametrize("name", CONTENTS)
def test_a_csv_file_in_chunks_reads_as_it_does_whole(tmp_path, name):
    (tmp_path / "rows").write_bytes(CONTENTS[name])
    options = {"target": "y", "encoding": name if name == "cp1252" else None}
    assert_same_model(streamed(tmp_path, **options), in_memory(CONTENTS[name], **options))
    opened = open_csv(find_in_folder(["rows"], tmp_path)[0], ReadOptions())
    assert max(batch.n_rows for p in opened.partitions for batch in p.batches(["y"])) < 200


def test_one_row_group_is_read_in_batches_of_the_needed_columns(tmp_path):
    ROWS.with_columns(nested=pl.concat_list("x")).write_parquet(tmp_path / "one.parquet")
    (partition,) = open_parquet(find_in_folder(["*"], tmp_path)[0], sampled=True).partitions
    assert [batch.n_rows for batch in partition.batches(["x", "y"])] == [450, 450]
    assert_same_model(streamed(tmp_path, formula="y ~ x"), in_memory(ROWS, formula="y ~ x"))
    assert refusal(streamed, tmp_path, target="y").code == "nested_cell"


def parquet_bytes():
    ROWS.write_parquet(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (text([*LINES[:700], "east,1", *LINES[700:]]), "ragged_row", "Line 702 has 2 cells"),
        (text([*LINES[:700], '"east,1,2', *LINES[700:]]), "unreadable_file", "line 702"),
        (text([*LINES, "Total,5,900"]), "total_row", "line 902"),
        (text(["a,1,2", "b,2,3", "c,4,1", "Total,7,6"]), "total_row", "line 5"),
        (text(["é,1,2"] * 900).encode() + b"\xe9,1,2\n", "mixed_encoding", "line 902"),
        (CONTENTS["gzip"][:-300], "unreadable_file", "gzip"),
        (parquet_bytes()[:-300], "unreadable_file", "Parquet"),
        (parquet_bytes()[:4] + bytes(900) + parquet_bytes()[904:], "unreadable_file", "Parquet"),
        (b"PK\x03\x04", "unsupported_file", "Only Parquet and CSV"),
        (b"", "empty_table", "no table"),
    ],
    ids=range(10),
)
def test_a_faulty_file_is_named(tmp_path, content, code, words):
    (tmp_path / "a.csv").write_text(text())
    (tmp_path / "b").write_bytes(content if isinstance(content, bytes) else content.encode())
    error = refusal(streamed, tmp_path, formula="y ~ x")
    assert error.code == code
    assert error.detail.startswith('In "b": ')
    assert words in error.detail


def test_lines_are_counted_through_quoted_line_breaks(tmp_path):
    (tmp_path / "a.csv").write_text(FILES["line breaks in quotes"] + "east,oops,1\n")
    assert f'line {2 + 3 * len(LINES)} of "a.csv"' in refusal(streamed, tmp_path, target="y").detail


def test_a_quote_that_never_closes_does_not_load_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "_LONGEST_UNCUT", 5000)
    (tmp_path / "a.csv").write_text(text([*LINES[:400], '"east,1,2', *LINES[400:]]))
    assert "a quote that never closes" in refusal(streamed, tmp_path, target="y").detail


@pytest.mark.parametrize("content", ["x,y\n", "x,y\n\n\n"])
def test_files_without_rows(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert refusal(streamed, tmp_path, target="y").code == "no_rows"
