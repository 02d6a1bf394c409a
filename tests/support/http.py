"""Requests and checks that many HTTP tests share."""

import http.client
import json
from contextlib import closing, contextmanager

import httpx

# By hand: Sxy / Sxx = 15.5 / 17.5, and 3.5 − 3.5 · slope.
LINE = {"X": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}
INTERCEPT, SLOPE = 0.4, 31 / 35

# A small request that runs until it is stopped.
ENDLESS = {
    "X": [i % 97 for i in range(3000)],
    "y": [i % 89 for i in range(3000)],
    "solver": "minibatch",
    "batch_size": 2,
    "learning_rate": 1e-6,
    "max_epochs": 1_000_000,
    "tolerance": 0,
}


def line(slope):
    """Rows whose fit predicts `slope` at x = 1, so that a prediction tells models apart."""
    return {"X": [0, 0, 1, 1], "y": [-1, 1, slope - 1, slope + 1]}


def predict_one(server, model_id):
    return server.http.post("/predict", json={"model_id": model_id, "X": [1]})


def problem(response, status, code):
    """The `detail` of an answer that must be a whole problem document."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status
    assert body["title"]
    assert body["code"] == code, body
    assert body["request_id"] == response.headers["x-request-id"]
    assert status != 503 or int(response.headers["retry-after"]) > 0
    return body["detail"]


@contextmanager
def open_request(server, path, headers, body=b""):
    """A POST that may be left unfinished, or hung up on."""
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.putrequest("POST", path)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            connection.putheader(name, value)
        connection.endheaders(body)
        yield connection


def start_fit(server, request):
    body = json.dumps(request).encode()
    return open_request(server, "/fit", {"Content-Length": len(body)}, body)


def answer_to(connection):
    answer = connection.getresponse()
    return httpx.Response(answer.status, headers=answer.getheaders(), content=answer.read())
