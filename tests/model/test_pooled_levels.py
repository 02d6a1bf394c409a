"""Levels that `min_level_count` pools may be personal, so nothing keeps them."""

from pathlib import Path

import pytest

from fitline.errors import InvalidError
from fitline.model.storage import dump, export, load
from fitline.operations.append import append
from fitline.operations.diagnose import diagnose
from fitline.report.cells import level_cell
from tests.support.fitting import codes, column, fit, message, predict, table

RARE = ["ann@example.org", "bo@example.org", "Staff"]
ROWS = {"who": [*["staff"] * 3, *["guest"] * 3, *RARE], "y": [1, 2, 3, 4, 5, 6, 10, 11, 15]}
# The same fit, exported by a release that listed them.
EARLIER = (Path(__file__).parent / "earlier" / "pooled.json").read_bytes()


@pytest.fixture(params=["new", "earlier"])
def model(request):
    return fit(ROWS, "y ~ who", min_level_count=2) if request.param == "new" else load(EARLIER)


def test_no_pooled_level_is_stored_answered_or_exported(model):
    answers = [model.result(), diagnose(model)]
    for held in [dump(model), export(model), *(one.model_dump_json().encode() for one in answers)]:
        assert [level for level in RARE if level.encode() in held] == []
    assert all(level.encode() in EARLIER for level in RARE)
    assert '3 rare levels of "who"' in message(model.result(), "levels_pooled")


def test_a_guess_cannot_be_confirmed(model):
    right, wrong = (predict(model, {"who": [guess]}) for guess in (RARE[0], "cy@example.org"))
    assert right == wrong
    assert codes(right) == ["levels_pooled"]


def test_rows_are_predicted_by_their_group_s_mean(model):
    model = load(export(model))
    assert predict(model, ROWS).predictions == pytest.approx([2] * 3 + [5] * 3 + [12] * 3)
    listed = predict(model, {"who": ["staff", "GUEST"]})
    assert (listed.predictions, listed.warnings) == (pytest.approx([2, 5]), [])


def test_an_append_pools_what_is_rare_and_refuses_what_is_not(model):
    grown = append(model, table({"who": [RARE[0], "cy@example.org"], "y": [20, 24]}))
    assert column(grown) == pytest.approx([5, 2 - 5, 16 - 5])
    assert b"example.org" not in dump(grown)
    with pytest.raises(InvalidError, match="Fit all the rows again"):
        append(model, table({"who": ["owner", "owner"], "y": [20, 24]}))


def test_a_pooled_number_does_not_stay_as_the_end_of_a_range():
    model = fit({"id": [0, 0, 1, 1, 5551234], "y": [1, 2, 3, 4, 9]}, "y ~ C(id)", min_level_count=2)
    known, category = model.design.input["id"], model.design.variables[0]
    assert (known.low, known.high) == (None, None)
    stand_in = level_cell(known, category, "(other)")
    assert predict(model, {"id": [stand_in, 5551234]}).predictions == pytest.approx([9, 9])


def test_a_guessed_encoding_is_not_shown_by_a_pooled_level():
    content = "who,y\na,1\na,2\nb,3\nb,5\nJürgen Müller,9\n".encode("cp1252")
    model = fit(content, "y ~ who", min_level_count=2)
    assert "encoding_guessed" in codes(model)
    assert [part for part in (b"rgen", b"ller") if part in dump(model)] == []
