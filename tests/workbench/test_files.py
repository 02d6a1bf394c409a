"""From a file as people save it to a model, with each error beside its cause."""

import io

import polars as pl
import pytest

from tests.support.workbench import (
    as_csv,
    expect,
    option,
    predicted,
    press,
    problem_beside,
    shown_model,
    start_fit,
    sticks_out,
    straight,
    upload,
)

ROWS = straight()


def column_row(page, name):
    return page.locator("#columns tr", has=page.get_by_role("checkbox", name=name))


def fitted(page, http):
    return http.get(f"/models/{shown_model(page)}").json()


def test_a_workbook_is_read_and_a_wrong_sheet_is_shown_beside_its_option(bench):
    book = io.BytesIO()
    pl.DataFrame(ROWS).write_excel(book, worksheet="Sales", position="A3")
    upload(bench, book.getvalue(), "book.xlsx")
    expect(bench.locator("#file-name")).to_contain_text("60 rows, 3 columns")
    expect(column_row(bench, "x")).to_contain_text("0 to 30")
    expect(column_row(bench, "g")).to_contain_text("3 levels: a, b, c")
    option(bench, "sheet").fill("Costs")
    option(bench, "sheet").press("Enter")
    expect(problem_beside(bench, "sheet")).to_contain_text('"Sales"')
    expect(bench.locator("#columns")).to_be_hidden()
    assert not sticks_out(bench)


def test_one_click_leads_from_too_many_gaps_to_a_model(bench, http):
    gappy = ROWS | {"z": [None if at % 2 else at % 7 for at in range(60)]}
    start_fit(bench, as_csv(gappy))
    expect(column_row(bench, "z").locator(".figure")).to_have_text("30")
    press(problem_beside(bench, "missing"), "Fill the gaps")
    assert fitted(bench, http)["n_obs"] == 60
    expect(bench.get_by_role("alert")).to_have_count(0)


def test_an_ambiguous_decimal_mark_is_settled_by_a_click(bench):
    upload(bench, b"x;y\n1,250;1\n2,500;2\n3,125;4\n")
    press(problem_beside(bench, "decimal"), "1,5 is one and a half")
    expect(column_row(bench, "x")).to_contain_text("1.25 to 3.125")


def test_a_file_with_no_header_gets_names(bench):
    upload(bench, as_csv(ROWS).partition(b"\n")[2])
    press(problem_beside(bench, "column_names"), "Number the columns")
    expect(column_row(bench, "column2")).to_contain_text("3 levels")


def test_a_code_for_a_gap_and_a_stray_word_each_take_a_click(bench, http):
    coded = [-999 if at < 3 else x for at, x in enumerate(ROWS["x"])]
    start_fit(bench, as_csv(ROWS | {"x": coded, "z": [*range(59), "soon"]}))
    expect(column_row(bench, "z")).to_contain_text('"soon"')
    press(bench, "Leave that column out")
    press(problem_beside(bench, "na_values"), "It marks a gap")
    model = fitted(bench, http)
    assert (model["features"], model["n_obs"]) == (["x", "g"], 57)


def test_ticks_and_categories_reach_the_fit(bench, http):
    upload(bench, as_csv(ROWS | {"code": [1, 2, 3, 4] * 15}))
    press(bench, "Fit")
    expect(bench.get_by_role("alert")).to_have_text("Choose the column to predict.")
    bench.get_by_label("Read code as").select_option("category")
    expect(column_row(bench, "code")).to_contain_text("4 levels")
    bench.get_by_role("checkbox", name="g", exact=True).uncheck()
    bench.locator("#target").select_option("y")
    press(bench, "Fit")
    terms = [row["term"] for row in fitted(bench, http)["coefficients"]]
    assert terms == ["Intercept", "x", "code[2]", "code[3]", "code[4]"]


def test_errors_in_a_formula_and_in_a_typed_row_are_beside_their_fields(bench):
    start_fit(bench, as_csv(ROWS), formula="y ~ x + h")
    expect(problem_beside(bench, "formula")).to_contain_text('"h"')
    option(bench, "formula").fill("y ~ x + g")
    press(bench, "Fit")
    x = bench.locator("#row-fields").get_by_label("x")
    x.fill("ten")
    press(bench, "Predict this row")
    expect(x).to_have_attribute("aria-invalid", "true")
    expect(bench.locator("#row-fields [role=alert]")).to_contain_text('"ten"')
    x.fill("10")
    assert predicted(bench) == pytest.approx(23, abs=0.02)

    upload(bench, b"id;x;g\n007;1,5;b\n008;2;new\n", "new.csv", "#new-file")
    with bench.expect_download() as download:
        press(problem_beside(bench, "unseen", "#row-form"), "Leave those rows empty")
    assert download.value.suggested_filename == "new-predictions.csv"
    header, first, second = download.value.path().read_text("utf-8-sig").splitlines()
    assert (header, second) == ("id;x;g;prediction;lower;upper", "008;2;new;;;")
    *kept, value, low, high = first.replace(",", ".").split(";")
    assert kept == ["007", "1.5", "b"]
    assert float(low) < float(value) == pytest.approx(11, abs=0.02)
    assert float(value) < float(high)
    expect(bench.locator("#prediction .note")).to_contain_text("row 1")
