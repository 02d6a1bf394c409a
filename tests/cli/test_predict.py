import csv
import json

import pytest


def table(text):
    return list(csv.DictReader(text.splitlines()))


def test_csv_goes_to_stdout_and_warnings_to_stderr(sh, server):
    sh("fitline fit line.csv --target y --save model.json --sums")
    sh(f"fitline fit line.csv --target y --url {server.url} --name both-ways")
    rows, flags = (
        "printf 'x,z\\n3.5,a\\n,b\\n35,c\\n'",
        "--interval confidence --level 0.9 --explain",
    )
    here = sh(f"{rows} | fitline predict model.json - {flags}")
    there = sh(f"{rows} | fitline predict both-ways@1 - {flags} --url {server.url}")
    assert (here.stdout, here.stderr) == (there.stdout, there.stderr)
    middle, gap, far = table(here.stdout)
    # At the mean of x, the interval is the mean of y ± t · s / √n.
    assert float(middle["upper"]) == pytest.approx(3.5 + 2.131846786 * (33 / 35 / 6) ** 0.5)
    assert (gap["prediction"], float(far["contribution:x"])) == ("", pytest.approx(31))
    assert [line[:8] for line in here.stderr.splitlines()] == ["Warning:"] * 2


def test_a_transformed_scale_is_pointed_out(sh, tmp_path):
    sh("fitline fit line.csv --formula 'log(y) ~ 1 + x' --save model.json")
    assert "log(y). --scale original" in sh("fitline predict model.json line.csv").stderr
    done = sh("fitline predict - line.csv --scale original --json -o out.json < model.json")
    assert (done.stdout, done.stderr) == ("", "")
    assert json.loads((tmp_path / "out.json").read_text())["scale"] == "original"


def test_keys(sh, start_server):
    url = start_server(api_keys="full", predict_keys="narrow").url
    line = f"fitline predict example <(printf 'area,age\\n55,10\\n') --url {url}"
    assert "needs a key. Set FITLINE_API_KEY" in sh(line, status=1).stderr
    assert len(table(sh(f"FITLINE_API_KEY=narrow {line}").stdout)) == 1
    assert len(table(sh(f"FITLINE_API_KEY=wrong {line} --api-key full").stdout)) == 1


@pytest.mark.parametrize("flags", ["", "--spreadsheet", "--json"])
def test_kept_columns_come_back_alike_here_and_from_a_server(sh, server, tmp_path, flags):
    (tmp_path / "new.csv").write_text("id;area;age\n007;55,50;10\n=1;90;35\n")
    (tmp_path / "model.json").write_bytes(server.http.get("/models/example/export").content)
    here = sh(f"fitline predict model.json new.csv --keep id --keep area {flags}").stdout
    there = sh(f"fitline predict example new.csv --keep id --keep area {flags} --url {server.url}")
    if flags == "--json":
        kept = {"id": ["007", "=1"], "area": ["55,50", "90"]}
        assert json.loads(here)["kept"] == json.loads(there.stdout)["kept"] == kept
    else:
        assert here == there.stdout
        start = (
            "\ufeffid;area;prediction\r\n007;" if flags else 'id,area,prediction\r\n007,"55,50",'
        )
        assert here.startswith(start)
        assert "\r\n'=1" in here


def test_an_unknown_column_to_keep_is_named_as_a_flag(sh):
    sh("fitline fit line.csv --target y --save model.json")
    said = sh("fitline predict model.json line.csv --keep x,y", status=1).stderr
    assert '--keep names "x,y"' in said
    assert "repeat --keep" in said
