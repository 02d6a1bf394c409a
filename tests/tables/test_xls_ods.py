"""xls and ods workbooks read as xlsx does, within the same limits. Rows are synthetic."""

import datetime as dt
import io
import struct
import zipfile
from xml.sax.saxutils import escape

import pytest
import xlwt

from tests.tables.samples import column, contents, from_file, refusal, refused_with_a_bit_flipped

ODS = "application/vnd.oasis.opendocument.spreadsheet"


def xls(sheets):
    book = xlwt.Workbook()
    formats = {dt.date: "DD/MM/YYYY", dt.datetime: "DD/MM/YYYY h:mm", dt.timedelta: "[h]:mm"}
    styles = {kind: xlwt.easyxf(num_format_str=shown) for kind, shown in formats.items()}
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for number, row in enumerate(rows):
            for at, cell in enumerate(row):
                style = styles.get(type(cell), xlwt.Style.default_style)
                value = cell / dt.timedelta(days=1) if isinstance(cell, dt.timedelta) else cell
                if cell is not None:
                    sheet.write(number, at, value, style)
    book.save(out := io.BytesIO())
    return out.getvalue()


def ods_cell(cell, repeats=1):
    start = f'<table:table-cell table:number-columns-repeated="{repeats}"'
    if cell is None:
        return start + "/>"
    if isinstance(cell, str):
        text = f"<text:p>{escape(cell)}</text:p>"
        return f'{start} office:value-type="string">{text}</table:table-cell>'
    if isinstance(cell, dt.timedelta):
        kind, value = "time", f'time-value="PT{cell // dt.timedelta(hours=1)}H00M00S"'
    elif isinstance(cell, dt.date):
        kind, value = "date", f'date-value="{cell.isoformat()}"'
    elif isinstance(cell, bool):
        kind, value = "boolean", f'boolean-value="{str(cell).lower()}"'
    else:
        kind, value = "float", f'value="{cell!r}"'
    return f'{start} office:value-type="{kind}" office:{value}/>'


def ods_row(cells, repeats=1):
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cells}</table:table-row>'


def ods(sheets):
    # LibreOffice pads each row, and each sheet, to its full size.
    pad = ods_cell(None, 1000)
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(r if type(r) is str else ods_row("".join(map(ods_cell, r)) + pad) for r in rows)
        + f"{ods_row(pad, 900_000)}</table:table>"
        for name, rows in sheets.items()
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", ODS, zipfile.ZIP_STORED)
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        content = f"<office:document-content {spaces}>{body}</office:document-content>"
        archive.writestr("content.xml", content)
    return out.getvalue()


ROWS = [
    ["x", "g", "flag", "day", "time", "span"],
    [0.1234567890123456, "é", True, dt.date(1970, 1, 2), dt.datetime(1970, 1, 3, 6), None],
    [None, "007", False, None, dt.datetime(1970, 1, 1), dt.timedelta(hours=36)],
    [-1e-30, "b", None, dt.date(1969, 12, 31), None, dt.timedelta(hours=6)],
]
both = pytest.mark.parametrize("write", [xls, ods])


@both
def test_cells_keep_their_types(write):
    table = from_file(write({"Cover": [["Read me"]], "Data": [["Prices"], [], *ROWS]}))
    assert contents(table) == {
        "x": [0.1234567890123456, None, -1e-30],
        "g": ["é", "007", "b"],
        "flag": [1, 0, None],
        "day": [1, None, -1],
        "time": [2.25, 0, None],
        "span": [None, 1.5, 0.25],
    }
    assert [column(table, name).kind for name in ("flag", "day")] == ["boolean", "date"]


@both
def test_a_sheet_is_chosen_and_a_cell_is_placed(write):
    content = write({"A": [["z"], [1]], "B": [[], [None, "x"], *[[None, 1]] * 3, [None, "oops"]]})
    assert 'cell B6 of sheet "B"' in refusal(column, from_file(content, sheet="B")).detail


@both
def test_a_fit_over_http(write, http):
    content = write({"Data": [["x", "y"], *([x, 2 * x] for x in range(5))]})
    answer = http.post("/fit", files={"file": content}, data={"target": "y"}).json()
    assert answer["coefficients"][1]["estimate"] == pytest.approx(2)


@both
def test_limits(write):
    stray = write({"Data": [["x"], [1], *[[]] * 20_000, [*[None] * 255, 1]]})
    assert refusal(from_file, stray).code == "stray_cell"
    sparse = write({name: [["x"], [1], *[[]] * 200, [*[None] * 200, 1]] for name in "abcd"})
    assert refusal(from_file, sparse, max_bytes=200_000).code == "file_too_large"
    assert from_file(sparse).names


@pytest.mark.parametrize(
    "row",
    [
        ods_row(ods_cell(1, 16_000), 6000),
        ods_row(ods_cell("a" * 100_000), 100_000),
        ods_row(ods_cell("a").replace("a</text:p>", '<text:s text:c="2000000000"/></text:p>')),
    ],
    ids=["cells", "text", "spaces"],
)
def test_what_ods_repeats_counts_in_full(row):
    assert refusal(from_file, ods({"Data": [["x"], row]})).code == "file_too_large"


def test_an_xls_workbook_with_a_password_is_named():
    code_page, password = struct.pack("<HH", 0x42, 2), struct.pack("<HH", 0x2F, 2)
    content = xls({"Data": ROWS}).replace(code_page, password, 1)
    assert "password" in refusal(from_file, content).detail


@both
def test_a_damaged_workbook_raises_only_our_errors(write):
    content = write({"Data": ROWS})
    assert refusal(from_file, content[: len(content) // 2]).status == 400
    assert refused_with_a_bit_flipped(content, tries=150)
