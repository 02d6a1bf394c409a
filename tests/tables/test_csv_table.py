import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError
from tests.tables.samples import (
    column,
    contents,
    from_file,
    from_json,
    listed,
    raw_cells,
    refusal,
    to_csv,
)

CLEAN = "town,x,y\nZürich,1.5,1200\nOslo,2.25,30\nSão Paulo,3.125,4\n"
TABLE = {"town": ["Zürich", "Oslo", "São Paulo"], "x": [1.5, 2.25, 3.125], "y": [1200, 30, 4]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200")
AS_SAVED = {
    "semicolons": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("São Paulo", '"São Paulo"').replace(",", "  "),
    "hint": "sep=;\n" + EUROPEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows around": ",,\n" + CLEAN + ",,\n,,\n",
    "title": "Sales, 2025\n" + CLEAN,
    "padded title": "Sales,,\nExported,2025-03-04,\n,,\n" + CLEAN,
    "wide title": "Sales, by town, last year\n\n" + CLEAN,
    "comment": "# by town, size, count\n" + CLEAN,
    "notes": CLEAN + ",,\nSource: synthetic,,\n",
    "padding": CLEAN.replace(",", " , ").replace("Oslo", ' "Oslo"'),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends each row": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_files_as_people_save_them(name, tmp_path):
    content = AS_SAVED[name]
    path = tmp_path / "upload[1]"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert contents(from_file(content)) == contents(from_file(path)) == TABLE


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ('"x","y"\n"1",5,6\n"2",7,8\n', {"unnamed_1": [1, 2], "x": [5, 7], "y": [6, 8]}),
        ('"x" "y"\n"a" 5 6\n"b" 7 8\n', {"unnamed_1": ["a", "b"], "x": [5, 7], "y": [6, 8]}),
        ('"x"\n"a",5\n"b",7\n', {"unnamed_1": ["a", "b"], "x": [5, 7]}),
        (",x\n0,5\n1,7\n", {"unnamed_1": [0, 1], "x": [5, 7]}),
        ("x\n1,5\n7,25\n", {"x": [1.5, 7.25]}),
        ("x\n1\n\n3\n\n", {"x": [1, None, 3]}),
        ("home town\nNew York\nLe Havre\n", {"home town": ["New York", "Le Havre"]}),
        ("x^2,^a$\n1,2\n", {"x^2": [1], "^a$": [2]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
        ("a, kg;b, m\n1,5;2,5\n", {"a, kg": [1.5], "b, m": [2.5]}),
        ("town,2024,2025\nOslo,1,2\n", {"town": ["Oslo"], "2024": [1], "2025": [2]}),
        ('x,y\n1,5" pipe\n2,a\n3,6" pipe\n', {"x": [1, 2, 3], "y": ['5" pipe', "a", '6" pipe']}),
        ('x,y\n1,"a\nb"\n2,"c,""d"""\n3,\n', {"x": [1, 2, 3], "y": ["a\nb", 'c,"d"', None]}),
        ("Sales\nx,y\n1,2\n", {"x": [1], "y": [2]}),
        ("Site,7\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("x,y\n", {"x": [], "y": []}),
    ],
)
def test_layouts(text, table):
    assert contents(from_file(text)) == table


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("x,y\n1,2\n3\n5,6\n", "ragged_row", "Line 3 has 1 cell"),
        ("x,y\n1,2\n3,4,5\n5,6\n", "ragged_row", "Line 3 has 3 cells"),
        ("x,y\n7,2,5\n3,4,5\n", "ragged_row", "Line 2 has 3 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "unreadable_file", "line 3"),
        ("x,y,x\n1,2,3\n", "ambiguous_column", "Columns 1 and 3"),
        ("x;y\n1.234;5\n", "ambiguous_number", "`decimal`"),
        ("x\n1,5\n2,7\n3,1\n", "ambiguous_separator", "`separator`"),
        ("g,x\na,1\nb,2\nTotal,3\n", "total_row", "row 2"),
        ('Title\nx,y\n1,"a\nb"\n2,c\n12kg,d\n', "not_a_number", "row 2 (line 6)"),
        ("x,y\n1,a\n\n2,c\n12kg,d\n", "not_a_number", "row 2 (line 5)"),
        (" \n\n", "empty_table", "no table"),
    ],
)
def test_refusals(text, code, words):
    error = refusal(lambda: contents(from_file(text)))
    assert error.code == code
    assert words in error.detail


@given(
    st.lists(st.sampled_from(["é", "São", "°C", "€a", "m²", "“q”", "µg", "a"]), min_size=1),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_short_files_full_of_symbols_are_decoded_right(cells, encoding):
    table = from_file("\n".join(["x", *cells]).encode(encoding), header_row=1)
    assert raw_cells(table, "x") == cells


def test_options_override_the_layout():
    assert contents(from_file("a,b\nx,y\nc,d\n", header_row=2)) == {"x": ["c"], "y": ["d"]}
    assert contents(from_file("x\n1,5\n2,7\n3,1\n", separator=";")) == {"x": [1.5, 2.7, 3.1]}
    assert refusal(from_file, "x\n1\n", header_row=9).code == "no_header"


def test_an_empty_row_inside_the_table_keeps_its_place():
    table = from_file("x,y\n1,2\n,\n3,4\n")
    assert (listed(column(table)), list(table.empty_rows)) == ([1, None, 3], [1])


def test_late_rows_count_as_much_as_early_ones():
    start = "x,y\n" + "1.5,a\n" * 20_000
    assert "row 20000 (line 20002)" in refusal(column, from_file(start + "12kg,a\n")).detail
    assert column(from_file(start + "NA,a\n")).markers == {"NA": 1}
    assert listed(column(from_file((start + "1,é\n").encode("cp1252")), "y"))[-1] == "é"
    assert listed(column(from_file((start + "1\xa0200,a\n").encode("cp1252"))))[-1] == 1200
    assert refusal(from_file, start + "1.5").code == "ragged_row"


SPELLINGS = st.one_of(
    st.floats().map(repr),
    st.integers(-(2**70), 2**70).map(str),
    st.text("0123456789.,-e ", max_size=6),
    st.sampled_from(["", "NA", "nan", "1.234", "1,234", "0,5", "-999", " 1", "a", 'q"\nr', "5%"]),
)
REQUESTS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from([None, "number", "text", "boolean", "date"]),
        "na_values": st.sampled_from([None, [], ["-999", "1.234"]]),
        "is_category": st.booleans(),
        "reading": st.sampled_from([None, "grouped"]),
    }
)


def outcome(table, request):
    try:
        found = column(table, **request)
    except FitlineError as error:
        return error.code
    return getattr(found, "kind", "text"), listed(found), dict(found.markers)


@settings(max_examples=400)
@given(
    cells=st.lists(SPELLINGS, min_size=1, max_size=4),
    lead=st.sampled_from([0, 300]),
    other=st.sampled_from(["7", "0.5", "0,5"]),
    decimal=st.sampled_from([None, ".", ","]),
    asked=REQUESTS,
)
def test_the_typed_read_and_its_short_cuts_agree_with_the_careful_path(
    cells, lead, other, decimal, asked
):
    cells = ["1"] * lead + cells
    columns = {"x": cells, "y": [other] * len(cells)}
    expected = outcome(from_json(columns, decimal=decimal), asked)  # Text in JSON has no short cut.
    for ending in ("\r\n", "\r"):  # The second is rewritten before polars sees it.
        content = to_csv(columns).replace(b"\r\n", ending.encode())
        assert outcome(from_file(content, decimal=decimal), asked) == expected


@given(st.lists(st.from_regex(r"-?[0-9]{1,25}\.[0-9]{4,25}(e-?[0-9]{1,2})?", fullmatch=True)))
def test_numbers_are_correctly_rounded(texts):
    texts = [*texts, "2.2250738585072011e-308", "9007199254740993.0000000001"]
    content = to_csv({"x": texts, "y": texts}, delimiter=";")
    for saved in (content, content.replace(b".", b","), content.replace(b";", b" ;")):
        assert listed(column(from_file(saved))) == [float(text) for text in texts]


@settings(max_examples=300)
@given(st.text('ab1,;\t" \r\n#é', max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        table = from_file(text)
        columns = contents(table)
    except FitlineError:
        return
    assert all(len(cells) == table.n_rows for cells in columns.values())


def test_csv_spectrum(shared_data):
    paths = sorted((shared_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert paths
    for path in paths:
        table = from_file(path)
        rows = zip(*(raw_cells(table, name) for name in table.names), strict=True)
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert [dict(zip(table.names, row, strict=True)) for row in rows] == expected, path.name
