"""`source` through the API and the client, and several files on the command line."""

import json
import subprocess

import pytest

from fitline import Client
from fitline.errors import SetupError
from fitline.settings import load_settings
from tests.streams.helpers import in_memory, refusal, sales, write_parts
from tests.support.fitting import column
from tests.support.server import FITLINE, Server, environment

FORMULA = "log(y) ~ x + region"
EXPECTED = pytest.approx(column(in_memory(sales(), formula=FORMULA)), rel=1e-10)


def estimates(answer):
    return [row["estimate"] for row in answer["coefficients"]]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams") / "data"
    (folder / "sales").mkdir(parents=True)
    write_parts(folder / "sales", sales(), "parquet")
    sales().write_csv(folder.parent / "outside.csv")
    (folder / "link.csv").symlink_to(folder.parent / "outside.csv")
    return folder


@pytest.fixture(scope="module")
def service(data):
    with Server(data.parent, data_dir=data) as running:
        yield running


def test_there_is_no_data_folder_by_default(http):
    answer = http.post("/fit", json={"source": "*", "target": "y"})
    assert (answer.status_code, answer.json()["code"]) == (422, "no_data_folder")


def test_a_data_folder_must_exist(tmp_path):
    with pytest.raises(SetupError, match="FITLINE_DATA_DIR"):
        load_settings(data_dir=tmp_path / "absent")


def test_a_streamed_model_is_like_any_other(service):
    answer = service.fit(source="sales/*.parquet", formula=FORMULA, name="sales")
    assert estimates(answer) == EXPECTED
    assert len(service.http.get("/diagnostics?model_id=sales").json()["influence"]) == 20
    assert service.http.get("/models/sales/report").is_success
    row = {"model_id": "sales", "data": [{"x": 0, "region": "alps"}]}
    predicted = service.http.post("/predict", json=row).json()["predictions"]
    assert predicted == pytest.approx(estimates(answer)[:1])


def test_a_form_may_name_a_source(service):
    fields = [("source", "sales/part-?.*"), ("source", "sales/part-1*"), ("formula", FORMULA)]
    answer = service.http.post("/fit", files=[(name, (None, text)) for name, text in fields])
    assert estimates(answer.json()) == EXPECTED


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"source": "../outside.csv"}, "invalid_source"),
        ({"source": "link.csv"}, "invalid_source"),
        ({"source": "absent/*"}, "source_not_found"),
        ({"source": []}, "invalid_request"),
        ({"source": "sales/*", "data": {"y": [1]}}, "invalid_request"),
        ({"source": "sales/*", "y": [1]}, "invalid_request"),
        ({"source": "sales/*", "scheduler": "any"}, "invalid_request"),
        ({"source": "sales/*", "solver": "sgd"}, "not_streamable"),
    ],
)
def test_refusals(service, data, fields, code):
    answer = service.http.post("/fit", json={"target": "y", **fields})
    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert str(data.parent) not in answer.text


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_the_client_names_a_source(service):
    with Client(service.url) as client:
        model = client.fit(source="sales/*", formula=FORMULA)
        assert estimates(model.result.model_dump()) == EXPECTED
        assert "either" in refusal(client.fit, {"y": [1]}, source="sales/*").detail


def run(data, *arguments, **settings):
    command = [FITLINE, "fit", *arguments, "--formula", FORMULA, "--json"]
    variables = environment(data.parent, **settings)
    return subprocess.run(command, cwd=data.parent, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("way", ["glob", "files", "data folder", "server"])
def test_the_command_line_streams(data, service, way):
    arguments = {
        "glob": ["data/**/*.parquet"],
        "files": [f"data/sales/part-{number}.parquet" for number in range(8, 12)],
        "data folder": ["sales/*"],
        "server": ["sales/*", "--stream", "--url", service.url],
    }
    done = run(data, *arguments[way], data_dir=data)
    assert estimates(json.loads(done.stdout)) == EXPECTED, done.stderr


def test_no_streamed_file_is_overwritten(data):
    done = run(data, "data/sales/*", "--save", "data/sales/part-9.parquet")
    assert "would overwrite the input" in done.stderr


def test_files_on_this_machine_are_not_taken_for_the_servers(data, service):
    assert "add --stream" in run(data, "data/sales/*", "--url", service.url).stderr
