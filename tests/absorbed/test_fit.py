"""An absorbed fit is the fit with a column for each level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.engine.absorb import schur
from fitline.engine.absorb.panel import Panel
from fitline.errors import InvalidError
from fitline.operations.append import append
from tests.support.fitting import codes, column, fit, message, scored, table, terms
from tests.support.panels import panel, rows_of, two_markets

DATA = panel()
N = len(DATA["y"])


def slopes(model, names, field="estimate"):
    return column(model, field)[[terms(model).index(name) for name in names]]


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ x*g + poly(z, 2)", {"weights": "w"}),
        ("log(y + 50) ~ ns(x, 3) + offset(z / 100)", {"covariance": "hc1"}),
        ("y ~ x + z", {"covariance": "hac", "lags": 2}),
        ("y ~ x:C(year)", {"exclude_rows": [5]}),
        ("y ~ 1", {}),
    ],
)
def test_it_equals_the_model_with_columns(left, options):
    model = fit(DATA, f"{left} | firm + year", **options)
    plain = fit(DATA, f"{left} + firm + C(year)", **options)
    assert "Intercept" not in terms(model)
    for field in ("estimate", "std_error", "p_value"):
        assert_allclose(column(model, field), slopes(plain, terms(model), field), rtol=1e-8)
    ours, theirs = model.summary.metrics, plain.summary.metrics
    for name in ("df_model", "df_resid", "rss", "tss", "r2", "adj_r2", "rse", "mae", "aic", "bic"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-9), name
    for mine, other in zip(model.checks.influence, plain.checks.influence, strict=True):
        assert mine.model_dump() == pytest.approx(other.model_dump(), rel=1e-7)
    assert scored(model, DATA).r2 == pytest.approx(scored(plain, DATA).r2, rel=1e-10)
    assert fit(DATA, model.summary.formula, **options).summary.formula == model.summary.formula


def test_within_r2_is_the_gain_over_the_effects_alone():
    metrics = fit(DATA, "y ~ x | firm + year").summary.metrics
    bare = fit(DATA, "y ~ firm + C(year)").summary.metrics
    assert metrics.within_r2 == pytest.approx(1 - metrics.rss / bare.rss)
    assert bare.within_r2 is None


def test_a_category_of_many_levels_may_stay_a_term():
    model, plain = fit(DATA, "y ~ x + firm | year"), fit(DATA, "y ~ x + firm + C(year)")
    assert_allclose(column(model, "std_error"), slopes(plain, terms(model), "std_error"))


@pytest.mark.parametrize("solver", [{}, {"MOST_INVERTED": 0, "_FIRST_ITERATIONS": 500}])
@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e12])
def test_what_the_effects_explain_is_aliased(solver, scale, monkeypatch):
    for name, value in solver.items():
        monkeypatch.setattr(schur, name, value)
    born = np.unique(DATA["firm"], return_inverse=True)[1] * 0.37 + 1900
    more = {"size": born * scale, "age": (DATA["year"] - born) * scale}
    more["rest"] = (DATA["year"] - born - DATA["x"]) * scale
    model = fit(DATA | more, "y ~ size + x + age + rest + z | firm + year")
    assert model.checks.aliased == ["size", "age", "rest"]
    assert "absorbed effects" in message(model, "aliased_terms")
    plain = fit(DATA, "y ~ x + z | firm + year")
    assert_allclose(slopes(model, ["x", "z"], "t"), column(plain, "t"), rtol=1e-8)


def test_every_term_may_be_aliased():
    model = fit(DATA, "y ~ year | firm + year", cluster="firm")
    assert model.result().coefficients[0].estimate is None
    assert model.summary.metrics.within_r2 == pytest.approx(0, abs=1e-12)


def test_a_slight_change_within_levels_is_still_estimated():
    start = np.unique(DATA["firm"], return_inverse=True)[1] * 1e4 + DATA["year"] * 1e5
    model = fit(DATA | {"t": start + DATA["x"]}, "y ~ t + z | firm + year")
    assert_allclose(column(model), column(fit(DATA, "y ~ x + z | firm + year")), rtol=1e-7)


def test_exact_fits_are_called_exact():
    exact = fit(DATA, "mean ~ x + z | firm + year")
    assert "exact_fit" in codes(exact)
    assert_allclose(column(exact), [2, -1])
    explained = fit(DATA | {"y": DATA["year"] * 0.1}, "y ~ x | firm + year")
    assert "absorbed effects give the target" in message(explained, "constant_target")
    assert (explained.summary.metrics.r2, explained.summary.metrics.within_r2) == (1, None)


def test_singletons_go_in_turn_and_keep_their_effects():
    chain = {"firm": ["f000", "n1", "n1"], "year": [1990, 1990, 1991]}
    data = {k: [*v.tolist(), *chain.get(k, v[:3].tolist())] for k, v in DATA.items()}
    model, without = (fit(rows, "y ~ x | firm + year", cluster="firm") for rows in (data, DATA))
    assert (model.summary.n_obs, model.summary.rows_dropped) == (N, 3)
    assert model.summary.absorbed.singletons == 3
    assert "singletons_dropped" in codes(model)
    assert_allclose(column(model, "p_value"), column(without, "p_value"), rtol=1e-8)
    assert scored(model, rows_of(data, slice(N, None))).rmse < 1e-9


def test_a_long_chain_of_singletons_is_peeled():
    steps = np.arange(6000)
    first, second = np.append([0, 0], steps // 2), np.append([0, 0], (steps + 1) // 2)
    kept = Panel([first, second], [3000, 3001], None).kept
    assert np.flatnonzero(kept).tolist() == [0, 1, 2]


def test_rows_that_are_all_singletons_are_refused():
    with pytest.raises(InvalidError, match="fit every row exactly"):
        fit(DATA, "y ~ x | firm^year")


def test_disconnected_sets_cost_fewer_degrees_of_freedom():
    data = two_markets()
    model = fit(data, "y ~ x | worker + plant + year")
    plain = fit(data, "y ~ x + C(worker) + C(plant) + C(year)")
    assert model.summary.metrics.df_resid == plain.summary.metrics.df_resid
    assert [one.n_sets for one in model.summary.absorbed.factors] == [2, 2, 1]
    assert "disconnected_sets" in codes(model)


def test_what_only_three_factors_repeat_is_counted():
    born = np.unique(DATA["firm"], return_inverse=True)[1] % 7
    data = DATA | {"age": DATA["year"] - born}
    model = fit(data, "y ~ x | firm + year + age")
    plain = fit(data, "y ~ x + firm + C(year) + C(age)")
    assert model.summary.metrics.df_resid == plain.summary.metrics.df_resid


def test_failure_to_converge_is_an_error(monkeypatch):
    limits = {"MOST_INVERTED": 0, "_FIRST_ITERATIONS": 1, "_MOST_FORMING": 0, "MOST_ITERATIONS": 1}
    for name, value in limits.items():
        monkeypatch.setattr(schur, name, value)
    with pytest.raises(InvalidError) as caught:
        fit(DATA, "y ~ x | firm + year")
    assert caught.value.code == "effects_not_converged"


def test_a_gap_in_a_factor_is_dropped_or_becomes_a_level():
    gappy = DATA | {"year": [None if at % 20 == 3 else int(v) for at, v in enumerate(DATA["year"])]}
    for missing in ("drop", "fill"):
        model = fit(gappy, "y ~ x | firm + year", missing=missing)
        plain = fit(gappy, "y ~ x + firm + C(year)", missing=missing)
        assert_allclose(column(model, "t"), slopes(plain, ["x"], "t"))
        assert scored(model, gappy).rss == pytest.approx(scored(plain, gappy).rss)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 5, "weights": "w"},
        {"test_size": 0.25},
        {"cv": 4, "test_size": 0.2, "cluster": "firm"},
        {"cv": 3, "scale": "original_mean"},
    ],
)
def test_held_out_scores_are_those_of_the_model_with_columns(options):
    data = panel(firms=10, years=12, share=1)
    model = fit(data, "log(y + 50) ~ x + g | firm + year", **options).summary
    plain = fit(data, "log(y + 50) ~ x + g + firm + C(year)", **options).summary
    for ours, theirs in zip(*((m.test_metrics, m.cv_metrics) for m in (model, plain)), strict=True):
        assert (ours and ours.model_dump()) == pytest.approx(theirs and theirs.model_dump())


def test_held_out_rows_of_a_new_level_are_scored_as_the_average():
    options = {"order_by": "year", "cv": 2, "test_size": 0.15}
    data = panel(years=9)
    model = fit(data, "y ~ x | firm + year", **options)
    plain = fit(data, "y ~ x + firm + C(year)", **options)
    assert "held_out_levels_averaged" in codes(model)
    assert model.summary.cv_metrics.rmse == pytest.approx(plain.summary.cv_metrics.rmse)
    assert model.summary.test_metrics.rmse == pytest.approx(plain.summary.test_metrics.rmse)


@pytest.mark.parametrize(
    ("written", "fitted"),
    [
        ("y ~ 0 + x | C(firm) + firm", "y ~ x | firm"),
        ("y ~ x | firm + g:year", "y ~ x | firm + g^year"),
        ("y ~ . - mean - w | firm + year", "y ~ x + z + g | firm + year"),
        ("y ~ I(x > 1 | z > 1) | firm", "y ~ I(x > 1 | z > 1) | firm"),
    ],
)
def test_ways_to_write_it(written, fitted):
    assert fit(DATA, written).summary.formula == fitted


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("y ~ x | firm | year", "one |"),
        ("y ~ x > 1 | z > 1", "inside I()"),
        ("y ~ x | log(w)", "only columns"),
        ("y ~ x | firm*year", "only columns"),
        ("y ~ x | firm - year", "with +"),
        ("y ~ x | y", "the target"),
        ("y ~ x | frim", "firm"),
    ],
)
def test_mistakes_after_the_bar_are_named(formula, hint):
    with pytest.raises(InvalidError) as caught:
        fit(DATA, formula)
    assert hint in caught.value.detail


@pytest.mark.parametrize(
    ("formula", "options", "named"),
    [
        ("y ~ x | firm", {"covariance": "hc3"}, "hc3"),
        ("y ~ x | firm", {"solver": "ridge"}, "solver"),
        ("y ~ x | firm", {"select": "aic"}, "select"),
        ("y ~ x | firm", {"auto": True}, "auto"),
        ("w ~ x | firm", {"family": "gamma"}, "family"),
        ("y ~ s(x) | firm", {}, "s()"),
    ],
)
def test_what_does_not_combine_is_refused_by_name(formula, options, named):
    with pytest.raises(InvalidError, match="Absorbed effects cannot be combined") as caught:
        fit(DATA, formula, **options)
    assert named in caught.value.detail


def test_an_append_is_refused_by_name():
    with pytest.raises(InvalidError, match="with an append"):
        append(fit(DATA, "y ~ x | firm"), table(DATA))


def test_too_many_coefficients_show_the_formula_that_absorbs_them():
    at = np.arange(12_000)
    data = {"firm id": at // 2, "year": at % 7, "x": np.sin(at), "y": np.cos(at) + 2}
    with pytest.raises(InvalidError) as caught:
        fit(data, "log(y) ~ x + C(`firm id`) + C(year)")
    formula = "log(y) ~ x + C(year) | `firm id`"
    assert caught.value.detail.endswith(formula)
    assert fit(data, caught.value.extra["formula"]).summary.formula == formula
    with pytest.raises(InvalidError, match="Leave terms out"):
        fit(data, "y ~ x*C(`firm id`)")


def test_a_nearly_nested_panel_of_thousands_of_levels_is_solved_exactly():
    generator = np.random.default_rng(0)
    worker = np.repeat(np.arange(6000), 4)
    plant = worker // 3 + (generator.random(24_000) < 0.3)
    x = generator.normal(size=24_000) + plant / 100
    data = {"worker": worker, "plant": plant, "x": x, "y": 2 * x + np.sin(worker) + plant}
    model = fit(data, "y ~ x | worker + plant")
    assert "exact_fit" in codes(model)
    assert column(model) == pytest.approx([2], rel=1e-10)
    assert scored(model, data).rmse < 1e-8
