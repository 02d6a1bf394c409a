"""Deleting among callers who retry."""

import subprocess
import time

import pytest

import fitline
from fitline.errors import ConflictError, InvalidError, NotFoundError
from tests.support.http import LINE, problem
from tests.support.jobs import ASYNC, ended, submit
from tests.support.server import FITLINE, environment


@pytest.fixture
def name(server):
    """With versions 1 to 3."""
    name = f"doomed-{time.time_ns()}"
    for _ in range(3):
        server.fit(**LINE, name=name)
    return name


def versions(http, name):
    return [one["version"] for one in http.get("/models", params={"name": name}).json()["models"]]


def test_a_bare_name_with_several_versions_is_refused(http, name):
    detail = problem(http.delete(f"/models/{name}"), 409, "version_needed")
    assert f"{name}@3" in detail
    assert "?up_to=3" in detail
    assert versions(http, name) == [3, 2, 1]


@pytest.mark.parametrize("target", ["", "@3", "?up_to=3"])
def test_a_late_retry_spares_the_next_version(server, http, name, target):
    assert http.delete(f"/models/{name}?up_to=2").status_code == 204
    assert http.delete(f"/models/{name}{target}").status_code == 204
    problem(http.delete(f"/models/{name}{target}"), 404, "model_not_found")
    assert server.fit(**LINE, name=name)["version"] == 4
    assert http.delete(f"/models/{name}{target}").status_code in (404, 409)
    assert versions(http, name) == [4]


def test_an_alias_on_one_version_keeps_them_all(http, name):
    http.put(f"/models/{name}/aliases/live", json={"version": 1})
    problem(http.delete(f"/models/{name}?up_to=3"), 409, "model_in_use")
    assert versions(http, name) == [3, 2, 1]


def test_faulty_requests_delete_nothing(http, name):
    for target in ("@1?up_to=3", "?up_to=0", "?all=true"):
        problem(http.delete(f"/models/{name}{target}"), 422, "invalid_request")
    problem(http.delete("/models/example?up_to=1"), 403, "protected_model")
    assert versions(http, name) == [3, 2, 1]


def test_the_client(server, name):
    with fitline.Client(server.url) as client:
        with pytest.raises(ConflictError, match="3 versions"):
            client.delete(name)
        with pytest.raises(InvalidError, match="bare name"):
            client.delete(f"{name}@2", all_versions=True)
        client.delete(f"{name}@2")
        assert versions(server.http, name) == [3, 1]
        client.delete(name, all_versions=True)
        assert versions(server.http, name) == []
        with pytest.raises(NotFoundError):
            client.delete(name, all_versions=True)


def test_the_command_line(server, name, tmp_path):
    def delete(*flags):
        command = [FITLINE, "delete", name, "--url", server.url, *flags]
        return subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)

    refused = delete()
    assert (refused.returncode, "--up-to 3" in " ".join(refused.stderr.split())) == (1, True)
    assert (delete("--all").returncode, versions(server.http, name)) == (0, [])


@pytest.mark.parametrize("prefer", [{}, ASYNC], ids=["plain", "job"])
def test_an_append_retried_after_its_version_was_deleted_adds_nothing(server, http, name, prefer):
    path, headers = f"/models/{name}/append", {"Idempotency-Key": name} | prefer
    if prefer:
        ended(server, submit(server, LINE, path, headers))
    else:
        http.post(path, json=LINE, headers=headers)
    assert http.post(path, json=LINE).json()["n_obs"] == 18
    assert http.delete(f"/models/{name}@4").status_code == 204
    retried = http.post(path, json=LINE, headers=headers)
    assert f"{name}@4" in problem(retried, 409, "model_deleted")
    problem(http.post("/fit", json=LINE, headers=headers), 422, "idempotency_key_reused")
    assert http.get(f"/models/{name}").json()["n_obs"] == 18


@pytest.mark.parametrize(("bare", "quoted"), [("{}", '"{}"'), ('{}"\\', r'"{}\"\\"')])
def test_a_key_is_the_same_in_quotes(http, bare, quoted):
    unique = time.time_ns()
    first, again = (
        http.post("/fit", json=LINE, headers={"Idempotency-Key": key.format(unique)})
        for key in (quoted, bare)
    )
    assert (again.json(), again.headers["idempotent-replayed"]) == (first.json(), "true")
