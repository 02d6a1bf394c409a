"""The report as a reader meets it: from a real server, in a real browser."""

import html
import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest

from fitline.model.storage import export
from fitline.report.page import render_report
from tests.report.shapes import AWKWARD_NAMES, SHAPES, shape, texts
from tests.support.http import LINE, problem
from tests.support.programs import require_program

# Slanted labels are left out of the overlaps, since their upright boxes meet when they do not.
LAYOUT_FAULTS = """() => {
  const faults = [], root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect(), seen = [];
    for (const text of svg.querySelectorAll("text")) {
      const box = text.getBoundingClientRect(), name = `${svg.parentNode.id}: ${text.textContent}`;
      if (Math.min(box.left - frame.left, frame.right - box.right,
                   box.top - frame.top, frame.bottom - box.bottom) < -2) faults.push(`cut ${name}`);
      if (text.getAttribute("transform").includes("rotate(-45)")) continue;
      for (const [other, content] of seen) {
        const across = Math.min(box.right, other.right) - Math.max(box.left, other.left);
        const down = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
        if (across > 2 && down > 2) faults.push(`${name} covers ${content}`);
      }
      seen.push([box, text.textContent]);
    }
  }
  const ids = [...document.querySelectorAll("[id]")].map(element => element.id);
  if (new Set(ids).size < ids.length) faults.push("an ID repeats");
  return faults;
}"""


def run_command(command, folder, **variables):
    """The last answer that the report's command prints."""
    require_program("curl")
    environment = {"PATH": os.environ["PATH"], **variables}
    done = subprocess.run(
        ["sh", "-c", command], cwd=folder, env=environment, capture_output=True, check=True
    )
    return json.loads(done.stdout[done.stdout.rindex(b'{"model_id"') :])


def command_in(report):
    return html.unescape(re.search(r"<pre[^>]*><code>(.*)</code></pre>", report, re.DOTALL)[1])


def open_report(page, server, answer):
    """Fails if the browser complains, as it does when the policy blocks something."""
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    assert page.goto(server.url + answer["links"]["report"]).status == 200
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(LAYOUT_FAULTS) == []
    assert complaints == []


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_reads_well_and_its_curl_predicts(name, server, page, tmp_path):
    answer = server.fit(**SHAPES[name])
    open_report(page, server, answer)
    assert not re.search(r"\b(nan|inf|None)\b", page.inner_text("body"))
    assert page.locator("script").count() == 0
    predicted = run_command(page.inner_text("pre"), tmp_path)
    assert predicted["model_id"] == answer["model_id"]
    assert isinstance(predicted["predictions"][0], float)
    assert "extrapolation" not in [warning["code"] for warning in predicted["warnings"]]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("file", "fields"),
    [
        ("boston.csv", {"formula": "MEDV ~ RM"}),
        ("real/insurance.csv", {"target": "charges"}),
        ("winequality-red.csv", {"target": "quality", "solver": "sgd"}),
        ("real/gasoline.csv", {"target": "octane", "solver": "pls"}),
    ],
)
def test_public_data_read_well(file, fields, shared_data, server, page):
    files = {"file": (shared_data / file).read_bytes()}
    open_report(page, server, server.http.post("/fit", data=fields, files=files).json())


def test_a_saved_report_stands_alone(page, http, server, tmp_path):
    saved = tmp_path / "report.html"
    saved.write_bytes(http.get(server.fit(**LINE)["links"]["report"]).content)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(saved.as_uri())
    assert requests == [saved.as_uri()]
    # 0.4 and 31/35, worked by hand.
    assert page.inner_text(".equation").split() == ["y", "=", "0.4", "+", "0.88571", "×", "x1"]
    assert page.evaluate("getComputedStyle(document.querySelector('.opening')).display") == "grid"
    assert page.pdf().startswith(b"%PDF")


def test_names_stay_text(page):
    page.set_content(render_report(shape("awkward features")))
    terms = page.locator("#coefficients tbody th").all_inner_texts()
    assert terms[1:4] == AWKWARD_NAMES[:3]
    assert terms[4] == r"bell\x07\x1b[31m\u202eline\nJSON\nend"
    assert terms[6] == AWKWARD_NAMES[5]


def test_the_report_says_why_plots_are_absent():
    report = render_report(shape("no rows, two features"))
    assert re.findall(r'id="plot-(\w+)"', report) == ["coefficients", "vif", "correlation"]
    assert "fitted with <code>keep_sample: false</code>" in report


def test_each_form_of_a_remedy_pastes_and_cures_its_finding(server, page, tmp_path):
    name = "@it's $(touch made)"
    x, y = SHAPES["log target"]["data"].values()
    rows = {name: x, "y": y, "unused": x[::-1]}
    pd.DataFrame(rows).to_csv(tmp_path / "rows.csv", index=False)
    answer = server.fit(data=rows, target="y", features=[name], level=0.9)
    assert answer["findings"][0] == "nonlinearity"
    page.goto(server.url + answer["links"]["report"])
    curl, python, fields = page.locator(".remedy").first.locator("code").all_text_contents()

    script = f"import fitline; print({python}.result.model_dump_json())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    refits = [
        run_command(curl, tmp_path),
        json.loads(printed),
        server.fit(data=rows, **json.loads(fields)),
    ]
    for refit in refits:
        assert "nonlinearity" not in refit["findings"]
        assert (refit["features"], refit["level"]) == ([name], 0.9)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_the_curl_of_a_model_fitted_elsewhere_imports_it_first(server, tmp_path):
    model = shape("log target")
    (tmp_path / "model.json").write_bytes(export(model))
    command = command_in(render_report(model, url=server.url))
    x = float(re.search(r'"x": ([\d.]+)', command)[1])
    assert run_command(command, tmp_path)["predictions"] == [pytest.approx(x**2, rel=0.05)]


def test_the_curl_sends_a_key_that_the_page_does_not_hold(start_server, tmp_path):
    key = "a-key-for-this-test-only"
    keyed = start_server(api_keys=key)
    assert keyed.http.get("/models/example/report").status_code == 401
    report = keyed.http.get("/models/example/report", headers={"Authorization": f"Bearer {key}"})
    assert key not in report.text
    assert run_command(command_in(report.text), tmp_path, FITLINE_API_KEY=key)["predictions"]


def test_plots_are_svg_or_png_under_a_strict_policy(http):
    svg, png = (http.get(f"/models/example/plots/fit{query}") for query in ("", "?format=png"))
    assert svg.headers["content-type"] == "image/svg+xml"
    assert "Predicted rent" in texts(svg.content)
    assert (png.headers["content-type"], png.content[1:4]) == ("image/png", b"PNG")
    for response in (svg, http.get("/models/example/report")):
        policy = response.headers["content-security-policy"]
        assert policy.startswith("default-src 'none';")
        assert "unsafe" not in policy


def test_refusals(http):
    absent = http.get("/models/example/plots/cost")
    assert "`ols` does not descend" in problem(absent, 404, "plot_not_applicable")
    assert "qq" in absent.json()["plots"]
    assert "`qq`" in problem(http.get("/models/example/plots/pie"), 404, "unknown_plot")
    assert "format" in problem(
        http.get("/models/example/plots/fit?format=gif"), 422, "invalid_request"
    )
    problem(http.get("/models/nobody/report"), 404, "model_not_found")
