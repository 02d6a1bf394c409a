import pickle
import subprocess
import sys
import warnings

import pytest

import fitline

LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}
HOSTILE = "<img src=x onerror=alert(1)>$a$\x1b[2J"


def test_a_model_from_fit_to_delete(client, tmp_path):
    model = client.fit(LINE, target="y", name="life")
    slope = model.coefficients["x"]
    assert (slope.std_error, slope.p_value) == pytest.approx((0.232115383, 0.0188454811))
    assert model.metrics.r2 == pytest.approx((31 / 35) ** 2)
    with pytest.warns(fitline.FitlineWarning, match="too_few_rows_to_check"):
        assert model.diagnostics.findings == []
    assert model.diagnose_rows(LINE).residual[0] == pytest.approx(1 - 0.4 - 31 / 35)

    model.export(sums=True).save(tmp_path / "model.json")
    with pytest.warns(fitline.FitlineWarning, match="extrapolation"):
        answer = client.import_model(tmp_path / "model.json", name="life").predict({"x": 35})
    assert (answer.version, answer.predictions) == (2, [pytest.approx(31.4)])

    client.set_alias("life", "live", 1)
    assert client.predict("life@live", {"x": 1}).model_id == model.model_id
    with pytest.raises(fitline.ConflictError):
        model.delete()
    client.delete_alias("life", "live")
    model.delete()
    assert [stored.version for stored in client.models("life")] == [2]


def test_models_are_listed_past_one_page(start_server):
    with fitline.Client(start_server(store="memory").url) as own:
        export = own.fit(LINE, target="y").export(sums=True)
        for _ in range(101):
            own.import_model(export, name="many")
        assert [stored.version for stored in own.models("many")] == list(range(101, 0, -1))


def test_compare(client):
    larger, smaller = (client.fit(LINE, formula=f) for f in ("y ~ x + I(x^2)", "y ~ x"))
    [test] = client.compare(larger, smaller.model_id).f_tests
    assert (test.smaller, test.df) == (smaller.model_id, 1)


def test_report_and_plots(client):
    model = client.fit(LINE, target="y")
    assert b"<html" in model.report().content
    assert "<iframe sandbox" in model.report()._repr_html_()
    assert b"<svg" in model.plot("residuals").content
    assert model.plot(format="png").content.startswith(b"\x89PNG")


def test_errors_carry_what_the_server_said(client, http):
    said = http.post("/fit", json={"data": LINE, "target": "z"}).json()
    with pytest.raises(fitline.InvalidError) as caught:
        client.fit(LINE, target="z")
    error = pickle.loads(pickle.dumps(caught.value))  # As a process pool would pass it on.
    assert (error.status, error.code, str(error)) == (422, said["code"], said["detail"])
    assert error.extra["request_id"]
    with pytest.raises(fitline.InvalidError, match="Did you mean `solver`"):
        client.fit(LINE, target="y", solvr="sgd")


@pytest.mark.parametrize("reference", ["", "..", "a/b", "a?b"])
def test_a_reference_cannot_reach_another_route(client, reference):
    with pytest.raises(fitline.InvalidError, match="not an ID"):
        client.delete_alias("example", reference)


def test_warnings_and_findings_point_at_the_callers_line(client):
    curve = {"x": [*range(40), None], "y": [x * x + x % 3 for x in range(41)]}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        client.fit(curve, target="y").predict({"x": 99})
    assert [w.message.code for w in caught] == ["rows_dropped", "findings", "extrapolation"]
    assert "nonlinearity" in str(caught[1].message)
    assert {w.filename for w in caught} == {__file__}


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_names_stay_text_in_a_notebook(client, page):
    rows = {HOSTILE: list(range(40)), "y": [x * x + x % 3 for x in range(40)]}
    model = client.fit(rows, target="y")
    page.set_content(model._repr_html_())
    assert page.locator("img").count() == 0
    assert page.locator("tbody th").last.inner_text() == HOSTILE.replace("\x1b", "\\x1b")
    assert "Nonlinearity" in page.inner_text("body")
    assert "\x1b" not in repr(model) + model.summary()


def test_a_deleted_model_still_displays(client):
    model = client.fit(LINE, target="y")
    model.delete()
    assert "0.88571" in model._repr_html_()


def test_importing_loads_nothing_heavy_and_pandas_needs_no_pyarrow(server):
    script = f"""
import sys, fitline
assert "httpx" not in sys.modules
for name in fitline.__all__:
    getattr(fitline, name)
heavy = {{"numpy", "polars", "pandas", "scipy", "fastapi", "sqlalchemy"}}
assert not heavy & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas as pd
frame = pd.DataFrame({{"g": ["a", "b"] * 5000, "y": [1.0, 3.0] * 5000}})
print(fitline.Client({server.url!r}).fit(frame, target="y").coefficients["g[b]"].estimate)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(2)
