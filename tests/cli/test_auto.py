"""`--auto` and `--clip`."""

import json

from fitline.cli.flags import command_lines


def test_the_steps_are_printed_and_the_flags_give_the_model_again(sh):
    sh("""awk -F, 'NR == 1 {print; next} {print $1 "," exp($1 + $2 / 99)}' curve.csv > steep.csv""")
    printed = sh("fitline fit steep.csv --target y --auto").stdout
    assert "A log scale for the target" in printed
    assert "rows that the search never saw" in " ".join(printed.split())
    chosen = json.loads(sh("fitline fit steep.csv --target y --auto --json").stdout)
    options = {"formula": chosen["auto"]["formula"], **chosen["auto"]["options"]}
    assert "clip" in options
    command = "\n".join(command_lines(["fitline", "fit", "steep.csv", "--json"], options, 80))
    assert json.loads(sh(command).stdout)["metrics"] == chosen["metrics"]


def test_a_yes_or_no_is_searched_by_deviance(sh):
    sh("""awk -F, 'NR == 1 {print; next} {print $1 "," (NR % 3 ? "n" : "y")}' curve.csv > b.csv""")
    printed = " ".join(sh("fitline fit b.csv --target y --auto").stdout.split())
    assert "never saw, mean deviance is 1." in printed
    assert "own held-out mean deviance: 1." in printed
