"""Behind nginx, with TLS and a path prefix, and called from another site's page in Chromium."""

import html
import json
import os
import re
import subprocess
from pathlib import Path

import httpx
import pytest

from fitline import Client
from fitline.errors import SetupError
from fitline.settings import load_settings
from tests.support.browser import offline_page
from tests.support.http import LINE, SLOPE, problem
from tests.support.jobs import ASYNC
from tests.support.nginx import nginx
from tests.support.server import Server, free_port, wait_until

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "operations.md"
KEY = {"Authorization": "Bearer full"}
ONE_ROW = {"model_id": "example", "X": [[55, 10]]}


@pytest.fixture(scope="module")
def front_end(tmp_path_factory):
    """Another site, which serves one empty page."""
    page = 'location / { default_type text/html; return 200 "<title>Front end</title>"; }'
    with nginx(tmp_path_factory.mktemp("front"), page) as site:
        yield site.url


@pytest.fixture(scope="module")
def service(tmp_path_factory, front_end):
    settings = {"root_path": "/fitline", "trusted_proxies": "127.0.0.1", "cors_origins": front_end}
    keys = {"api_keys": "full", "predict_keys": "narrow"}
    with Server(tmp_path_factory.mktemp("service"), **settings, **keys) as server:
        yield server


@pytest.fixture(scope="module", params=["as in the manual", "prefix kept", "host forwarded"])
def proxy(request, tmp_path_factory, service):
    [location] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    passed = service.url if request.param == "prefix kept" else f"{service.url}/"
    location = location.replace("http://127.0.0.1:8000/", passed)
    if request.param == "host forwarded":
        location = re.sub(r"proxy_set_header Host .*", "", location)
    with nginx(tmp_path_factory.mktemp("proxy"), location) as running:
        running.http.headers.update(KEY)
        yield running


@pytest.fixture
def page(browser):
    with offline_page(browser, ignore_https_errors=True) as opened:
        yield opened


def command_in(report):
    return html.unescape(re.search(r"curl .*?\nJSON", report, re.DOTALL)[0])


def test_every_address_in_an_answer_can_be_followed(proxy):
    http = proxy.http
    fitted = http.post("/fitline/fit", json=LINE)
    model = fitted.headers["location"]
    assert model == f"/fitline/models/{fitted.json()['model_id']}"
    assert http.get(model).json()["links"] == fitted.json()["links"]
    addresses = [
        *fitted.json()["links"].values(),
        http.post("/fitline/fit", json=LINE, headers=ASYNC).headers["location"],
        http.post(f"{model}/append", json=LINE).headers["location"],
        http.post("/fitline/models/import", json=http.get(f"{model}/export").json()).headers[
            "location"
        ],
    ]
    assert [http.get(address).status_code for address in addresses] == [200] * 5
    assert http.get("/fitline/models/").headers["location"] == f"{proxy.url}/fitline/models"


def test_the_reports_command_runs_over_tls(proxy):
    command = command_in(proxy.http.get("/fitline/models/example/report").text)
    assert command.startswith(f"curl {proxy.url}/fitline/predict ")
    given = {"FITLINE_API_KEY": "full", "CURL_CA_BUNDLE": str(proxy.certificate), "no_proxy": "*"}
    done = subprocess.run(["sh", "-c", command], env=os.environ | given, capture_output=True)
    assert json.loads(done.stdout)["model_id"] == "example"


def test_keys_and_errors_go_by_the_route_and_not_the_prefix(proxy):
    http, narrow = proxy.http, {"Authorization": "Bearer narrow"}
    assert http.get("/fitline/health", headers={"Authorization": ""}).is_success
    assert http.post("/fitline/predict", json=ONE_ROW, headers=narrow).is_success
    problem(http.get("/fitline/models", headers=narrow), 403, "predict_only_key")
    problem(http.get("/fitline/models", headers={"Authorization": ""}), 401, "missing_key")
    assert list(http.get("/fitline/v2/models/none", headers=narrow).json()) == ["error"]
    assert http.get("/fitline/fit").headers["allow"] == "POST"


def test_the_client_takes_a_url_with_a_prefix(proxy, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy.certificate))
    monkeypatch.setenv("no_proxy", "*")
    with Client(f"{proxy.url}/fitline", api_key="full") as client:
        assert client.model("example").links.report == "/fitline/models/example/report"


def test_swaggers_execute_keeps_the_prefix_and_the_scheme(proxy, page):
    page.goto(f"{proxy.url}/fitline/")
    page.get_by_role("link", name="API docs").click()
    block = page.locator(".opblock[id$='-health']")
    block.locator(".opblock-summary-control").click()
    with page.expect_response(lambda response: response.url.endswith("health")) as sent:
        block.get_by_role("button", name="Execute").click()
    assert (sent.value.url, sent.value.status) == (f"{proxy.url}/fitline/health", 200)


def test_only_a_trusted_proxy_is_believed(service):
    claims = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "a.example", **KEY}
    claims["X-Forwarded-For"] = "192.0.2.7"
    elsewhere = httpx.HTTPTransport(local_address="127.0.0.2")
    with httpx.Client(base_url=service.url, transport=elsewhere, timeout=120) as stranger:
        for http, url, client in [
            (service.http, "https://a.example", "192.0.2.7"),
            (stranger, service.url, "127.0.0.2"),
        ]:
            answer = http.get("/models/", headers=claims | {"X-Request-ID": client})
            assert answer.headers["location"] == f"{url}/fitline/models"

    def logged():
        return {entry.get("request_id"): entry.get("client") for entry in service.log()}

    assert wait_until(lambda: logged().get("127.0.0.2")) == "127.0.0.2"
    assert logged()["192.0.2.7"] == "192.0.2.7"


def test_by_default_no_proxy_is_believed_and_no_site_is_let_in(server):
    claims = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "a.example"}
    assert server.http.get("/models/", headers=claims).headers["location"] == f"{server.url}/models"
    asking = {"Origin": "https://a.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in server.http.options("/fit", headers=asking).headers


def test_a_prefix_that_is_also_a_route_is_never_taken_off(start_server):
    http = start_server(root_path="/models", trusted_proxies="*").http
    assert http.get("/models/example").json()["links"]["report"] == "/models/models/example/report"
    # With no keys, a forwarded host cannot stand in for one that is refused, nor the other way.
    for host, forwarded in [("a.example", "localhost"), ("localhost", "a.example")]:
        headers = {"Host": host, "X-Forwarded-Host": forwarded}
        problem(http.get("/models", headers=headers), 403, "foreign_host")


CALL = """async ([url, method, headers, body]) => {
    try {
        const answer = await fetch(url, {method, headers, body: body && JSON.stringify(body)});
        return [answer.status, Object.fromEntries(answer.headers), await answer.text()];
    } catch (error) {
        return null;
    }
}"""


def call(page, method, url, body=None, **headers):
    return page.evaluate(CALL, [url, method, {"Content-Type": "application/json", **headers}, body])


def test_a_listed_sites_page_calls_and_reads_headers_and_refusals(proxy, page, front_end):
    page.goto(front_end)
    api = f"{proxy.url}/fitline"
    status, headers, text = call(page, "POST", f"{api}/fit", LINE, **KEY, Prefer="wait=1")
    assert status == 201
    assert json.loads(text)["coefficients"][1]["estimate"] == pytest.approx(SLOPE)
    assert call(page, "DELETE", proxy.url + headers["location"], **KEY)[0] == 204
    assert call(page, "POST", f"{api}/predict", ONE_ROW, **KEY)[0] == 200
    _, headers, _ = call(page, "POST", f"{api}/predict", ONE_ROW, **KEY, Accept="text/csv")
    assert headers["fitline-model-id"] == "example"
    assert json.loads(call(page, "POST", f"{api}/predict", ONE_ROW)[2])["code"] == "missing_key"


def test_without_keys_only_a_listed_site_is_let_in(start_server, page, front_end, service):
    listed = f"{front_end}/, http://127.0.0.1:{free_port()}"
    server = start_server(cors_origins=listed)
    page.goto(front_end)
    assert call(page, "POST", f"{server.url}/fit", LINE)[0] == 201
    page.goto(f"{service.url}/health")
    assert call(page, "POST", f"{server.url}/fit", LINE) is None
    problem(
        server.http.post("/fit", json=LINE, headers={"Origin": service.url}), 403, "foreign_origin"
    )


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("root_path", "ml/fitline/", "/ml/fitline"),
        ("root_path", "/", ""),
        ("trusted_proxies", "10.1.2.3/8, ::1", ["10.0.0.0/8", "::1/128"]),
        (
            "cors_origins",
            "HTTPS://A.example:443/,http://b:8080",
            ["https://a.example", "http://b:8080"],
        ),
    ],
)
def test_settings_as_people_write_them(name, given, read):
    assert getattr(load_settings(**{name: given}), name) == read


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("root_path", "https://a.example/fitline"),
        ("root_path", "/a/../b"),
        ("root_path", "/a b?c"),
        ("trusted_proxies", "nginx"),
        ("cors_origins", "a.example"),
        ("cors_origins", "https://a.example/app"),
        ("cors_origins", "https://*.example"),
        ("cors_origins", "null"),
        ("cors_origins", "*"),
    ],
)
def test_a_setting_that_could_not_work_is_refused_by_name(name, given):
    with pytest.raises(SetupError, match=f"FITLINE_{name.upper()}"):
        load_settings(**{name: given})
