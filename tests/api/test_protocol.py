"""What HTTP lets a caller say beside the body: the query, `Accept` and `Content-Encoding`."""

import gzip
import json
import re

import pytest

from tests.support.http import LINE, SLOPE, problem

GZIP = {"Content-Encoding": "gzip"}


def test_every_route_refuses_an_unknown_query_parameter(http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, operations in paths.items() for method in operations]
    assert len(routes) > 25
    for method, path in [*routes, ("GET", "/docs"), ("GET", "/openapi.json")]:
        answer = http.request(method, re.sub(r"{\w+}", "example", path), params={"colour": "red"})
        assert answer.status_code == 422, (method, path)
        assert "colour" in answer.text


def test_the_refusal_says_what_the_route_takes(http):
    for method, url, said in [
        ("GET", "/models/example/plots/fit?fromat=png", "only `format`"),
        ("GET", "/models/example?format=csv", "no query parameters"),
        ("POST", "/predict?interval=prediction", "in the body"),
        ("GET", "/metrics?model_id=example&model_id=example-simple", "came 2 times"),
    ]:
        assert said in problem(http.request(method, url), 422, "invalid_request")


@pytest.mark.parametrize(
    ("accept", "media"),
    [
        ("text/csv;q=0.5, */*", "application/json"),
        ("text/csv;q=0.5, application/*", "application/json"),
        ("text/csv; charset=utf-8; Q=0.5, */*;q=0.1", "text/csv"),
        ("text/csv, */*", "text/csv"),
        ("text/*", "text/csv"),
        ("text/*, text/csv;q=0", "application/json"),
        ("text/html,application/xhtml+xml,*/*;q=0.8", "application/json"),
        ("application/json, text/plain, */*", "application/json"),
    ],
)
def test_the_narrowest_range_gives_a_types_quality(http, accept, media):
    request = {"model_id": "example", "X": [[55, 10]]}
    answer = http.post("/predict", json=request, headers={"Accept": accept})
    assert answer.headers["content-type"].startswith(media)


@pytest.mark.parametrize("padding", [0, 2**18, 2**20 + 1])
@pytest.mark.parametrize("whole", [True, False], ids=["in one chunk", "a chunk each"])
def test_gzip_members_are_read_as_one_body(http, padding, whole):
    text = json.dumps(LINE).encode()
    members = [gzip.compress(part) for part in (b" " * padding, text[:9], b"", text[9:])]
    answer = http.post("/fit", content=b"".join(members) if whole else iter(members), headers=GZIP)
    assert answer.json()["coefficients"][1]["estimate"] == pytest.approx(SLOPE)


@pytest.mark.parametrize("tail", [b"junk", gzip.compress(b" ", mtime=0)[:-1], b"\x1f"])
def test_a_broken_later_member_is_refused(http, tail):
    body = gzip.compress(json.dumps(LINE).encode()) + tail
    problem(http.post("/fit", content=body, headers=GZIP), 400, "invalid_encoding")
