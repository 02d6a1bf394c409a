"""What R has no answer for. Slopes and means are held to the model's own predictions."""

import json

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from fitline.contract.effects import EffectsOptions
from fitline.contract.options import FitOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.model.storage import dump, export, from_document, load
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.operations.effects import effects as effects_of
from fitline.operations.fit_source import fit_source
from fitline.streams.files import find_in_folder
from fitline.tables.table import Arrays
from tests.support.effects import effects, numbers
from tests.support.fitting import codes, column, fit, message, predict, table, terms


def synthetic(n=240, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.uniform(1, 9, n), random.normal(5, 1, n)
    g, days = random.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1]), random.integers(0, 700, n)
    y = 20 + np.sin(x) + x * z / 5 + (g == "b") * x / 2 + random.normal(size=n) / 2
    dates = (np.datetime64("2024-01-01") + days).astype(str)
    return {"x": x, "z": z, "g": g, "d": dates, "w": random.uniform(0.5, 3, n), "y": y}


ROWS = synthetic()


def predicted(model, rows=ROWS, scale=None, **changes):
    n = len(next(iter(rows.values())))
    columns = rows | {name: np.broadcast_to(value, n) for name, value in changes.items()}
    return np.array(predict(model, columns, scale=scale).predictions)


def estimates(entries):
    return [entry.estimate for entry in entries]


def refusal(model, code, rows=None, kind=InvalidError, **options):
    with pytest.raises(kind) as raised:
        effects(model, rows, **options)
    assert raised.value.code == code
    return raised.value.detail


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + z + g", {}),
        ("y ~ s(x):g + s(x, z)", {}),
        ("y ~ s(log(x)) + s(g) + z", {}),
        ("y ~ scale(x)*scale(z, scale = FALSE) + I(x*(g == 'b'))", {}),
        ("y ~ poly(x, 3) + z", {"clip": {"x": [2.5, 7.5]}}),
        ("y ~ x*z*g", {"solver": "ridge", "alpha": 1.0}),
        ("log(y + 3) ~ ns(x, 3)*g + z", {"scale": "original_mean"}),
        ("log10(y) ~ x*z", {"scale": "original"}),
        ("log1p(y) ~ x*z", {"scale": "original_mean"}),
        ("sqrt(2*y) ~ x*z + g", {"scale": "original_mean"}),
        ("1/y ~ x*z + g", {"scale": "original"}),
        ("exp(y/10) ~ x*z + g", {"scale": "original"}),
        ("I(3 - y/2) ~ x*z + g", {"scale": "original"}),
        (None, {"auto": True, "features": ["x", "z", "g"]}),
    ],
)
def test_effects_over_rows_are_those_of_the_predictions(formula, options):
    model, step = fit(ROWS, formula, **options), 1e-7
    moved = [predicted(model, x=ROWS["x"] + by) for by in (-step, step)]
    [slope] = effects(model, ROWS, variable="x").slopes
    assert slope.estimate == pytest.approx(np.mean(moved[1] - moved[0]) / (2 * step), rel=1e-6)
    assert slope.n_rows == 240
    if "g" in model.summary.formula and "g" in model.features:
        answer = effects(model, ROWS, variable="g", at={"g": ["a", "b"]})
        means = [predicted(model, g=level).mean() for level in "ab"]
        assert estimates(answer.means) == pytest.approx(means, rel=1e-12)
        assert estimates(answer.contrasts) == pytest.approx([means[1] - means[0]], rel=1e-10)


@pytest.mark.parametrize("target", ["y", "log(y)", "1/y", "sqrt(y)"])
@pytest.mark.parametrize("terms", ["s(x) + z*g", "x*g + z"])
def test_a_mean_at_one_point_has_the_confidence_interval_of_its_prediction(target, terms):
    model = fit(ROWS, f"{target} ~ {terms}", covariance="hc1", scale="original")
    points = {"x": [3.0] * 3, "z": [4.0] * 3, "g": list("abc")}
    expected = predict(model, points, interval="confidence", level=0.8)
    for rows in (None, {"x": [1.5], "z": [4.0]}):
        answer = effects(model, rows, variable="g", at={"x": 3, "z": 4}, level=0.8)
        found = numbers(answer.means)[:, [0, 3, 4]].T
        assert found == pytest.approx(
            np.array([expected.predictions, expected.lower, expected.upper])
        )


def test_a_transformed_target_says_its_scale():
    model = fit(ROWS, "log(y) ~ log(x) + g")
    logged, back = (effects(model, variable="g", scale=one) for one in (None, "original"))
    assert (logged.response, logged.scale, back.response) == ("log(y)", "model", "y")
    assert logged.ratio_of == "medians"
    ratio = back.means[1].estimate / back.means[0].estimate
    assert logged.contrasts[0].ratio.estimate == pytest.approx(ratio)
    assert effects(fit(ROWS, "log(y + 1) ~ g"), variable="g").ratio_of is None
    assert "cannot be turned back" in refusal(
        fit(ROWS, "I(y/w) ~ x"), "scale_unavailable", variable="x", scale="original"
    )


def test_a_slope_along_a_log_is_an_elasticity():
    model = fit(ROWS, "log(y) ~ log(x) + g")
    [slope] = effects(model, variable="log( x )").slopes
    assert numbers([slope])[0, :2] == pytest.approx(
        [column(model)[1], column(model, "std_error")[1]]
    )
    refusal(fit(ROWS, "y ~ log(x) + x"), "no_slope", variable="log(x)")


def test_at_a_knot_the_slope_is_the_mean_of_its_sides():
    model = fit(ROWS, "y ~ s(x)")
    knot = model.design.variables[0].knots[5]
    below, at, above = estimates(
        effects(model, variable="x", at={"x": [knot - 1e-6, knot, knot + 1e-6]}).slopes
    )
    assert below != above
    assert at == pytest.approx((below + above) / 2)


def test_other_numbers_stand_at_their_plain_means_whatever_the_weights():
    answer = effects(fit(ROWS, "y ~ log(x) + z + g", weights="w"), variable="g")
    assert answer.held == pytest.approx({"x": ROWS["x"].mean(), "z": ROWS["z"].mean()})


def test_a_mean_counts_filled_gaps_and_no_dropped_row():
    x = [None if at < 40 else value for at, value in enumerate(ROWS["x"])]
    for missing, kept in (("drop", x[40:]), ("fill", [np.median(x[40:])] * 40 + x[40:])):
        model = fit(ROWS | {"x": x}, "y ~ log(x) + g", missing=missing)
        assert effects(model, variable="g").held == pytest.approx({"x": np.mean(kept)})


def test_means_outlast_a_reload_and_follow_an_append():
    rows = ROWS | {"two": np.where(ROWS["z"] > 5, 2.0, 7.0), "three": np.arange(240) // 100}
    formula = "y ~ log(x) + log(two) + log1p(three) + z + g"
    first, rest = ({n: v[part] for n, v in rows.items()} for part in (slice(150), slice(150, None)))
    early = load(dump(fit(first, formula)))
    assert effects(early, variable="g").averaged == ["two", "three"]
    whole, grown = (
        effects(m, variable="g") for m in (fit(rows, formula), append(early, table(rest)))
    )
    assert grown.averaged == whole.averaged == ["two"]
    assert numbers(grown.means) == pytest.approx(numbers(whole.means))


def test_dates_have_slopes_by_the_day_and_parts_that_are_categories():
    model = fit(ROWS, "y ~ d + quarter(d) + x")
    answer = effects(model, variable="d", at={"d": "2024-06-01"})
    assert answer.slopes[0].label == "d | d = 2024-06-01"
    assert answer.slopes[0].estimate == pytest.approx(column(model)[1])
    assert "quarter(d)" in message(answer, "jumps_left_out")
    quarters = effects(model, variable="quarter(d)")
    assert estimates(quarters.contrasts[:3]) == pytest.approx(column(model)[2:5])
    assert effects(model, variable="x", by="quarter(d)").slopes[3].at == {"quarter(d)": "Q4"}


def test_a_part_of_a_date_is_averaged_unless_the_date_is_given():
    model = fit(ROWS, "y ~ quarter(d) + g")
    days = {"d": ["2024-02-01", "2024-05-01", "2024-08-01", "2024-11-01"]}
    expected = predicted(model, days, g="a")
    assert effects(model, variable="g").means[0].estimate == pytest.approx(expected.mean())
    for rows in (None, ROWS):
        answer = effects(model, rows, variable="g", at={"d": days["d"]})
        assert estimates(answer.means[::3]) == pytest.approx(expected)


@pytest.mark.parametrize("term", ["I(x > 5)", "cut(x, c(0, 5, 10))"])
def test_a_number_that_only_jumps_gives_the_size_of_its_jump(term):
    model = fit(ROWS, f"y ~ {term} + z")
    for rows in (None, ROWS):
        [jump] = effects(model, rows, variable="x").contrasts
        assert numbers([jump])[0, :2] == pytest.approx(
            [column(model)[1], column(model, "std_error")[1]]
        )
    assert "I(x > 7)" in refusal(fit(ROWS, f"y ~ {term} + I(x > 7)"), "no_slope", variable="x")


def test_text_that_is_only_tested_has_its_named_levels_and_the_rest():
    model = fit(ROWS, "y ~ I(g == 'b') + x")
    [contrast] = effects(model, variable="g").contrasts
    assert (contrast.label, contrast.estimate) == ("(other) - b", pytest.approx(-column(model)[1]))


def test_a_column_that_is_both_a_category_and_a_number_moves_as_one():
    rows = ROWS | {"k": np.round(ROWS["z"]).clip(4, 6) * 1.5}
    model = fit(rows, "y ~ C(k) + k:x")
    expected = predicted(model, {"k": [6.0, 7.5, 9.0]}, x=ROWS["x"].mean())
    assert estimates(effects(model, variable="C(k)").means) == pytest.approx(expected)
    assert estimates(effects(model, variable="k", at={"k": 7.5}).means) == pytest.approx(
        [expected[1]]
    )


def test_rows_need_not_hold_what_is_set_and_gaps_are_told():
    model = fit(ROWS, "y ~ x*g + z")
    answer = effects(model, {"x": [2, 4, None], "z": [5, 5, 5]}, variable="g")
    assert [entry.n_rows for entry in answer.means] == [2] * 3
    assert "missing_values" in codes(answer)
    assert "missing value" in refusal(model, "no_rows", {"x": [None], "z": [5]}, variable="g")
    refusal(model, "unseen_level", {"x": [2], "z": [5], "g": ["q"]}, variable="x")
    refusal(model, "invalid_field", ROWS, variable="g", by="x")


def test_rows_may_be_arrays():
    model = fit(ROWS, "y ~ x*z")
    rows = Arrays(np.column_stack([ROWS["x"], ROWS["z"]]))
    answer = effects_of(model, rows, EffectsOptions(variable="x"))
    assert numbers(answer.slopes) == pytest.approx(numbers(effects(model, variable="x").slopes))


def test_at_is_read_as_a_row_is():
    model = fit(ROWS | {"x": [f"${value:.2f}" for value in ROWS["x"]]}, "y ~ log(x)*g")
    answer = effects(model, variable="X", at={"x": ["$2", 50], "G": " B"})
    assert [entry.at for entry in answer.slopes] == [{"x": 2, "g": "b"}, {"x": 50, "g": "b"}]
    assert "extrapolation" in codes(answer)
    refusal(model, "mixed_units", variable="x", at={"x": "€2"})
    refusal(model, "outside_domain", variable="x", at={"x": -1})
    refusal(model, "unknown_level", variable="x", at={"g": "q"})
    refusal(model, "invalid_field", variable="x", at={"x": []})
    refusal(model, "invalid_field", variable="x", at={"x": "NA"})
    refusal(model, "invalid_field", variable="g", by="g")
    assert "not a feature" in refusal(model, "unknown_column", variable="y")


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("solver", ["ols", "ridge"])
def test_what_the_rows_cannot_tell_is_null(unit, solver):
    rows = ROWS | {"twice": 2 * ROWS["z"] * unit, "same": np.full(240, 3 * unit)}
    model = fit(rows, "y ~ x + z + twice + same + g", solver=solver)
    for name in ("z", "twice", "same") if solver == "ols" else ("same",):
        answer = effects(model, variable=name)
        assert np.isnan(numbers(answer.slopes)).all()
        assert "same" in message(answer, "not_estimable")
    assert None not in estimates(effects(model, variable="g").means)
    assert effects(model, variable="x").slopes[0].estimate == pytest.approx(column(model)[1])


def test_a_model_without_errors_gives_estimates_alone():
    model = fit(ROWS, "y ~ x + g", solver="lasso", alpha=0.01)
    for answer in (effects(model, variable="g"), effects(model, hypotheses=["x = 0"])):
        found = numbers(answer.contrasts or answer.hypotheses)
        assert np.isfinite(found[:, 0]).all()
        assert np.isnan(found[:, 1:]).all()
        assert codes(answer) == ["no_standard_errors"]


def test_an_export_without_sums_answers_what_it_can():
    model = fit(ROWS, "y ~ log(x) + z*g")
    bare = from_document(json.loads(export(model, sums=False)))
    assert bare.centres is None
    assert '"x"' in refusal(bare, "unknown_mean", variable="g")
    for asked in ({"variable": "z", "by": "g", "at": {"z": 5}}, {"rows": ROWS, "variable": "x"}):
        answer = effects(bare, **asked)
        assert estimates(answer.slopes) == pytest.approx(estimates(effects(model, **asked).slopes))
        assert {"no_standard_errors", "sums_left_out"} <= set(codes(answer))
    aliased = fit(ROWS, "y ~ x + I(2*x)")
    refusal(from_document(json.loads(export(aliased, sums=False))), "sums_left_out", variable="x")


def test_the_limits_name_the_way_round_them():
    rows = {"g": [f"g{at % 120}" for at in range(600)], "x": np.arange(600.0) % 7}
    model = fit(rows | {"y": np.sin(np.arange(600))}, "y ~ g + x")
    assert "7,140" in refusal(model, "too_many_contrasts", kind=TooLargeError, variable="g")
    assert len(effects(model, variable="g", contrasts="none").means) == 120
    many = {"variable": "x", "by": "g", "at": {"x": list(range(9))}}
    assert "1,080" in refusal(model, "too_many_effects", kind=TooLargeError, **many)


def test_forty_categories_need_no_grid_of_them_all():
    random = np.random.default_rng(1)
    rows = {f"c{at}": random.choice(list("pqr"), 300) for at in range(40)}
    model = fit(rows | {"y": random.normal(size=300)})
    beta = column(model)
    assert effects(model, variable="c0").means[0].estimate == pytest.approx(
        beta[0] + beta[3:].sum() / 3
    )


def test_every_coefficient_can_be_named_as_its_table_spells_it():
    rows = ROWS | {"a b": ROWS["w"], "2019": ROWS["w"] ** 2, "g": np.char.add(ROWS["g"], " = [1]")}
    model = fit(rows, "y ~ poly(x, 2)*g + ns(z, 2) + I(x >= 5) + `a b` + `2019` + log(x + 1)")
    names = [f"`{term}`" if term == "2019" else term for term in terms(model)]
    answer = effects(model, hypotheses=[f"{name} = 0" for name in names])
    fields = ("estimate", "std_error", "p_value", "ci_low", "ci_high")
    expected = np.column_stack([column(model, field) for field in fields])
    assert numbers(answer.hypotheses) == pytest.approx(expected, rel=1e-9)


def test_the_joint_test_passes_over_what_follows_and_refuses_what_contradicts():
    model = fit(ROWS, "y ~ x + z + w")
    joint = effects(model, hypotheses=["x", "z == 0", "x = z", "(w - x)/2 = 0"]).joint
    assert (joint.df, joint.df_resid) == (3, 236)
    assert joint.f_statistic == pytest.approx(model.summary.metrics.f_statistic)
    assert "contradicts" in refusal(model, "invalid_hypothesis", hypotheses=["x = 1", "2*x = 1"])


def test_a_hypothesis_on_aliased_terms_is_answered_only_if_it_can_be():
    model = fit(ROWS | {"twice": 2 * ROWS["x"]}, "y ~ x + twice")
    answer = effects(model, hypotheses=["x + 2*twice = 0", "x = 0"])
    assert estimates(answer.hypotheses) == [pytest.approx(column(model)[1]), None]
    assert answer.joint.p_value is None
    assert "not_estimable" in codes(answer)


def test_too_few_clusters_leave_the_joint_test_null():
    answer = effects(fit(ROWS, "y ~ x + z + w", cluster="g"), hypotheses=["x", "z", "w"])
    assert answer.joint.p_value is None
    assert "no_joint_test" in codes(answer)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "x*z = 1",
        "x/z",
        "x > 1",
        "x = z = 0",
        "1 = 2",
        "x - x",
        "x/0",
        "x +",
        "1e999*x",
        "(" * 99,
    ],
)
def test_what_is_no_linear_equation_is_refused(text):
    refusal(fit(ROWS, "y ~ x + z"), "invalid_hypothesis", hypotheses=[text])


@pytest.mark.parametrize("text", ["g[q] = 0", "log(x) = 0", "__import__('os')", "x:z"])
def test_an_unknown_coefficient_is_named(text):
    detail = refusal(fit(ROWS, "y ~ x + z + g"), "unknown_coefficient", hypotheses=[text])
    assert f'names "{text.removesuffix(" = 0")}"' in detail


@pytest.mark.parametrize(
    "options", [{}, {"variable": "x", "hypotheses": ["x"]}, {"hypotheses": ["x"], "by": "g"}]
)
def test_a_request_asks_one_question(options):
    with pytest.raises(ValidationError, match="`variable`"):
        EffectsOptions(**options)


@pytest.mark.parametrize("options", [{}, {"covariance": "hc1"}, {"weights": "w"}])
def test_absorbed_effects_give_the_contrasts_and_slopes_of_indicators(options):
    rows = ROWS | {"firm": [f"f{at % 12}" for at in range(240)]}
    absorbed, written = (fit(rows, f"y ~ log(x)*g + z {sign} firm", **options) for sign in "|+")
    questions = {"contrasts": {"variable": "g"}, "slopes": {"variable": "x", "by": "g"}}
    questions["hypotheses"] = {"hypotheses": ["g[b] = g[c]", "z = 1"]}
    for part, asked in questions.items():
        for sent in (None, rows)[: 1 + ("variable" in asked)]:
            found, expected = (effects(model, sent, **asked) for model in (absorbed, written))
            assert numbers(getattr(found, part)) == pytest.approx(numbers(getattr(expected, part)))
            assert ("absorbed_at_average" in codes(found)) == (part == "contrasts")
    found, expected = (
        predict(model, rows, solve_for="z", interval="confidence") for model in (absorbed, written)
    )
    assert found.predictions == pytest.approx(expected.predictions)
    assert "absorbed" in refusal(absorbed, "invalid_field", variable="firm")
    refusal(absorbed, "unknown_coefficient", hypotheses=["Intercept"])


def test_a_model_for_each_group_is_refused():
    model = fit(ROWS, "y ~ x", by=["g"])
    refusal(model, "unsupported_combination", variable="x")
    with pytest.raises(InvalidError, match="`solve_for`"):
        predict(model, ROWS, solve_for="x")


@pytest.mark.parametrize("options", [{}, {"covariance": "hc1"}])
def test_a_nested_test_under_absorbed_effects_is_that_of_the_extra_term(options):
    rows = ROWS | {"firm": [f"f{at % 12}" for at in range(240)]}
    formulas = ("y ~ x | firm", "y ~ x + z | firm", "y ~ x | g")
    models = [fit(rows, formula, **options) for formula in formulas]
    [test] = compare(models).f_tests
    assert test.f_statistic == pytest.approx(column(models[1], "t")[1] ** 2)


def test_a_rare_second_value_far_from_zero_makes_a_number_two_valued():
    rows = synthetic(20_000) | {"year": 2020.0 + (np.arange(20_000) < 3)}
    assert effects(fit(rows, "y ~ year + g"), variable="g").averaged == ["year"]


def test_a_rounded_range_gives_no_levels():
    rows = ROWS | {"dose": np.where(ROWS["z"] > 5, 1.23456, 7.65432)}
    answer = effects(fit(rows, "y ~ log(dose) + g", keep_sample=False), variable="g")
    assert answer.held == pytest.approx({"dose": rows["dose"].mean()})


@pytest.mark.parametrize("options", [{}, {"covariance": "hc1"}, {"covariance": "hc3"}])
def test_a_category_of_many_levels_gives_its_coefficients(options):
    rows = ROWS | {"firm": [f"f{at % 40:02}" for at in range(240)]}
    model = fit(rows, "y ~ firm*x", **options)
    slopes = effects(model, variable="x", by="firm").slopes
    contrasts = effects(model, variable="firm", at={"x": 0}).contrasts[:39]
    expected = np.column_stack([column(model), column(model, "std_error")])[1:41]
    assert numbers([*contrasts, slopes[0]])[:, :2] == pytest.approx(expected, nan_ok=True)


def test_streamed_files_give_the_same_means(tmp_path):
    for part in range(3):
        pl.DataFrame(ROWS)[part * 80 : part * 80 + 80].write_parquet(tmp_path / f"{part}.parquet")
    options = FitOptions(formula="y ~ log(x) + z + g", weights="w")
    model = fit_source(find_in_folder(["*.parquet"], tmp_path), options, None, None)
    held = effects(model, variable="g").held
    assert held == pytest.approx({"x": ROWS["x"].mean(), "z": ROWS["z"].mean()})


def test_a_robust_fit_has_its_own_errors_and_is_not_ranked_beside_least_squares():
    rows = ROWS | {"y": ROWS["y"] + 50 * (ROWS["z"] > 6.2)}
    model = fit(rows, "y ~ x + z + g", solver="robust")
    answer = effects(model, variable="g")
    assert answer.held == pytest.approx({"x": ROWS["x"].mean(), "z": ROWS["z"].mean()})
    expected = [column(model)[3], column(model, "std_error")[3]]
    assert numbers(answer.contrasts)[0, :2] == pytest.approx(expected)
    with pytest.raises(InvalidError, match="one is robust"):
        compare([model, fit(rows, "y ~ x + z + g")])
    [test] = compare([model, fit(rows, "y ~ x + g", solver="robust")]).f_tests
    assert test.f_statistic == pytest.approx(column(model, "t")[2] ** 2)
