"""Swagger UI in Chromium, with no network beyond loopback."""

import pytest

from fitline.contract.options import SOLVERS
from tests.support.http import INTERCEPT, SLOPE


def open_operation(page, server, name):
    page.goto(f"{server.url}/docs")
    block = page.locator(f".opblock[id$='-{name}']")
    block.locator(".opblock-summary-control").click()
    return block


def execute(page, block):
    with page.expect_response(lambda response: response.request.resource_type == "fetch") as sent:
        block.get_by_role("button", name="Execute").click()
    status = block.locator(".live-responses-table tbody .response-col_status")
    status.filter(has_text=str(sent.value.status)).wait_for()
    return sent.value


def choose_upload(block, content):
    block.get_by_label("Request content type").select_option("multipart/form-data")
    file = {"name": "rows.csv", "mimeType": "text/csv", "buffer": content.encode()}
    block.locator("input[type=file]").set_input_files(file)


def field(block, name):
    return block.locator(f"tr[data-property-name='{name}']")


def type_into(page, box, text):
    box.fill(text)
    page.wait_for_timeout(500)  # Swagger UI takes typing in only after a pause.


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("fit", "coefficients"),
        ("append", "needs_earlier_rows"),
        ("get_job", "succeeded"),
        ("predict", "predictions"),
        ("get_metrics", "adj_r2"),
        ("score_rows", "rmse"),
        ("get_diagnostics", "collinearity"),
        ("diagnose_rows", "leverage"),
        ("import", "coefficients"),
        ("set_alias", "previous_version"),
    ],
)
def test_an_operation_runs_untouched(page, server, name, shown):
    block = open_operation(page, server, name)
    response = execute(page, block)
    assert response.ok, response.text()
    assert shown in block.locator(".live-responses-table").inner_text()


def test_the_upload_form_fits_with_each_solver(page, server):
    rows = [(i, i * i % 7, 3 + 2 * i - i * i % 7 + i % 2 / 10) for i in range(40)]
    block = open_operation(page, server, "fit")
    choose_upload(block, "a,b,y\n" + "\n".join(",".join(map(str, row)) for row in rows))
    type_into(page, field(block, "target").locator("input[type=text]"), "y")
    for solver in SOLVERS:
        field(block, "solver").locator("select").select_option(solver)
        response = execute(page, block)
        assert response.status == 201, response.text()
        answer = response.json()
        assert (answer["solver"], answer["name"], answer["n_obs"]) == (solver, None, 40)
        assert answer["coefficients"][1]["estimate"] == pytest.approx(2, rel=0.05)


def test_the_upload_form_sends_a_list_as_repeated_fields(page, server):
    block = open_operation(page, server, "fit")
    choose_upload(block, '"a,b",c,spare,y\n1,0,4,1\n2,0,1,3\n3,0,5,2\n4,0,2,5\n5,0,2,4\n6,0,9,6\n')
    type_into(page, field(block, "target").locator("input[type=text]"), "y")
    for name in ("a,b", "c"):
        field(block, "features").get_by_role("button", name="Add string item").click()
        type_into(page, field(block, "features").locator("input[type=text]").last, name)
    estimates = [row["estimate"] for row in execute(page, block).json()["coefficients"]]
    assert estimates == [pytest.approx(INTERCEPT), pytest.approx(SLOPE), None]


def test_the_upload_form_predicts_from_a_file_alone(page, server):
    block = open_operation(page, server, "predict")
    choose_upload(block, "age,area\n10,55\n")
    assert execute(page, block).json()["predictions"] == [pytest.approx(865, rel=0.02)]


def test_the_authorize_button_supplies_the_key(page, start_server):
    block = open_operation(page, start_server(api_keys="open-sesame"), "predict")
    assert execute(page, block).status == 401
    page.locator(".auth-wrapper").get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill("open-sesame")
    page.get_by_label("Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    assert execute(page, block).status == 200


def test_a_page_on_another_origin_cannot_post(page, server, start_server):
    page.goto(f"{start_server(store='memory').url}/health")
    before = server.http.get("/models").json()["total"]
    # With no Content-Type, a browser sends this without asking first.
    script = """url => void fetch(url, {method: "POST", mode: "no-cors",
        body: new Blob(['{"X": [1, 2, 3], "y": [1, 3, 2]}'])})"""
    with page.expect_response(f"{server.url}/fit") as sent:
        page.evaluate(script, f"{server.url}/fit")
    assert sent.value.status == 403
    assert server.http.get("/models").json()["total"] == before
