import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fitline.design.formula.expansion import parse_formula
from fitline.design.formula.syntax import spell_name
from fitline.errors import FitlineError
from tests.support.fitting import column, fit, terms

GENERATOR = np.random.default_rng(0)
DATA = {name: GENERATOR.uniform(1, 2, 60) for name in ["y", "a", "b", "unit price", "Sepal.Width"]}
DATA["g"] = np.tile(["u", "v", "w"], 20)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", "Intercept|a|b|unit price|Sepal.Width|g[v]|g[w]"),
        ("y ~ . - g - `unit price` - 1", "a|b|Sepal.Width"),
        ("y ~ -1 + a", "a"),
        ("y ~ 0 + g", "g[u]|g[v]|g[w]"),
        ("y ~ 0 + a + 1", "Intercept|a"),
        ("Y ~ A:b + ` B `", "Intercept|b|a:b"),
        ("y ~ a*g", "Intercept|a|g[v]|g[w]|a:g[v]|a:g[w]"),
        ("y ~ a + a + a:a", "Intercept|a"),
        ("y ~ poly(a, 3)", "Intercept|a|a^2|a^3"),
        ("y ~ a + poly(a, degree = 3, raw = TRUE)", "Intercept|a|a^2|a^3"),
        ("y ~ poly(log(a), 2) + poly(b - 1, 2)", "Intercept|log(a)|log(a)^2|b - 1|(b - 1)^2"),
        ("y ~ I(a**2) + I(a/(b*2)) + log(a+1)", "Intercept|I(a^2)|I(a/(b * 2))|log(a + 1)"),
        ("y ~ C(g, 'w')", "Intercept|g[u]|g[v]"),
        ("y ~ C(g, baseline = V)", "Intercept|g[u]|g[w]"),
        ("y ~ I(g %in% c('u','w') & a > 1.5)", 'Intercept|I(g %in% c("u", "w") & a > 1.5)'),
        ("I(y - a) ~ . - g", "Intercept|b|unit price|Sepal.Width"),
    ],
)
def test_terms(formula, expected):
    model = fit(DATA, formula)
    assert terms(model) == expected.split("|")
    assert_allclose(column(fit(DATA, model.summary.formula)), column(model), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-a^2", lambda a, b: -(a**2)),
        ("(-a)^3", lambda a, b: -(a**3)),
        ("2^-a", lambda a, b: 2**-a),
        ("a^b^2", lambda a, b: a ** (b**2)),
        ("(a^b)^2", lambda a, b: a ** (b * 2)),
        ("a - (b - a) - 1", lambda a, b: 2 * a - b - 1),
        ("a/b/a*b*b", lambda a, b: b),
        ("1e1 * .5/(a/b)", lambda a, b: 5 * b / a),
    ],
)
def test_arithmetic(text, value):
    data = DATA | {"y": value(DATA["a"], DATA["b"])}
    model = fit(data, f"y ~ 0 + I({text})")
    assert_allclose(column(model), [1], rtol=1e-12)
    assert fit(data, model.summary.formula).design.variables == model.design.variables


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("y ~ a +§", "ends too soon"),
        ("y §a", "backquotes"),
        ("y ~ unit §price", "backquotes"),
        ("y ~ a §$ b", "no meaning"),
        ("y ~ §`a", "never closed"),
        ("y ~ (a + b§", "ends too soon"),
        ("y ~ a §~ b", "unexpected"),
        ("y ~ a§^2", "I(x^2)"),
        ("y ~ a/§2", "not a term"),
        ("y ~ a §> 1", "inside I()"),
        ("y ~ a + (1 §| g)", "inside I()"),
        ("y ~ I(1 < a §< 2)", "x > 1 & x <= 5"),
        ("y ~ I(a + b §%in% c(1, 2))", "column %in%"),
        ("y ~ I(§g = 'u')", "Write =="),
        ("y ~ I(a^§21)", "at most 20"),
        ("y ~ I(a^§-21)", "at most 20"),
        ("y ~ b:§offset(a)", "only be added"),
        ("y ~ b - §offset(a)", "only be added"),
        ("y ~ §ns(a)", "ns(x, 4)"),
        ("y ~ §ns(a, 1e9)", "from 1 to 100"),
        ("y ~ ns(a, 3, §intercept = TRUE)", "ns(x, 4)"),
        ("y ~ §cut(a, 3)", "c(0, 5, 10)"),
        ("y ~ cut(a, c(0, §b))", "plain number"),
        ("y ~ §relevel(g)", "ref ="),
        ("y ~ month(§a + 1)", "column of dates"),
        ("y ~ a + §2", "not a term"),
        ("y ~ §__import__('os')", "not a known function"),
        ("y ~ I(a + §'b')", "cannot be used"),
        ("y ~ log(a, §2)", "one argument"),
        ("y ~ log(§poly(a, 2))", "only be a term"),
        ("y ~ §poly(a, 2.5)", "whole number"),
        ("y ~ §poly(a, 2, raw = FALSE)", "raw powers"),
        ("y ~ poly(a, §99)", "from 1 to 20"),
        ("y ~ §I(3)", "uses no column"),
        ("y ~ a + §y", "target"),
        ("§y + a ~ b", "one column"),
        ("y ~ a + §sepal.widht", 'Did you mean "Sepal.Width"'),
    ],
)
def test_errors_point_at_the_character(marked, words):
    with pytest.raises(FitlineError) as caught:
        fit(DATA, marked.replace("§", ""))
    assert words in caught.value.detail
    assert caught.value.extra["position"] == marked.index("§")
    assert caught.value.detail.endswith("\n" + " " * marked.index("§") + "^")


@pytest.mark.parametrize(
    ("formula", "code"),
    [
        ("y ~ a" + " + a" * 30_000, "formula_too_long"),
        ("y ~ " + "(" * 20_000 + "a" + ")" * 20_000, "formula_too_deep"),
        ("y ~ I(" + "-" * 20_000 + "a)", "formula_too_deep"),
        ("y ~ I(a" + "*a" * 5000 + ")", "formula_too_deep"),
        ("y ~ " + "*".join(f"I(a + {k})" for k in range(60)), "too_many_terms"),
        ("y ~ " + ":".join(f"poly(a + {k}, 20)" for k in range(15)), "too_many_terms"),
        ("y ~ " + " + ".join(["(. + I(a + 1) + I(a + 2))^7"] * 3000), "too_many_terms"),
    ],
    ids=range(7),
)
def test_limits(formula, code):
    with pytest.raises(FitlineError) as caught:
        fit(DATA, formula)
    assert (caught.value.code, caught.value.status) == (code, 422)
    assert len(caught.value.detail) < 1000


@pytest.mark.parametrize(
    ("formula", "bad", "named"),
    [
        ("y ~ log(a)", 0, '"log(a)"'),
        ("y ~ sqrt(a - 1)", 0.5, '"sqrt(a - 1)"'),
        ("log1p(a) ~ b", -1, '"log1p(a)"'),
        ("y ~ I(b/a)", 0, '"b/a"'),
        ("y ~ I(1/exp(a))", 800, '"exp(a)"'),
    ],
)
def test_a_value_outside_the_domain_names_its_row(formula, bad, named):
    a = DATA["a"].tolist()
    a[2], a[41] = None, bad
    with pytest.raises(FitlineError, match="row 41") as caught:
        fit(DATA | {"a": a}, formula)
    assert named in caught.value.detail


@given(st.text(min_size=1))
def test_any_name_can_be_spelt(name):
    formula = parse_formula(f"log({spell_name(name)}) ~ 1", str, list)
    assert list(formula.target.columns()) == [name]
