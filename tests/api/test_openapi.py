"""The OpenAPI document: current, complete, and true to the service."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

EXPORTED = Path(__file__).resolve().parents[2] / "openapi" / "openapi.json"
DOCUMENT = json.loads(EXPORTED.read_text(encoding="utf-8"))
OPERATIONS = [
    pytest.param(method, path, operation, id=f"{method} {path}")
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
    if method != "delete"
]


def test_the_exported_document_is_current(http):
    assert http.get("/openapi.json").json() == DOCUMENT, "run `make openapi`"


def test_every_field_has_its_meaning():
    bare = [
        f"{name}.{field}"
        for name, schema in DOCUMENT["components"]["schemas"].items()
        for field, definition in schema.get("properties", {}).items()
        if not definition.get("description")
    ]
    assert not bare


@pytest.mark.parametrize(("method", "path", "operation"), OPERATIONS)
def test_every_example_succeeds_as_it_stands(http, method, path, operation):
    values = {"path": {}, "query": {}}
    for parameter in operation.get("parameters", []):
        if parameter["required"]:
            given = parameter["schema"].get("example") or parameter["examples"]["example"]["value"]
            values[parameter["in"]][parameter["name"]] = given
    bodies = [None]
    if "requestBody" in operation:
        examples = operation["requestBody"]["content"]["application/json"]["examples"]
        bodies = [example["value"] for example in examples.values()]
    for body in bodies:
        url = path.format(**values["path"])
        response = http.request(method, url, params=values["query"], json=body)
        assert response.is_success, response.text


def test_schemathesis_finds_no_500_and_nothing_outside_the_schema(start_server, tmp_path):
    server = start_server(max_fit_seconds=5)
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_headers_conformance,response_schema_conformance"
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--checks", checks, "--phases", "examples,coverage,fuzzing", "--max-examples", "25"),
        *("--generation-deterministic", "--suppress-health-check", "all", "--no-color"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
