"""With keys, behind nginx with TLS and a prefix, beside a site on another port of the same host."""

import json
import re
import time
from pathlib import Path

import pytest

from fitline.api.middleware.access import AccessControl
from fitline.api.middleware.sessions import COOKIE, SESSION_SECONDS, sign_in
from fitline.errors import UnauthorizedError
from fitline.settings import load_settings
from tests.support.http import problem
from tests.support.nginx import nginx
from tests.support.server import Server, wait_until
from tests.support.workbench import (
    as_csv,
    expect,
    predicted,
    press,
    run_script,
    shown_model,
    start_fit,
    straight,
)

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "operations.md"
FULL, PREDICT = "full-key-1a2b", "predict-key-5e6f"
REPORT = "/models/example/report"


@pytest.fixture(scope="module")
def neighbour(tmp_path_factory):
    page = 'location / { default_type text/html; return 200 "<body>A neighbour</body>"; }'
    with nginx(tmp_path_factory.mktemp("neighbour"), page) as site:
        yield site.url


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, neighbour):
    settings = {"root_path": "/fitline", "trusted_proxies": "127.0.0.1", "cors_origins": neighbour}
    keys = {"api_keys": FULL, "predict_keys": PREDICT}
    [location] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    with Server(tmp_path_factory.mktemp("keyed"), **settings, **keys) as server:
        location = location.replace("http://127.0.0.1:8000", server.url)
        with nginx(tmp_path_factory.mktemp("proxy"), location) as running:
            running.home, running.server = f"{running.url}/fitline", server
            yield running


def enter(page, key):
    page.get_by_label("One of this service's keys").fill(key)
    page.keyboard.press("Enter")


def test_one_sign_in_opens_the_workbench_reports_and_plots(page, proxy, tmp_path):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(proxy.home)
    for key, said in [("wröng", "no such key"), (PREDICT, "may only predict")]:
        enter(page, key)
        expect(page.get_by_role("alert")).to_contain_text(said)
    enter(page, FULL)
    start_fit(page, as_csv(straight()))
    model = f"{proxy.home}/models/{shown_model(page)}"
    page.locator("#model img").wait_for()

    [cookie] = page.context.cookies()
    flags = [cookie[flag] for flag in ("path", "httpOnly", "secure", "sameSite")]
    assert flags == ["/fitline", True, True, "Strict"]
    assert FULL not in json.dumps([page.context.storage_state(), addresses, page.content()])

    # A sign-in that lapses is asked for again, and the work goes on.
    page.context.clear_cookies()
    page.locator("#row-fields").get_by_label("x").fill("10")
    press(page, "Predict this row")
    enter(page, FULL)
    page.locator("#prediction strong").wait_for()
    assert predicted(page) == pytest.approx(23, abs=0.02)

    (tmp_path / "rows.csv").write_bytes(as_csv(straight()))
    given = {"FITLINE_API_KEY": FULL, "CURL_CA_BUNDLE": str(proxy.certificate)}
    assert '"predictions":[2' in run_script(page, "curl", tmp_path, **given)

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the report").click()
    tab = opened.value
    expect(tab.locator("h1")).to_have_text("y from x and g")
    assert tab.goto(f"{model}/plots/fit").status == 200
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert (page.context.cookies(), tab.goto(f"{model}/report").status) == ([], 401)


def test_a_report_link_offers_the_sign_in_and_then_opens(page, proxy):
    assert page.goto(proxy.home + REPORT).status == 401
    page.get_by_role("link", name="Sign in and open it").click()
    enter(page, FULL)
    expect(page).to_have_url(proxy.home + REPORT)
    expect(page.locator("h1")).to_have_text("rent from area and age")
    page.goto(f"{proxy.home}/#open=//127.0.0.1:1/models/a/report")
    expect(page.locator("#drop")).to_be_visible()


def test_another_site_cannot_use_the_sign_in(page, proxy, neighbour):
    page.goto(proxy.home)
    enter(page, FULL)
    page.locator("#drop").wait_for()
    page.goto(neighbour)
    post = "{method: 'POST', mode: 'no-cors', credentials: 'include', body: new Blob(['{}'])}"
    for path, script in [
        ("/fit", f"fetch(url, {post}).catch(() => {{}})"),
        (REPORT, "fetch(url, {credentials: 'include'}).catch(() => {})"),
        ("/models/example/plots/fit", "document.body.appendChild(new Image()).src = url"),
        (REPORT, "document.body.appendChild(document.createElement('iframe')).src = url"),
        (REPORT, "location = url"),
    ]:
        logged = len(statuses(proxy.server))
        page.evaluate(f"url => {{ {script} }}", proxy.home + path)
        assert wait_until(lambda n=logged: statuses(proxy.server)[n:]) == [401], script
    # Its user is one click from the report, with no key to type.
    page.get_by_role("link", name="Sign in and open it").click()
    expect(page.locator("h1")).to_have_text("rent from area and age")


def statuses(server):
    """Of the calls that the neighbour tries. A browser hides some of their answers from it."""
    tried = ("none", "/fit", "/models/{model_id}/report", "/models/{model_id}/plots/{kind}")
    return [entry["status"] for entry in server.log() if entry.get("route") in tried]


def test_a_sign_in_cannot_renew_itself(proxy):
    with_key = proxy.http.post("/fitline/session", headers={"Authorization": f"Bearer {FULL}"})
    token = {"Authorization": f"Session {with_key.json()['token']}"}
    assert proxy.http.get("/fitline/models", headers=token).is_success
    problem(proxy.http.post("/fitline/session", headers=token), 401, "missing_key")


def lets_in(keys, method, path, **headers):
    """On a replica that has never seen the sign-in."""
    sent = {name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}
    try:
        AccessControl(load_settings(**keys)).check(method, path, sent)
    except UnauthorizedError:
        return False
    return True


def test_what_the_cookie_and_the_token_each_allow(monkeypatch):
    keys, signed, other = {"api_keys": f"new,{FULL}"}, sign_in(FULL.encode()), sign_in(b"new")
    cookie = {"cookie": f"a=b; {COOKIE}_1=stale; {COOKIE}_8000={signed.cookie}"}
    token, opened = {"authorization": f"Session {signed.token}"}, {"accept": "text/html"}
    assert lets_in(keys, "POST", "/fit", **cookie, **token)
    assert lets_in(keys, "GET", REPORT, **cookie, **opened)
    assert not lets_in(keys, "POST", "/fit", **token)
    assert not lets_in(keys, "POST", "/fit", **cookie, authorization=f"Session {other.token}")
    for method, path in [("POST", "/fit"), ("GET", "/models"), ("GET", "/models/example/export")]:
        assert not lets_in(keys, method, path, **cookie, **opened, sec_fetch_site="same-origin")
    # As over plain HTTP, where the browser names no site.
    assert not lets_in(keys, "GET", "/models/example/plots/fit", **cookie, accept="image/*")
    assert not lets_in(keys, "GET", REPORT, **cookie, **opened, origin="http://a.example")

    for withdrawn in ({"api_keys": "new"}, {"api_keys": "new", "predict_keys": FULL}):
        assert not lets_in(withdrawn, "GET", REPORT, **cookie, **opened)
    later = time.time() + SESSION_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert not lets_in(keys, "GET", REPORT, **cookie, **opened)
    stretched = cookie["cookie"].replace(str(signed.expires), str(signed.expires + 100))
    assert not lets_in(keys, "GET", REPORT, cookie=stretched, **opened)
