"""The routes, against a real server."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.http import LINE, SLOPE, line, predict_one, problem


@pytest.fixture
def name():
    return f"model-{secrets.token_hex(4)}"


def served(server, reference):
    """The version that answers, and the slope that it predicts."""
    answer = predict_one(server, reference).json()
    return answer["version"], round(answer["predictions"][0], 9)


def test_a_fit_is_found_again_until_it_is_deleted(server, http):
    fitted = http.post("/fit", json=LINE)
    model_id, location = fitted.json()["model_id"], fitted.headers["location"]
    assert location == f"/models/{model_id}"
    assert len(model_id) >= 20
    assert http.get(location).json() == fitted.json()
    assert http.get("/models").json()["models"][0]["model_id"] == model_id
    assert http.delete(location).status_code == 204
    for response in (http.get(location), http.delete(location), predict_one(server, model_id)):
        problem(response, 404, "model_not_found")


def test_metrics_and_diagnostics_need_only_the_id(server, http):
    fitted = server.fit(**LINE)
    query = {"model_id": fitted["model_id"]}
    metrics = http.get("/metrics", params=query).json()
    assert metrics["r2"] == pytest.approx(SLOPE**2)  # x and y have the same spread.
    assert metrics.items() >= fitted["metrics"].items()
    influence = http.get("/diagnostics", params=query).json()["influence"]
    assert sum(row["leverage"] for row in influence) == pytest.approx(2)


def test_compare_takes_ids_and_names(server, http, name):
    x = list(range(12))
    rows = {"x": x, "y": [v * v + v % 3 for v in x]}
    straight = server.fit(data=rows, formula="y ~ x")["model_id"]
    curved = server.fit(data=rows, formula="y ~ poly(x, 2)", name=name)["model_id"]
    answer = http.post("/compare", json={"model_ids": [straight, name]}).json()
    assert [model["model_id"] for model in answer["models"]] == [curved, straight]
    problem(http.post("/compare", json={"model_ids": [straight, "example"]}), 422, "not_comparable")
    problem(http.post("/compare", json={"model_ids": [straight, "absent"]}), 404, "model_not_found")
    problem(http.post("/compare", json={"model_ids": [straight] * 51}), 422, "invalid_request")


def test_the_example_cannot_be_deleted_or_replaced(http):
    for reference in ("example", "example@1"):
        problem(http.delete(f"/models/{reference}"), 403, "protected_model")
    problem(http.post("/fit", json={**LINE, "name": "example"}), 422, "name_taken")
    estimates = [row["estimate"] for row in http.get("/models/example").json()["coefficients"]]
    assert estimates == pytest.approx([300, 11, -4], rel=0.1)


def test_concurrent_fits_each_get_their_own_model_and_version(server, name):
    with ThreadPoolExecutor(8) as threads:
        fits = list(threads.map(lambda slope: server.fit(**line(slope), name=name), range(24)))
    assert sorted(fit["version"] for fit in fits) == list(range(1, 25))
    for slope, fit in enumerate(fits):
        assert served(server, f"{name}@{fit['version']}") == (fit["version"], slope)
    assert served(server, name)[0] == 24


def test_a_retrain_is_scored_promoted_and_rolled_back(server, http, name):
    live = f"/models/{name}/aliases/live"
    server.fit(**line(10), name=name)
    assert http.put(live, json={"version": 1}).json()["previous_version"] is None
    server.fit(**line(20), name=name)
    assert (served(server, name), served(server, f"{name}@live")) == ((2, 20), (1, 10))
    score = http.post("/metrics", json={"model_id": f"{name}@2", **line(20)}).json()
    assert (score["version"], score["rmse"]) == (2, pytest.approx(1))

    previous = http.put(live, json={"version": 2}).json()["previous_version"]
    assert served(server, f"{name}@live") == (2, 20)
    http.put(live, json={"version": previous})
    assert served(server, f"{name}@live") == (1, 10)
    problem(http.put(live, json={"version": 3}), 404, "model_not_found")
    assert served(server, f"{name}@live") == (1, 10)


def test_an_alias_protects_its_version(server, http, name):
    server.fit(**LINE, name=name)
    http.put(f"/models/{name}/aliases/live", json={"version": 1})
    assert http.get("/models", params={"name": name}).json()["models"][0]["aliases"] == ["live"]
    assert "live" in problem(http.delete(f"/models/{name}@1"), 409, "model_in_use")
    assert http.delete(f"/models/{name}/aliases/live").status_code == 204
    problem(predict_one(server, f"{name}@live"), 404, "model_not_found")
    problem(http.delete(f"/models/{name}/aliases/live"), 404, "alias_not_found")
    assert http.delete(f"/models/{name}@1").status_code == 204


def test_a_deleted_version_number_is_never_reused(server, http, name):
    for slope in (10, 20):
        server.fit(**line(slope), name=name)
    http.delete(f"/models/{name}@2")
    assert served(server, name) == (1, 10)
    assert server.fit(**LINE, name=name)["version"] == 3
    problem(predict_one(server, f"{name}@2"), 404, "model_not_found")


def test_pages_hold_each_model_once_while_more_arrive(server, http, name):
    for _ in range(5):
        server.fit(**LINE, name=name)
    versions, query = [], {"name": name, "limit": 2}
    while query.get("cursor", True):
        page = http.get("/models", params=query).json()
        versions += [model["version"] for model in page["models"]]
        query["cursor"] = page["next_cursor"]
        server.fit(**LINE, name=name)
    assert versions == [5, 4, 3, 2, 1]


def test_retries_with_one_key_make_one_model(http, name):
    def send(_, rows=LINE):
        return http.post("/fit", json={**rows, "name": name}, headers={"Idempotency-Key": name})

    with ThreadPoolExecutor(6) as threads:
        answers = [*threads.map(send, range(6)), send(6)]
    assert {answer.status_code for answer in answers} == {201}
    assert len({answer.text for answer in answers}) == 1
    assert sum("idempotent-replayed" not in answer.headers for answer in answers) == 1
    assert http.get("/models", params={"name": name}).json()["total"] == 1
    problem(send(7, line(3)), 422, "idempotency_key_reused")


def test_a_retried_upload_matches_despite_its_new_boundary(http, name):
    def send(content):
        form = {"files": {"file": ("a", content)}, "data": {"target": "y"}}
        return http.post("/fit", **form, headers={"Idempotency-Key": name})

    problem(
        send(b"x,z\n1,2\n"), 422, "unknown_column"
    )  # A try that failed does not use up the key.
    rows = b"x,y\n1,2\n2,3\n3,5\n"
    assert send(rows).json()["model_id"] == send(rows).json()["model_id"]
    problem(send(rows + b"4,4\n"), 422, "idempotency_key_reused")


def test_an_export_predicts_to_the_bit_on_another_service(server, start_server):
    rows = [
        {"x": 1 + i / 7, "kind": "abc"[i % 3], "y": 5 + (i * i % 11) / 3 + 1e-7} for i in range(40)
    ]
    original = server.fit(data=rows, formula="log(y) ~ poly(x, 3) + kind")["model_id"]
    exported = server.http.get(f"/models/{original}/export")
    assert repr(rows[20]["x"]) not in exported.text

    elsewhere = start_server(store="memory")
    imported = elsewhere.http.post("/models/import?name=moved", json=exported.json()).json()
    assert (imported["name"], imported["version"]) == ("moved", 1)
    assert imported["model_id"] != original
    request = {"data": rows, "interval": "prediction", "scale": "original"}
    here = server.http.post("/predict", json={**request, "model_id": original}).json()
    there = elsewhere.http.post("/predict", json={**request, "model_id": "moved"}).json()
    for field in ("predictions", "lower", "upper"):
        assert there[field] == here[field]


def test_an_import_is_validated(http):
    exported = http.get("/models/example/export").json()
    before = http.get("/models").json()["total"]
    for document, code in [
        ({}, "invalid_model"),
        ([], "invalid_request"),
        ({**exported, "format_version": 999}, "unknown_format_version"),
        ({**exported, "extra": 1}, "invalid_model"),
    ]:
        problem(http.post("/models/import", json=document), 422, code)
    problem(http.post("/models/import", content=b"\x80\x04K\x01."), 400, "invalid_json")
    assert http.get("/models").json()["total"] == before


@pytest.mark.parametrize(
    "reference", ["", "a@", "a@0", "a@1@2", "a\0b", "a@" + "9" * 30, "é", "a\n"]
)
def test_what_cannot_name_a_model_is_not_found(server, reference):
    problem(predict_one(server, reference), 404, "model_not_found")


def test_the_frameworks_own_errors_are_problems_too(http):
    problem(http.get("/nowhere"), 404, "route_not_found")
    assert "model_id" in problem(http.get("/metrics"), 422, "invalid_request")
    assert "limit" in problem(http.get("/models?limit=0"), 422, "invalid_request")
    assert "offset" in problem(http.get("/models?offset=5"), 422, "invalid_request")
    wrong = http.put("/metrics")
    problem(wrong, 405, "method_not_allowed")
    assert wrong.headers["allow"] == "GET, POST"


def test_the_root_leads_to_the_docs(http):
    assert 'href="docs"' in http.get("/").text
