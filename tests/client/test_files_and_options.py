"""File types and reading options, through the client and the command line. All are synthetic."""

import json
import subprocess

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import fitline
from tests.support.server import FITLINE

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

LINE = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [2.0, 5, 4, 9]})


def command(*words):
    done = subprocess.run([FITLINE, *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_stata_and_spss(client, tmp_path, write):
    write(LINE, path := str(tmp_path / "line"))
    assert client.fit(path, target="y").predict(path).predictions == pytest.approx([2, 4, 6, 8])


@pytest.mark.parametrize("names", [("x", "y"), LINE.columns])
def test_column_names_in_any_sequence(client, names):
    content = LINE.to_csv(header=False, index=False).encode()
    model = client.fit(content, column_names=names, target="y")
    assert model.coefficients["x"].estimate == pytest.approx(2)


def test_a_headerless_file_in_another_encoding_on_the_command_line(server, tmp_path):
    (rows := tmp_path / "rows").write_bytes("Łódź;1\nŁódź;3\nŻory;6\nŻory;8\n".encode("cp1250"))
    (new := tmp_path / "new").write_bytes("Żory;0\nEłk;0\n".encode("cp1250"))
    reading = ["--encoding=cp1250", "--column-names=town", "--column-names=y", "--url", server.url]
    model_id = command("fit", rows, "--target=y", *reading)["model_id"]
    answer = command("predict", model_id, new, "--unseen=average", *reading)
    assert answer["predictions"] == pytest.approx([7, 4.5])


@pytest.mark.parametrize("copies", [1, 4000], ids=["as JSON", "as Arrow"])
def test_float32_meets_levels_that_were_written_as_decimals(client, copies):
    model = client.fit(
        {"dose": [0.1, 0.3, 0.7] * 2, "y": [1, 5, 9, 3, 7, 11]}, formula="y ~ C(dose)"
    )
    doses = pd.DataFrame({"dose": np.array([0.1, 0.3, 0.7] * copies, np.float32)})
    assert model.predict(doses).predictions == pytest.approx([2, 6, 10] * copies)
    assert model.append(doses, doses.dose * 0).coefficients.keys() == model.coefficients.keys()
    with pytest.raises(fitline.InvalidError, match="never saw"):
        model.predict({"dose": 0.1000001})


def test_booleans_in_an_array_and_y_as_a_column(client):
    rows = [[1, True], [2, False], [3, True], [4, False], [5, False]]
    model = client.fit(rows, np.array([[1], [2], [4], [4], [7]]))
    assert [c.estimate for c in model.coefficients.values()] == pytest.approx([-1.35, 1.55, 0.75])


def test_a_dict_of_dicts_is_told_what_to_pass(client):
    with pytest.raises(fitline.InvalidError, match="data frame itself"):
        client.fit(LINE.to_dict(), target="y")


@pytest.mark.parametrize("holder", [np.array, pd.Series, list])
def test_float32_is_fitted_as_the_decimals_that_it_prints_as(client, holder):
    rows = {"dose": holder(np.array([0.1, 0.3] * 2, np.float32)), "y": [1, 5, 3, 7]}
    assert list(client.fit(rows, formula="y ~ C(dose)").coefficients) == ["Intercept", "dose[0.3]"]
    model = client.fit(rows, formula="y ~ I(dose > 0.1)")
    assert model.predict(rows).predictions == pytest.approx([2, 6, 2, 6])


def test_a_model_of_booleans_in_an_array_takes_them_by_name(client):
    model = client.fit([[1, True], [2, False], [3, True], [5, False]], [11, 2, 13, 5])
    assert model.predict({"x1": 4, "x2": True}).predictions == pytest.approx([14])
