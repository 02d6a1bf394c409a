"""/effects, `solve_for` and /compare's table, over HTTP and through the client."""

import csv
import io
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import fitline

ROWS = Path(__file__).parents[1] / "reference" / "synthetic_effects.csv"
pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.fixture(scope="module")
def client(server):
    with fitline.Client(server.url, api_key="") as connected:
        yield connected


@pytest.fixture(scope="module")
def model(client):
    return client.fit(ROWS, formula="log(y) ~ a + b*h + g")


def records(response):
    assert response.headers["content-type"].startswith("text/csv"), response.text
    return list(csv.DictReader(io.StringIO(response.text)))


def test_an_answer_has_only_its_own_lists(http, model):
    answer = http.post("/effects", json={"model_id": model.model_id, "variable": "g"}).json()
    assert {"means", "contrasts"} <= answer.keys()
    assert not {"slopes", "hypotheses", "joint"} & answer.keys()
    assert answer["contrasts"][0]["label"] == "north - east"
    assert answer["contrasts"][0]["estimate"] == pytest.approx(
        model.coefficients["g[north]"].estimate
    )


def test_a_form_takes_a_file_or_none(http, model):
    fields = {"model_id": model.model_id, "variable": "b", "by": "g", "at": '{"h": "yes"}'}
    expected = model.coefficients["b"].estimate + model.coefficients["b:h[yes]"].estimate
    for files, counted in (({"file": ROWS.read_bytes()}, 200), ({"file": (None, "")}, 0)):
        slopes = http.post("/effects", data=fields, files=files).json()["slopes"]
        assert [entry["estimate"] for entry in slopes] == pytest.approx([expected] * 4)
        assert sum(entry.get("n_rows", 0) for entry in slopes) == counted


def test_effects_as_csv(http, model):
    def ask(**options):
        body = {"model_id": model.model_id, **options}
        return records(http.post("/effects", json=body, headers={"Accept": "text/csv"}))

    rows = ask(variable="h", at={"b": 2})
    assert [row["table"] for row in rows] == ["means", "means", "contrasts"]
    assert float(rows[2]["ratio:estimate"]) == pytest.approx(np.exp(float(rows[2]["estimate"])))
    assert (rows[0]["ratio:estimate"], rows[0]["at:b"]) == ("", "2.0")
    single, joint = ask(hypotheses=["-a = 0"])
    assert single["label"] == "'-a = 0"
    assert float(joint["p_value"]) == pytest.approx(model.coefficients["a"].p_value)


def test_the_client_takes_what_python_holds(client, model):
    slopes = model.effects("b", by="h", at={"a": np.array([8, 12]), "g": np.str_("west")}).slopes
    assert slopes[3].at == {"h": "yes", "a": 12, "g": "west"}
    assert model.effects("g", ROWS, contrasts="none").means[0].n_rows == 200
    assert model.effects(hypotheses="a = 0").joint.p_value == pytest.approx(
        model.coefficients["a"].p_value
    )
    days = {"d": [date(2025, 1, day) for day in range(1, 7)], "y": [1, 3, 2, 5, 4, 6]}
    at = {"d": [date(2025, 1, 2), np.datetime64("2025-01-03")]}
    assert client.fit(days, target="y").effects("d", at=at).slopes[1].at == {"d": "2025-01-03"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "invalid_request"),
        ({"variable": "g", "at": {"a": None}}, "invalid_request"),
        ({"variable": "g", "at": {"a": "much"}}, "not_a_number"),
        ({"hypotheses": ["a"], "data": [{"a": 1}]}, "invalid_request"),
        ({"hypotheses": ["a"] * 201}, "invalid_request"),
        ({"variable": "g", "scale": "link"}, "scale_unavailable"),
        ({"variable": ""}, "unknown_column"),
    ],
)
def test_a_bad_question_is_refused(http, model, body, code):
    response = http.post("/effects", json={"model_id": model.model_id, **body})
    assert (response.status_code, response.json()["code"]) == (422, code), response.text


def test_solving_by_every_way_in(http, client):
    model = client.fit({"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}, target="y")
    expected, asked = [(3 - 0.4) * 35 / 31], {"model_id": model.model_id, "solve_for": "x"}
    for rows in ({"data": [{"y": 3, "x": 99}]}, {"X": [[3]]}):
        assert http.post("/predict", json=asked | rows).json()["predictions"] == pytest.approx(
            expected
        )
    response = http.post(
        "/predict",
        data=asked | {"interval": "confidence"},
        files={"file": b"sample,y\nA,3\n"},
        headers={"Accept": "text/csv"},
    )
    [row] = records(response)
    assert float(row["lower"]) < float(row["prediction"]) < float(row["upper"])
    assert model.predict(np.array([[3.0]]), solve_for="x").predictions == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["html", "markdown", "csv"])
def test_a_table_by_format_or_by_accept(http, client, model, kind):
    other = client.fit(ROWS, formula="won ~ a", family="binomial")
    body = {"model_ids": [model.model_id, other.model_id], "labels": ["Sales", "Wins"]}
    response = http.post("/compare", json=body, headers={"Accept": f"text/{kind}"})
    assert response.headers["content-type"] == f"text/{kind}; charset=utf-8"
    assert "binomial (logit)" in response.text
    assert ("content-security-policy" in response.headers) == (kind == "html")
    assert (
        client.table(model, other, format=kind, labels=body["labels"]).content == response.content
    )


def test_families_are_not_ranked_together(http, client):
    models = [client.fit(ROWS, formula="count ~ a", family=one) for one in ("gaussian", "poisson")]
    with pytest.raises(fitline.InvalidError, match="families differ"):
        client.compare(*models)
    for labels in (["one"], ["one", "two"]):
        body = {"model_ids": [one.model_id for one in models], "labels": labels}
        assert "`labels`" in http.post("/compare", json=body).json()["detail"]
