"""Remedies, `auto` and the solvers, and what they leave in the store."""

import pytest

from tests.support.server import wait_until
from tests.support.workbench import (
    as_csv,
    curved,
    expect,
    predicted,
    press,
    shown_model,
    start_fit,
    sticks_out,
    straight,
)


def n_models(http):
    return http.get("/models").json()["total"]


def cells(within, title):
    row = within.locator("tr", has=within.page.get_by_role("rowheader", name=title, exact=True))
    return row.locator("td").all_inner_texts()


def figure(text):
    return float(text.split()[0])


def test_a_remedy_is_shown_beside_the_model_and_displaces_it_only_when_kept(bench, http):
    start_fit(bench, as_csv(curved()), name_="bend")
    first, stored = shown_model(bench), n_models(http)
    press(bench, "Try the remedy")
    panel = bench.get_by_role("group", name="Before and after")
    expect(panel.get_by_role("img")).to_have_count(2)
    # A line leaves x²'s own spread, which is 2.7 for x uniform on ±3. The noise is 0.3.
    before, after = map(figure, cells(panel, "Held-out RMSE"))
    assert (before, after) == (pytest.approx(2.7, rel=0.15), pytest.approx(0.3, rel=0.2))
    assert cells(panel, "Predictions")[1] == "Sound" != cells(panel, "Predictions")[0]
    assert not sticks_out(bench)
    assert (http.get("/models/bend").json()["model_id"], n_models(http)) == (first, stored)
    press(panel, "Keep it as the next version of bend")
    expect(bench.locator("#model .kicker")).to_contain_text("bend@2")
    bench.locator("#row-fields").get_by_label("x").fill("2")
    assert predicted(bench) == pytest.approx(4, abs=0.2)

    # The plain model's error is not passed off as this curved one's.
    press(bench, "Try auto")
    panel.wait_for()
    assert cells(panel, "Held-out RMSE")[0].startswith("Not measured")
    press(panel, "Discard it")
    expect(panel).to_have_count(0)
    assert n_models(http) == stored + 1


def test_the_model_that_auto_shows_is_the_one_that_is_kept(bench, http):
    start_fit(bench, as_csv(curved()))
    first = shown_model(bench)
    panel = bench.get_by_role("group", name="Before and after")
    press(bench, "Try auto")
    panel.wait_for()
    shown = list(map(figure, cells(panel, "Held-out RMSE")))
    press(panel, "Keep the new model")
    expect(bench.locator("#model .kicker")).to_contain_text("chosen by auto")
    kept = shown_model(bench)
    bench.reload()
    assert shown_model(bench) == kept != first
    auto = http.get(f"/models/{kept}").json()["auto"]
    assert shown == pytest.approx([auto["baseline"], auto["chosen"]], rel=1e-3)


def test_the_four_solvers_agree_and_leave_no_model(bench, http):
    start_fit(bench, as_csv(straight()), name_="solved")
    shown_model(bench)
    stored = n_models(http)
    press(bench, "Run the four solvers")
    results = bench.locator("#solver-results")
    expect(results.get_by_role("img", name="The cost curve")).to_have_count(3)
    expect(results.get_by_role("img", name="The fit by")).to_have_count(4)
    assert list(map(figure, cells(results, "x"))) == pytest.approx([2] * 4, abs=0.001)
    assert n_models(http) == stored
    assert http.get("/models/solved").json()["version"] == 1
    assert not sticks_out(bench)


def test_a_long_fit_shows_progress_and_can_be_cancelled(bench, http):
    stored = n_models(http)
    endless = {"learning_rate": "1e-6", "max_epochs": "1000000", "tolerance": "0"}
    start_fit(bench, as_csv(straight(3000)), solver="minibatch", batch_size="2", **endless)
    status = bench.locator("#fit-status")
    expect(status).to_contain_text("of 1,000,000")
    [job] = http.get("/jobs", params={"state": "running"}).json()["jobs"]
    press(status, "Cancel")
    expect(status).to_have_text("Cancelled.")
    assert http.get(f"/jobs/{job['job_id']}").json()["state"] == "cancelled"
    assert n_models(http) == stored


def test_a_fit_that_is_cancelled_as_it_ends_is_deleted(bench, http):
    stored, held = n_models(http), []
    bench.route("**/models/*", lambda route: held.append(route), times=1)
    # As a job, whose model the page then asks for.
    bench.route(
        "**/fit",
        lambda route: route.continue_(headers=route.request.headers | {"prefer": "respond-async"}),
    )
    start_fit(bench, as_csv(straight()))
    wait_until(lambda: bench.title() and held)
    assert n_models(http) == stored + 1
    press(bench, "Cancel")
    held[0].continue_()
    expect(bench.locator("#fit-status")).to_have_text("Cancelled.")
    assert n_models(http) == stored
