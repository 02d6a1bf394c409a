"""The manual's worked examples find the truths that their synthetic tables were made from."""

import pytest

from tests.test_manual import examples, run


def test_each_example_finds_its_truth(start_server, tmp_path):
    printed = run(examples("docs/examples.md"), tmp_path, start_server().port)
    answers = {name: values for name, *values in map(str.split, printed.splitlines())}
    # Each truth, and the most that its interval may span.
    truths = {
        "elasticity": (-1.5, 0.2),
        "units_for_one_more": (-1.5 * 200 * 4**-2.5, 1),
        "orders": (100 + 740 / 10 + 30, 25),
        "within": (0.5, 0.1),
        "b-a": (4, 4),
        "c-a": (0, 4),
        "c-b": (-4, 4),
        "concentration": (5, 0.5),
    }
    for name, (truth, span) in truths.items():
        low, high = map(float, answers[name])
        assert low < truth < high < low + span, name
    assert float(*answers["error_on_the_latest_days"]) == pytest.approx(5, rel=0.2)
    assert float(*answers["plain"]) == pytest.approx(1.5, rel=0.1)
    assert answers["curve"] == ["sound"]
