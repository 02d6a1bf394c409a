import json

import pytest


@pytest.mark.parametrize("remote", [False, True])
def test_effects_solving_and_a_table(sh, request, remote):
    url = f"--url {request.getfixturevalue('server').url}" if remote else ""
    keep = f"{url} --name" if remote else "--sums --save"
    sh(f"fitline fit line.csv --target y {keep} flat")
    sh(f"fitline fit line.csv --formula 'y ~ poly(x, 2)' {keep} bent")
    printed = sh(f"""fitline effects flat --variable x --at '{{"x": [2, 9]}}' {url}""")
    assert " ".join(printed.stdout.split("\n")[2].split()[:8]) == "x | x = 2 0.88571 0.2321 0.0188"
    assert "--at is outside the training range" in printed.stderr
    answer = json.loads(sh(f"fitline effects bent line.csv --variable x --json {url}").stdout)
    assert answer["slopes"][0]["estimate"] == pytest.approx(31 / 35)
    assert (
        "F = 14.56 on 1 and 4 df" in sh(f"fitline effects flat --hypotheses 'x = 0' {url}").stdout
    )
    solved = sh(f"fitline predict flat line.csv --solve-for x {url}").stdout.split()
    assert float(solved[1]) == pytest.approx(0.6 * 35 / 31)
    assert "| x | 0.8857\\* |" in sh(f"fitline compare flat bent {url}").stdout
    assert (
        json.loads(sh(f"fitline compare flat bent --format json {url}").stdout)["f_tests"][0]["df"]
        == 1
    )
