"""Nobody is let in: keys, origins, hosts, the listening address, and what the log gives away."""

import subprocess

import psutil
import pytest

from fitline.api.middleware.access import AccessControl
from fitline.errors import ForbiddenError, SetupError
from fitline.settings import load_settings
from tests.support.http import LINE, answer_to, open_request, problem
from tests.support.server import FITLINE, Server, environment, wait_until

FULL, SECOND, PREDICT = "full-key-1a2b", "full-key-3c4d", "predict-key-5e6f"
ONE_ROW = {"model_id": "example", "X": [[50, 5]]}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = {"api_keys": f"{FULL}, {SECOND}", "predict_keys": PREDICT, "log_level": "DEBUG"}
    with Server(tmp_path_factory.mktemp("keyed"), **settings) as server:
        yield server


def operations(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            yield method, path.replace("{", "").replace("}", "")


def test_only_probes_answer_without_a_key(keyed):
    answered = {
        path
        for method, path in operations(keyed)
        if keyed.http.request(method, path).status_code != 401
    }
    assert answered == {"/health", "/ready", "/v2/health/live", "/v2/health/ready"}


def test_a_predict_key_only_predicts(keyed):
    for method, path in operations(keyed):
        status = keyed.http.request(method, path, headers=bearer(PREDICT)).status_code
        allowed = path in ("/predict", "/health", "/ready") or path.startswith("/v2")
        assert (status != 403) == allowed, path
    assert keyed.http.post("/predict", json=ONE_ROW, headers=bearer(PREDICT)).is_success


def test_each_full_key_works_and_nothing_like_it(keyed):
    for key in (FULL, SECOND):
        assert keyed.http.post("/fit", json=LINE, headers=bearer(key)).status_code == 201
    for header in (f"Bearer {FULL[:-1]}", f"Bearer {FULL},{SECOND}", f"Basic {FULL}", "Bearer"):
        response = keyed.http.get("/models", headers={"Authorization": header})
        problem(response, 401, "invalid_key")
        assert response.headers["www-authenticate"] == "Bearer"


def test_the_key_is_checked_before_the_body_is_sent(keyed):
    with open_request(keyed, "/fit", {"Content-Length": 10**8}) as connection:
        problem(answer_to(connection), 401, "missing_key")


def test_the_log_is_json_and_holds_no_rows_keys_or_ids(keyed):
    headers = bearer(FULL)
    rows = {"x": [1, 2, 3, 424242.5], "town": ["Private"] * 2 + ["b"] * 2, "y": [1, 3, 2, 5]}
    fitted = keyed.http.post("/fit", json={"data": rows, "target": "y"}, headers=headers).json()
    keyed.http.post("/fit", json={"X": ["Private"], "y": [1]}, headers=headers)
    keyed.http.post("/fit", files={"file": ("a", b"x,y\n1,Private\n")}, headers=headers)
    keyed.http.get(f"/models?key={FULL}", headers=bearer("wrong-key-7a8b"))
    keyed.http.get(f"/models/{fitted['model_id']}", headers={**headers, "X-Request-ID": "trace-1"})

    [last] = wait_until(lambda: [e for e in keyed.log() if e.get("request_id") == "trace-1"])
    assert (last["method"], last["route"], last["status"]) == ("GET", "/models/{model_id}", 200)
    for secret in ("Private", "424242", "-key-", fitted["model_id"]):
        assert secret not in keyed.log_path.read_text()


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://other.example"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "foreign_origin"),
        ({"Host": "other.example", "Origin": "http://other.example"}, "foreign_host"),
        ({"Host": "localhost.other.example"}, "foreign_host"),
        ({"Host": "[::1"}, "foreign_host"),
    ],
)
def test_without_keys_other_sites_are_refused(http, headers, code):
    problem(http.post("/fit", json=LINE, headers=headers), 403, code)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:9", "[::1]:8000"])
def test_without_keys_its_own_pages_are_served(http, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert http.post("/predict", json=ONE_ROW, headers=headers).is_success


def test_with_keys_any_host_will_do(keyed):
    assert keyed.http.get("/models", headers={**bearer(FULL), "Host": "models.example"}).is_success


def test_in_a_container_it_answers_to_its_name_and_address():
    settings = load_settings(host="0.0.0.0", allow_no_keys=True, allowed_hosts="Fitline, api:80")
    guard = AccessControl(settings)
    for host in (b"fitline:8000", b"api", b"localhost:8000", b"192.0.2.7:8000"):
        guard.check("POST", "/fit", {b"host": host})
    with pytest.raises(ForbiddenError):
        guard.check("POST", "/fit", {b"host": b"other.example"})


def test_it_listens_on_loopback_by_default(server, monkeypatch):
    monkeypatch.delenv("FITLINE_HOST", raising=False)
    assert load_settings().host == "127.0.0.1"
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "models.example"])
def test_other_addresses_need_keys_or_the_operators_word(host):
    for keys in ("", " , "):
        with pytest.raises(SetupError, match="FITLINE_API_KEYS"):
            load_settings(host=host, api_keys=keys)
    assert load_settings(host=host, api_keys="k").host == host
    assert load_settings(host=host, allow_no_keys=True).host == host


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        # The store cannot be opened either, so nothing would listen even if this guard broke.
        ({"host": "0.0.0.0", "store": "."}, "FITLINE_API_KEYS"),
        ({"store": "memory", "workers": 2}, "cannot share"),
        ({"store": "mysql://user:hunter2@localhost/db"}, "FITLINE_STORE"),
        ({"store": "."}, "Cannot open the store"),
        ({"max_file_size": "big"}, "FITLINE_MAX_FILE_SIZE"),
    ],
)
def test_a_wrong_set_up_ends_in_one_sentence(tmp_path, settings, named):
    result = subprocess.run(
        [FITLINE, "serve"],
        env=environment(tmp_path, **settings),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert result.returncode == 1
    assert named in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert "hunter2" not in result.stderr
