from tests.support.http import LINE

NAMES = ["a_b", "aXb", "A_b", "a_b.2", "a", "ba_b", "a_b", None]


def test_models_are_listed_by_prefix_with_links_to_their_reports(start_server, location):
    http = start_server(store=location, root_path="/ml").http
    for name in NAMES:
        http.post("/fit", json={**LINE, "name": name}).raise_for_status()

    def listed(**query):
        pages = [http.get("/models", params={"limit": 2, **query}).json()]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(http.get("/models", params={"limit": 2, "cursor": cursor, **query}).json())
        names = [model["name"] for page in pages for model in page["models"]]
        assert {page["total"] for page in pages} == {len(names)}
        return names

    assert listed(prefix="a_") == ["a_b", "a_b.2", "a_b"]
    assert listed(prefix="A") == ["A_b"]
    assert listed(prefix="a", name="aXb") == ["aXb"]
    assert listed(prefix="") == [*reversed(NAMES), "example-simple", "example"]
    for no_name in ("%", "a%", "_", "a\0", "a\n", "é", "a_b.22"):
        assert listed(prefix=no_name) == []

    [entry] = http.get("/models", params={"prefix": "b"}).json()["models"]
    assert entry["report"] == f"/ml/models/{entry['model_id']}/report"
    assert http.get(entry["report"]).headers["content-type"].startswith("text/html")
