"""`order_by` and `unseen: average` from the command line and the client, through a server."""

import json

import pytest

import fitline

# The latest two rows lie 1 and 3 above the line through the others.
ROWS = {"t": [6, 1, 5, 3, 2, 4], "g": [*"baabaa"], "y": [19, 1, 6, 13, 2, 4]}
NEW = {"t": [2], "g": ["new"]}  # One of the four training rows is a `b`, which adds 10.


def test_the_command_line(sh, server, tmp_path):
    (tmp_path / "new.csv").write_text("t,g\n2,new\n")
    lines = [",".join(map(str, row)) for row in [ROWS, *zip(*ROWS.values(), strict=True)]]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    there = f"--json --url {server.url}"
    done = sh(f"fitline fit rows.csv --formula 'y ~ t + g' --order-by t --test-size 0.3 {there}")
    model = json.loads(done.stdout)
    assert model["test_metrics"]["rss"] == pytest.approx(10)
    done = sh(f"fitline predict {model['model_id']} new.csv --unseen average {there}")
    assert json.loads(done.stdout)["predictions"] == pytest.approx([4.5])


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_the_client(server):
    with fitline.Client(server.url) as client:
        model = client.fit(ROWS, formula="y ~ t + g", order_by="t", test_size=0.3)
        assert model.predict(NEW, unseen="average").predictions == pytest.approx([4.5])
