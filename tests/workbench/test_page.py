"""Stored models, the code that is shown, the keyboard, and the pages around the workbench."""

import json

import pytest

from tests.support.http import problem
from tests.support.workbench import (
    as_csv,
    expect,
    predicted,
    press,
    run_script,
    shown_model,
    start_fit,
    sticks_out,
    straight,
    upload,
)

ROWS = straight()


def test_every_kind_of_stored_model_opens_and_predicts(bench, server):
    rows = ROWS | {"won": ["yes" if at % 4 == 0 else "no" for at in range(60)]}
    rows["e"] = [2.718281828 ** (y / 10) for y in rows["y"]]
    kinds = {  # with the prediction at x = 10 and g = b
        "by": ({"formula": "y ~ x", "by": ["g"]}, 28),
        "absorbed": ({"formula": "y ~ x | g"}, 28),
        "logged": ({"formula": "log(e) ~ x + g"}, 2.718281828**2.8),
        "gamma": ({"formula": "e ~ x + g", "family": "gamma"}, 2.718281828**2.8),
        "binomial": ({"formula": "won ~ g"}, 0.25),
    }
    for name, (request, _) in kinds.items():
        server.fit(data=rows, name=f"kind-{name}", **request)
    export = server.http.get("/models/kind-logged/export?sums=false").content
    assert server.http.post("/models/import?name=kind-imported", content=export).is_success
    kinds["imported"] = kinds["logged"]
    server.http.put("/models/kind-by/aliases/live", json={"version": 1})

    bench.get_by_label("Names that start with").fill("kind-")
    expect(bench.locator("#model-count")).to_have_text("6 models")
    expect(bench.get_by_role("rowheader", name="kind-by@1")).to_contain_text("live")
    for name, (_, expected) in kinds.items():
        press(bench, f"kind-{name}@1")
        expect(bench.locator("#model .kicker")).to_contain_text(f"kind-{name}@1")
        fields = bench.locator("#row-fields")
        fields.get_by_label("g").select_option("b")
        if name != "binomial":
            fields.get_by_label("x").fill("10")
        assert predicted(bench) == pytest.approx(expected, rel=0.002), name
        expect(bench.locator("#prediction")).to_contain_text("interval: ")
        expect(bench.locator("#model progress")).to_have_count(0)
        expect(bench.get_by_role("alert")).to_have_count(0)
        assert not sticks_out(bench)


def test_hostile_names_stay_text_and_the_code_runs(bench, http, tmp_path):
    number = '<img src=x onerror="throw 1"> $(touch ran) `touch ran`'
    category, target = "__proto__", '@it\'s\n"net" \\ ;type=a!'
    levels = {"a": "</select><script>throw 1</script>", "b": "'; touch ran #\u202e", "c": "w" * 90}
    columns = {number: ROWS["x"], category: [levels[g] for g in ROWS["g"]], target: ROWS["y"]}
    content, name = as_csv(columns), "-a;b,\"c\" 'd' $e.csv"
    (tmp_path / name).write_bytes(content)
    start_fit(bench, content, target, name)
    model = http.get(f"/models/{shown_model(bench)}").json()
    assert model["features"] == [number, category]
    expect(bench.locator("#columns")).to_contain_text(number)
    bench.locator("#row-fields").get_by_label(number).fill("10")
    bench.locator("#row-fields").get_by_label(category).select_option(levels["b"])
    assert predicted(bench) == pytest.approx(28, abs=0.02)
    with bench.expect_download() as download:
        upload(bench, content, name, "#new-file")
    bench.get_by_text("The full report").click()
    expect(bench.frame_locator("iframe").locator("h1")).to_contain_text("<img src=x")
    assert bench.locator("main script, main img:not([src^='blob:'])").count() == 0
    assert "\u202e" not in bench.locator("main").inner_text()
    assert not sticks_out(bench)

    output = tmp_path / name.replace(".csv", "-predictions.csv")
    printed = run_script(bench, "curl", tmp_path)
    refit, end = json.JSONDecoder().raw_decode(printed)
    assert refit["coefficients"] == model["coefficients"]
    assert json.loads(printed[end:])["predictions"] == [pytest.approx(28, abs=0.02)]
    assert output.read_bytes() == download.value.path().read_bytes()
    output.unlink()
    last_line = run_script(bench, "Python", tmp_path).splitlines()[-1]
    assert json.loads(last_line.split()[0]) == [pytest.approx(28, abs=0.02)]
    assert output.read_bytes() == download.value.path().read_bytes()
    assert not (tmp_path / "ran").exists()


def test_the_keyboard_alone_leads_from_a_file_to_a_prediction(bench):
    def tab_to(selector):
        for _ in range(40):
            bench.keyboard.press("Tab")
            if bench.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab never reaches {selector}")

    with bench.expect_file_chooser() as chooser:
        tab_to("#file")
        bench.keyboard.press("Space")
    chooser.value.set_files({"name": "a.csv", "mimeType": "text/csv", "buffer": as_csv(ROWS)})
    bench.locator("#columns table").wait_for()
    tab_to("#target")
    bench.keyboard.type("y")
    tab_to("#fit-form .primary")
    bench.keyboard.press("Enter")
    shown_model(bench)
    expect(bench.locator("#model")).to_be_focused()
    tab_to("#row-fields input")
    bench.keyboard.type("10\n")
    assert float(bench.locator("#prediction strong").inner_text()) == pytest.approx(23, abs=0.02)


def test_the_workbench_and_the_docs_link_to_each_other(bench, server):
    bench.get_by_role("link", name="API docs").click()
    with bench.context.expect_page() as opened:
        bench.get_by_role("link", name="the workbench").click()
    expect(opened.value).to_have_url(f"{server.url}/")


def test_a_browser_gets_a_page_for_a_missing_report(page, server):
    path = "/models/<b>gone/report"
    assert page.goto(server.url + path).status == 404
    expect(page.get_by_role("heading")).to_have_text("There is no such report")
    expect(page.locator("main")).to_contain_text("<b>gone")
    page.get_by_role("link", name="See the stored models").click()
    expect(page.locator("#models h2")).to_be_in_viewport()
    problem(server.http.get(path), 404, "model_not_found")


def test_each_example_of_fit_gives_a_model_for_the_other_routes_first_examples(http):
    paths = http.get("/openapi.json").json()["paths"]

    def examples(path):
        content = paths[path]["post"]["requestBody"]["content"]["application/json"]
        return [example["value"] for example in content["examples"].values()]

    for request in examples("/fit"):
        model = {"model_id": http.post("/fit", json=request | {"name": None}).json()["model_id"]}
        for path in ("/predict", "/metrics", "/diagnostics"):
            assert http.post(path, json=examples(path)[0] | model).status_code == 200
