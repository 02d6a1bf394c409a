import json
import shlex

import polars as pl
import pytest

from fitline.cli.flags import command_lines, flag, in_flag_terms
from fitline.contract.options import FitOptions, PredictOptions


def test_the_summary_has_the_figures_that_r_prints(sh):
    lines = [
        " ".join(line.split()) for line in sh("fitline fit line.csv --target y").stdout.split("\n")
    ]
    assert lines[5].startswith("-1.057 -0.6929 ")
    assert "x 0.88571 0.2321 3.82 0.0188 * 0.2413 1.530" in lines
    assert "Residual standard error: 0.9710 on 4 degrees of freedom" in lines
    assert "R-squared: 0.7845 Adjusted R-squared: 0.7306" in lines
    assert "F-statistic: 14.56 on 1 and 4 DF p value: 0.0188" in lines
    assert "Findings: none, but not every check could run" in lines


@pytest.mark.parametrize(
    "flags", ["--target y --cv 3", "--formula 'log(y) ~ x' --solver SGD --na-values '[]'"]
)
def test_it_reads_the_same_from_a_server_and_a_pipe(sh, server, flags):
    here = sh(f"fitline fit - {flags} < curve.csv")
    there = sh(f"cat curve.csv | fitline fit - {flags} --url {server.url} --name piped")
    assert "Remedy:" in here.stdout
    assert (there.stdout, here.stderr) == (here.stdout, "")
    assert " as piped@" in there.stderr


def test_json_is_the_answer_of_the_api(sh, server):
    answer = json.loads(
        sh(f"fitline fit <(cat line.csv) --target y --json --url {server.url}").stdout
    )
    assert answer == server.http.get(f"/models/{answer['model_id']}").json()
    local = json.loads(sh("fitline fit line.csv --target y --no-fit-intercept --json").stdout)
    assert [row["estimate"] for row in local["coefficients"]] == [pytest.approx(89 / 91)]


@pytest.mark.parametrize("remote", [False, True])
def test_a_saved_model_is_an_export(sh, server, tmp_path, remote):
    url = f"--url {server.url}" * remote
    sh(f"fitline fit line.csv --target y --save model.json --report report.html {url}")
    saved = json.loads((tmp_path / "model.json").read_text())
    assert list(saved["sections"]) == ["checked"]
    assert saved["diagnostics"]["influence"]["shape"] == [0, 4]
    assert server.http.post("/models/import", json=saved).status_code == 201
    assert "<svg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "name", ["it's $(touch ran) [red]a[/b]!", "\x1b]0;t\x07\x9b2J\n'\u202e$(touch ran)"]
)
def test_names_stay_text_and_the_remedy_pastes(sh, tmp_path, name):
    pl.read_csv(tmp_path / "curve.csv").rename({"x": name}).write_parquet(tmp_path / "odd file")
    summary = sh("fitline fit 'odd file' --target y --seed 3").stdout
    refusal = sh("fitline fit 'odd file' --target z", status=1).stderr
    assert (summary + refusal).replace("\n", "").isprintable()
    assert "[red]a[/b]" in summary or "\\x1b]0;t" in summary
    remedy = summary.split("Remedy:\n")[1].split("\n\n")[0].rstrip()
    assert "--seed 3" in remedy
    treated = json.loads(sh(f"{remedy} --json").stdout)
    assert treated["features"] == [name]
    assert "nonlinearity" not in treated["findings"]
    assert not (tmp_path / "ran").exists()


def test_options_are_written_back_as_flags():
    options = {
        "features": ["a b", "c"],
        "target": None,
        "fit_intercept": False,
        "na_values": {"a": []},
    }
    lines = command_lines(["fitline"], options, 40)
    assert max(map(len, lines)) <= 40
    assert shlex.split("\n".join(lines).replace("\\\n", "")) == [
        *("fitline", "--features", "a b", "--features", "c"),
        *("--no-fit-intercept", "--na-values", '{"a": []}'),
    ]


def test_messages_name_flags_but_leave_users_text_alone():
    message = 'Column "`seed`" needs `missing: fill`, `max_epochs` or `ridge`.'
    assert (
        in_flag_terms(message) == 'Column "`seed`" needs --missing fill, --max-epochs or `ridge`.'
    )


@pytest.mark.parametrize(("command", "schema"), [("fit", FitOptions), ("predict", PredictOptions)])
def test_help_lists_every_option_and_loads_nothing_heavy(sh, command, schema):
    done = sh(f"PYTHONPROFILEIMPORTTIME=1 fitline {command} --help")
    words = done.stdout.replace("--no-", "--").split()
    assert [name for name in schema.model_fields if flag(name) not in words] == []
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "polars", "fastapi", "httpx", "matplotlib"}
