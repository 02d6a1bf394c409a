"""What a fit learns from a table, and replays on new rows."""

import numpy as np
import pytest

from fitline.errors import InvalidError
from tests.support.fitting import codes, column, fit, message, predict, scored, terms

Y = [1, 3, 2, 5, 4, 6]


def test_gaps_are_counted_by_column_and_marker():
    data = {"a": [1, "NA", 3, "?", 5, 6, None], "spare": [None] * 6 + [1], "y": [*Y, 7]}
    model = fit(data, features=["a"])
    assert (model.summary.n_obs, model.summary.rows_dropped) == (4, 3)
    assert '(1 empty, 1 "?", 1 "NA")' in message(model, "rows_dropped")
    with pytest.raises(InvalidError, match='row 1, column "a"'):
        fit(data, features=["a"], missing="error")


@pytest.mark.parametrize(
    ("n", "gaps", "refused"), [(20, 10, False), (44, 11, False), (43, 11, True)]
)
def test_the_default_refuses_to_lose_a_quarter(n, gaps, refused):
    data = {"a": [None] * gaps + list(range(n - gaps)), "y": list(np.sin(range(n)))}
    assert fit(data, missing="drop").summary.rows_dropped == gaps
    if refused:
        with pytest.raises(InvalidError, match="missing: drop"):
            fit(data)
    else:
        assert fit(data).summary.rows_dropped == gaps


def test_fills_are_frozen_and_replayed():
    data = {"a": [1, 2, None, 4, 100, 3], "g": ["u", None, "v", "u", "v", None], "y": Y}
    model = fit(data, missing="fill")
    assert terms(model) == ["Intercept", "a", "g[v]", "g[(missing)]"]
    answer = predict(model, {"a": [None, 3, 50], "g": [None, "(missing)", "u"]})
    assert (
        answer.predictions[0]
        == answer.predictions[1]
        == pytest.approx(column(model) @ [1, 3, 0, 1])
    )
    assert codes(answer) == ["values_filled"]


def test_held_out_rows_teach_nothing():
    """Whichever half is held out, the median of the other differs from that of all."""
    data = {"a": [None, None, *(2.0**k for k in range(19))], "y": list(np.sin(range(21)))}
    fills = {
        fit(data, missing="fill", test_size=0.5, seed=s).design.input["a"].fill for s in range(6)
    }
    assert len(fills) > 2


def test_rare_levels_are_pooled():
    model = fit({"g": [*"bbbcc", "a", "z"], "y": [*Y, 8]}, min_level_count=2)
    assert terms(model) == ["Intercept", "g[c]", "g[(other)]"]
    assert predict(model, {"g": ["a", "z", "b"]}).predictions == pytest.approx([7, 7, 2])


def test_numbers_as_levels_sort_as_numbers_in_any_format():
    model = fit({"k": [10, 2, 33] * 2, "y": Y}, categorical=["K "])
    assert terms(model) == ["Intercept", "k[10]", "k[33]"]
    assert predict(model, b"k\n10.0\n2\n").predictions == pytest.approx([3, 3.5])


def test_letter_case_in_levels():
    model = fit({"g": ["yes", "no"] * 3, "y": Y})
    assert predict(model, {"G": [" Yes"]}).predictions == pytest.approx([7 / 3])
    assert "similar_levels" in codes(fit({"g": ["yes", "no", "Yes"] * 2, "y": Y}))


def test_two_unicode_spellings_of_one_word_are_one_level():
    model = fit({"g": ["Z\u00fcrich", "Bern", "Zu\u0308rich"] * 2, "y": Y})
    assert terms(model) == ["Intercept", "g[Z\u00fcrich]"]
    answer = predict(model, {"g": ["Zu\u0308rich", "\uff22ern."]})
    assert answer.predictions == pytest.approx([3.5, 3.5])
    assert "similar_levels" in codes(fit({"g": ["St  Gallen", "Bern", "St Gallen."] * 2, "y": Y}))


def test_a_lone_level_is_reported_as_aliased():
    model = fit({"g": ["u"] * 6, "y": Y})
    assert '"g[u]"' in message(model, "aliased_terms")


def test_booleans_and_dates_are_numbers():
    days = [f"1970-01-{day:02}" for day in range(2, 8)]
    model = fit({"day": days, "y": Y})
    assert column(model) == pytest.approx([0.4, 31 / 35])
    assert "1970-01-02 to 1970-01-07" in message(
        predict(model, {"day": ["1971-01-01"]}), "extrapolation"
    )
    assert column(fit({"on": [True, False] * 3, "y": Y})) == pytest.approx([14 / 3, -7 / 3])


def test_a_spreadsheets_serial_number_is_not_taken_for_a_date():
    model = fit({"day": [f"2025-03-0{day}" for day in range(1, 7)], "y": Y})
    with pytest.raises(InvalidError, match="is not a date"):
        predict(model, b"day\n45720\n")


def test_the_order_of_day_and_month_is_replayed():
    csv = b"day,y\n13/01/1970,1\n02/01/1970,3\n03/02/1970,2\n"
    model = fit(csv)
    assert predict(model, csv).predictions[2] == pytest.approx(column(model) @ [1, 33])


def test_empty_rows_are_spacing():
    csv = b"x,y\n1,1\n,\n2,3\n3,2\n"
    model = fit(csv)
    assert (model.summary.rows_dropped, "rows_dropped" in codes(model)) == (0, False)
    assert predict(model, csv).predictions == [
        pytest.approx(1.5),
        None,
        pytest.approx(2),
        pytest.approx(2.5),
    ]


def test_identifiers_and_empty_columns_are_left_out_unless_named():
    data = {"id": list("uvwxyz"), "note": [None] * 6, "a": [1, 2, 3, 4, 5, 6], "y": Y}
    model = fit(data)
    assert model.features == fit(data, "y ~ .").features == ["a"]
    assert all(name in message(model, "columns_left_out") for name in ('"id"', '"note"'))
    assert len(terms(fit(data, features=["id"]))) == 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "g", "family": "gaussian"}, 'such as "u" at row 0'),
        ({"target": "yy"}, 'Did you mean "y"'),
        ({"target": None}, "`target` or `formula`"),
        ({"formula": "y ~ log(g)"}, '"g" holds text'),
        ({"formula": "y ~ C(g, 'q')"}, '"u" and "v"'),
        ({"formula": "y ~ 0"}, "no terms"),
        ({"features": ["a", "y"]}, "Remove the target"),
        ({"weights": "a"}, "row 2"),
        ({"covariance": "cluster", "cluster": "one"}, "two groups"),
        ({"covariance": "hac", "lags": 6}, "only 6 rows"),
        ({"cv": 7}, "only 6 rows"),
        ({"test_size": 0.99}, "leaves none"),
    ],
)
def test_refusals_name_the_cause(options, words):
    data = {"a": [1, 2, -3, 4, 5, 6], "g": ["u", "v"] * 3, "one": [1] * 6, "y": Y}
    with pytest.raises(InvalidError) as caught:
        fit(data, **options)
    assert words in caught.value.detail


@pytest.mark.parametrize(
    ("target", "forward", "back"),
    [
        ("log(y)", np.log, np.exp),
        ("log1p(y)", np.log1p, np.expm1),
        ("sqrt(y)", np.sqrt, np.square),
        ("log(2*y + 1)", lambda y: np.log(2 * y + 1), lambda t: (np.exp(t) - 1) / 2),
        ("I(-y/10)", lambda y: -y / 10, lambda t: -10 * t),
    ],
)
def test_a_transformed_target_in_its_own_units(target, forward, back):
    x, y = np.arange(1.0, 7), np.array(Y) + 20.0
    data = {"x": x, "y": y}
    model = fit(data, f"{target} ~ x")
    fitted = np.polyval(np.polyfit(x, forward(y), 1), x)
    on_scale = predict(model, data, interval="prediction")
    median = predict(model, data, interval="prediction", scale="original")
    assert (on_scale.scale, median.scale) == ("model", "original")
    assert median.predictions == pytest.approx(back(fitted))
    ends = np.sort(back(np.array([on_scale.lower, on_scale.upper])), axis=0)
    assert np.array([median.lower, median.upper]) == pytest.approx(ends)
    smeared = back(fitted[:, None] + (forward(y) - fitted)).mean(axis=1)
    assert predict(model, data, scale="original_mean").predictions == pytest.approx(smeared)
    assert scored(model, data, scale="original").rss == pytest.approx(
        np.sum((y - back(fitted)) ** 2)
    )


def test_a_target_that_cannot_be_turned_back():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": Y}
    with pytest.raises(InvalidError, match="scale: model"):
        predict(fit(data, "I(y/x) ~ x"), data, scale="original")
