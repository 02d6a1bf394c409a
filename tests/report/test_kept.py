"""A report that is asked for again comes from memory, and only if it would be the same."""

from fitline.registry.cache import Answers
from tests.support.http import LINE, problem


def test_a_second_request_needs_no_worker(start_server):
    server = start_server()
    paths = [f"/models/example/{end}" for end in ("report", "plots/qq", "plots/qq?format=png")]
    first = [server.http.get(path) for path in paths]
    assert len({response.content for response in first}) == 3
    workers = server.children()
    try:
        for worker in workers:
            worker.suspend()
        for path, before in zip(paths, first, strict=True):
            again = server.http.get(path, timeout=5)
            assert again.content == before.content
            assert again.headers["content-security-policy"].startswith("default-src 'none'")
    finally:
        for worker in workers:
            worker.resume()


def test_it_follows_names_aliases_and_deletions(server, http):
    def shown(reference):
        page = http.get(f"/models/{reference}/report").text
        return [model_id in page for model_id in ids]

    ids = [server.fit(**LINE, name="kept")["model_id"]]
    http.put("/models/kept/aliases/live", json={"version": 1})
    assert shown("kept") == shown("kept@live") == [True]
    ids.append(server.fit(**LINE, name="kept")["model_id"])
    assert (shown("kept"), shown("kept@live")) == ([False, True], [True, False])
    http.put("/models/kept/aliases/live", json={"version": 2})
    assert shown("kept@live") == [False, True]
    assert http.delete("/models/kept@1").status_code == 204
    for reference in ("kept@1", ids[0]):
        problem(http.get(f"/models/{reference}/report"), 404, "model_not_found")


def test_each_group_and_address_has_its_own(server, http):
    rows = {"g": ["north", "south"] * 20, "x": [*range(40)], "y": [n * n % 17 for n in range(40)]}
    path = server.fit(data=rows, target="y", by=["g"])["links"]["report"]
    pages = {http.get(path + query).text for query in ("", "?group=north", "?group=south")}
    assert len(pages) == 3
    host = f"localhost:{server.port}"
    assert host not in http.get(path).text
    assert host in http.get(path, headers={"Host": host}).text


def test_a_kept_report_still_needs_the_key(start_server):
    http = start_server(api_keys="a-key-for-this-test-only").http
    key = {"Authorization": "Bearer a-key-for-this-test-only"}
    assert http.get("/models/example/report", headers=key).status_code == 200
    assert http.get("/models/example/report").status_code == 401


def test_answers_stay_within_their_bytes_and_go_with_their_model():
    answers = Answers(100_000)
    for number in range(50):
        answers.put(f"model {number % 2}", bytes([number]), number, 9000)
        assert answers.size <= 100_000
    answers.put("model 1", b"large", "large", 50_000)
    assert [answers.get("model 1", key) for key in (b"\x01", b"\x31", b"large")] == [None, 49, None]
    answers.drop("model 0")
    answers.drop("model 1")
    assert (answers.size, answers.get("model 1", b"\x31")) == (0, None)
