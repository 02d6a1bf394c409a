import datetime as dt
import io
import random
import zipfile

import pytest
import xlsxwriter
from xlsxwriter.utility import xl_rowcol_to_cell

from fitline.tables.excel import extents
from tests.tables.samples import column, contents, from_file, listed, refusal, workbook


def sheet(*cells, **options):
    return from_file(workbook({"Data": [["x"], *([cell] for cell in cells)]}), **options)


def with_stray(row, position):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["x", "y"])
        page.write_row(1, 0, [1, 2])
        page.write(row, position, "checked")
        page.write_blank(2**20 - 1, 2**14 - 2, None, book.add_format({"bold": True}))
    return out.getvalue()


def test_a_stray_cell_is_harmless_or_refused():
    assert contents(from_file(with_stray(5000, 30))) == {"x": [1], "y": [2]}
    error = refusal(from_file, with_stray(2**20 - 1, 2**14 - 1))
    assert (error.status, error.code) == (413, "stray_cell")
    assert "row 1,048,576 and column XFD" in error.detail


@pytest.mark.parametrize("scanned", [40, 97, 1000, 2**20])
@pytest.mark.parametrize("seed", range(4))
def test_the_scan_finds_the_filled_cells_wherever_its_blocks_end(monkeypatch, scanned, seed):
    monkeypatch.setattr(extents, "_SCANNED_BYTES", scanned)
    forms = ['<c r="{}" s="1"/>', '<c r="{}"><v>1</v></c>', '<c r="{}"><f/><v>2</v><x/></c>']
    draw, xml, filled = random.Random(seed), "", []
    for row in sorted(draw.sample(range(1, 10**6), 30)):
        xml += f'<row r="{row}">'
        for position in sorted(draw.sample(range(1, 2**14), draw.randrange(4))):
            form = draw.choice(forms)
            xml += form.format(xl_rowcol_to_cell(row - 1, position - 1))
            filled += [(row, position)] * (form != forms[0])
        xml += "</row>" + f'<row r="{row + 1}"/>' * draw.randrange(2)
    found = extents._xlsx_extent(io.BytesIO(f"<sheetData>{xml}</sheetData>".encode()))
    rows, positions = zip(*filled, strict=True)
    assert (found.height, found.width, found.filled) == (max(rows), max(positions), len(filled))


def test_numbers_keep_their_digits_beside_text():
    numbers = [0.1234567890123456, -1e-12, 1e300, 1e15, 123456789012.3456]
    assert listed(column(sheet(*numbers, "NA"))) == [*numbers, None]
    assert '"12kg" at row 1500 (cell A1502' in refusal(column, sheet(*[1] * 1500, "12kg")).detail


def test_text_that_looks_like_a_number_is_typed_as_in_a_csv_file():
    assert listed(column(sheet("1.234", 1.234, "2.000,5"))) == [1234, 1.234, 2000.5]
    assert listed(column(sheet("1.234", 1.234, decimal=","))) == [1234, 1.234]
    codes = ["007", "1E5", "1.10", "9007199254740993", "a"]
    assert listed(column(sheet(*codes), kind="text")) == codes


def test_an_error_that_the_library_does_not_know_is_named():
    out = io.BytesIO()
    content = io.BytesIO(workbook({"Data": [["x"], [77]]}))
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"><v>77<", b' t="e"><v>#ERROR!<'))
    assert '"#ERROR!"' in refusal(from_file, out.getvalue()).detail


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    path = tmp_path / "upload"
    with xlsxwriter.Workbook(path) as book:
        hidden, shown = book.add_worksheet("Old"), book.add_worksheet("New")
        hidden.write_column(0, 0, ["x", 1])
        shown.write_column(0, 0, ["x", 2])
        shown.activate()
        hidden.hide()
    assert contents(from_file(path)) == {"x": [2]}
    assert contents(from_file(path, sheet="Old")) == {"x": [1]}


@pytest.mark.parametrize("is_1904", [False, True])
def test_times_and_durations_are_days(is_1904):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"date_1904": is_1904}) as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["time", "span", "day"])
        for at, (value, shown) in enumerate([(0.25, "h:mm"), (1.5, "[h]:mm")]):
            page.write(1, at, value, book.add_format({"num_format": shown}))
        page.write(1, 2, dt.date(1970, 1, 3), book.add_format({"num_format": "d mmm yy"}))
    assert contents(from_file(out.getvalue())) == {"time": [0.25], "span": [1.5], "day": [2]}


def test_text_comes_whole_whether_the_sheet_is_read_once_or_twice():
    texts = [
        'say "hi"',
        "back\\slash\\n",
        "a\nb\tc",
        "it's",
        "e\u0301\u200b!",
        "x')'",
        "long " * 500 + ".",
    ]
    assert listed(column(sheet(*texts))) == texts
    assert listed(column(sheet(*texts, "007", True))) == [*texts, "007", "true"]


def test_dates_count_from_1970_to_the_millisecond():
    moments = [
        dt.datetime(1900, 2, 28),
        dt.datetime(1900, 3, 1),
        dt.datetime(2025, 3, 14, 9, 30, 1),
    ]
    days = [(moment - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1) for moment in moments]
    assert listed(column(sheet(*moments))) == days
    assert listed(column(sheet(*moments, "NA"))) == [*days, None]
