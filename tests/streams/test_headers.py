"""Finding the table in a file: names, comments, units and further tables. Rows are synthetic."""

import csv

import pytest

from tests.streams.helpers import estimates, refusal, sales, warning
from tests.tables.samples import contents, from_file, workbook

YEARS = (
    "country,2018,2019,2020\nA,683,690,700\nB,..,..,..\nC,900,930,955\nD,4000,4100,4300\n"
    "E,300,320,310\nF,500,510,540\n"
)
LEVELS = "2001  3.1\n2002  3.4\n2003  3.5\n2004  4.0\n"
HEADERLESS = "18.0 8 3504\n15.0 8 3693\n24.0 4 2372\n27.0 4 2130\n21.0 6 2587\n"
FACTORS = (
    "Monthly factors\n\n,mkt,smb\n202001,1.5,0.2\n202002,-2.0,-0.6\n202003,0.7,0.4\n"
    "202004,3.1,0.9\n\n Annual factors\n,mkt,smb\n2020,3.3,0.9\n\nCopyright line\n"
)
ROWS = "1,1.2\n2,1.5\n3,1.6\n4,2.1\n"
TABLE = {"age": [1, 2, 3, 4], "ratio": [1.2, 1.5, 1.6, 2.1]}


def line(model):
    return pytest.approx(list(estimates(model).values()), rel=1e-6)


def as_sheet(text):
    return workbook({"Data": csv.reader(text.splitlines())}, strings_to_numbers=True)


@pytest.fixture(params=[str, as_sheet], ids=["csv", "sheet"])
def read(request):
    return lambda text, **options: from_file(request.param(text), **options)


def test_years_are_names_above_a_row_of_gaps(fit_file):
    model = fit_file(YEARS, target="2020", features=["2019"], missing="drop")
    assert list(estimates(model).values())[1] == pytest.approx(1.053176)


def test_an_abbreviated_number_is_the_cell_that_is_quoted(fit_file):
    content = "country,x,y\nA,1,1970\nB,2,10.2k\nC,3,12k\nD,4,15.5k\n"
    assert '"10.2k" at' in refusal(fit_file, content, target="y").detail


@pytest.mark.parametrize("years", ["1970,1971,1972", "1972,1971,1970"])
@pytest.mark.parametrize("row", ["B,10.2k,11k,12k", "B,..,..,..", "B,none,few,some"])
def test_a_row_without_numbers_does_not_unseat_the_header(read, years, row):
    table = read(f"country,{years}\nA,1,2,3\n{row}\nC,4,5,6\nD,7,8,9\n")
    assert (list(table.names), table.n_rows) == (["country", *years.split(",")], 4)


@pytest.mark.parametrize(
    "comments",
    [
        "# Station log\n# ---------\n# year  level\n",
        "# year level\n# (a) (m)\n# ---- -----\n\n",
        "# Made in 2005, by hand, at sea\n" * 300 + "# year level\n",
    ],
    ids=["last", "above units and a rule", "long"],
)
@pytest.mark.parametrize("separator", ["  ", "\t", ","])
def test_names_in_a_comment(fit_file, comments, separator):
    model = fit_file(comments + LEVELS.replace("  ", separator), formula="level ~ year")
    assert line(model) == [-557.2, 0.28]


@pytest.mark.parametrize("separator", [",", " "])
def test_comments_among_the_rows_are_skipped(fit_file, separator):
    rows = ROWS.replace("3,", "# moved, by car, north\n3,") + "#\n#-----\n"
    content = f"age,ratio\n{rows}".replace(",", separator)
    assert line(fit_file(content, target="ratio")) == [0.9, 0.28]


def test_a_name_is_found_behind_the_comment_sign(fit_file):
    assert line(fit_file("# age,ratio\n" + ROWS, formula="ratio ~ age")) == [0.9, 0.28]


@pytest.mark.parametrize("header", ["#,ratio", "# of rooms,ratio"])
def test_a_name_may_start_with_the_sign(read, header):
    assert list(read(f"{header}\n{ROWS}").names) == header.split(",")


def test_a_file_without_names_needs_column_names(fit_file):
    assert "`column_names`" in refusal(fit_file, HEADERLESS, target="mpg").detail
    model = fit_file(HEADERLESS, column_names=["mpg", "cylinders", "weight"], formula="mpg ~ 1")
    assert line(model) == [21]


@pytest.mark.parametrize("above", ["", "\ufeff", "# a, b\n", "Ratios\n\n", "\n"])
@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_column_names_lose_no_row(fit_file, above, separator):
    content = above + ROWS.replace(",", separator)
    assert line(fit_file(content, column_names=list(TABLE), target="ratio")) == [0.9, 0.28]


def test_column_names_keep_a_first_row_with_gaps(read):
    table = read("Oslo,,\nRome,1,2\n", column_names=["g", "x", "y"])
    assert contents(table) == {"g": ["Oslo", "Rome"], "x": [None, 1], "y": [None, 2]}


def test_spaces_and_a_tab_may_both_separate():
    table = from_file('18.0   8\t"big car"\n15.0   4\t"van"\n', column_names=["a", "b", "c"])
    assert contents(table) == {"a": [18, 15], "b": [8, 4], "c": ["big car", "van"]}


@pytest.mark.parametrize("names", [["a", "b", "c"], ["a", "b", "c", "d", "e"]])
def test_column_names_must_fit(read, names):
    error = refusal(read, "1,2,3,4\n5,6,7,8\n", column_names=names)
    assert f"{len(names)} names, but the table has 4 columns" in error.detail


def test_column_names_replace_a_header_only_on_request(read):
    error = refusal(read, "a,b\n" + ROWS, column_names=list(TABLE))
    assert (error.code, "`header_row`" in error.detail) == ("unexpected_header", True)
    assert contents(read("a,b\n" + ROWS, column_names=list(TABLE), header_row=1)) == TABLE


def test_the_first_of_two_tables_is_read(fit_file):
    model = fit_file(FACTORS, target="mkt")
    assert line(model) == [0.08736617, 3.278373]
    assert "line 10" in warning(model, "several_tables")


@pytest.mark.parametrize(
    "below", ["\nage,ratio\n9,9\n", ",\nTotals\nn,mean\n9,9\n", "\n\nlow,high\n" + "7,7\n" * 30]
)
def test_another_table_ends_the_first(read, below):
    table = read("age,ratio\n" + ROWS + below)
    assert contents(table) == TABLE
    assert [kind for kind, _ in table.warnings] == ["several_tables/below"]


def test_header_row_picks_a_later_table(read):
    assert contents(read("x,y\n5,6\n7,8\n\nage,ratio\n" + ROWS, header_row=5)) == TABLE


@pytest.mark.parametrize("above", ["lat,lon,height\n59.9,10.7,23\n\n", "x,y\n5,6\n\n"])
def test_one_row_that_describes_the_table_is_skipped(read, above):
    table = read(above + "age,ratio\n" + ROWS)
    assert contents(table) == TABLE
    assert [kind for kind, _ in table.warnings] == ["several_tables/above"]


@pytest.mark.parametrize("row", ["Rome,closed,closed", "Rome,n/a,-", "Rome,5,shut"])
def test_an_odd_row_after_a_gap_is_no_new_table(read, row):
    table = read(f"g,x,y\nOslo,1,2\nBern,3,4\n,,\n{row}\nRiga,5,6\n")
    assert (table.n_rows, list(table.warnings)) == (5, [])


def test_a_second_table_may_start_in_any_chunk(fit_file):
    rows = sales(900).select("x", "y")
    content = rows.write_csv() + "\nOthers\n" + (rows * 9).write_csv()
    model = fit_file(content, formula="y ~ 1")
    assert line(model) == [rows["y"].mean()]
    assert "line 904" in warning(model, "several_tables")


@pytest.mark.parametrize("units", ["(Ma),(mmol/mol)", "[yr],[-]", "years,%", "s,m/s", ",°C"])
def test_a_row_of_units_is_skipped(fit_file, units):
    model = fit_file(f"age,ratio\n{units}\n{ROWS}", target="ratio")
    assert line(model) == [0.9, 0.28]
    assert "line 2" in warning(model, "units_row")


def test_units_in_a_sheet():
    assert contents(from_file(as_sheet("age,ratio\n(Ma),(g/l)\n" + ROWS))) == TABLE


@pytest.mark.parametrize("row", ["n/a,n/a", "unknown,unknown", "(1),(2)", "(D),[x]"])
def test_a_first_row_of_gaps_or_words_is_not_units(read, row):
    assert read(f"age,ratio\n{row}\n{ROWS}").n_rows == 5
