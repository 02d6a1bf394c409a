"""Columns of every type, and cells as people write them, are read as /predict reads them."""

import unicodedata

import numpy as np
import pytest

from tests.sql.databases import answers, assert_same, check
from tests.support.fitting import fit


def fit_on(cells, formula="y ~ x", **options):
    cells = list(cells) * 4
    return fit(
        {"x": cells, "y": np.random.default_rng(0).normal(size=len(cells))}, formula, **options
    )


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_numbers_in_text(databases, missing):
    cells = ["1.5", " 2 ", "-.5", "+3.", "1E2", "007", "", " ", "NA", "nan", "-", None, "-999.0"]
    cells += ["abc", "12abc", "1.2.3", "0x10", "1e999", "inf", "e5", "9" * 400, "true"]
    cells += ["1_2", "1e", "1e+", "+", "1d5", "1f", "+-1"]
    found = check(databases, fit_on([1.5, 2, 7], missing=missing), {"x": cells})
    assert (found[8] is None) == (missing == "drop")
    check(
        databases,
        fit_on([1.5, 2, 7], missing=missing, na_values=["-999", "abc"]),
        {"x": cells[:9] + cells[10:]},
    )


@pytest.mark.parametrize("kind", ["SMALLINT", "NUMERIC(8, 2)", "REAL", "VARCHAR(9)"])
def test_a_type_of_number_counts_as_what_it_prints(databases, kind):
    cells = [1, 2, 7] if kind == "SMALLINT" else [0.1, 0.3, 7.25]
    for formula in (f"y ~ I(x/2) + I(x > {cells[0]})", "y ~ C(x)"):
        check(databases, fit_on(cells, formula), {"x": cells}, {"x": kind})


def test_levels_that_came_from_float32(databases):
    model = fit_on([float(np.float32(one)) for one in (0.1, 0.3, 2)], "y ~ C(x)")
    assert None not in check(databases, model, {"x": [0.1, float(np.float32(0.3)), 2.0]})


@pytest.mark.parametrize(
    ("trained", "sent"),
    [
        (["$1,200", "$35.50", "$1,000,000"], ["$1,300.50", "12", "€5", "$1,2,3", "-$4", "$ 7"]),
        (["7%", "12.5%", "80%"], ["9%", "7", "0.5 %", "%"]),
        (["7%", "12.5%", "80%"], [0.07, 0.5]),
        (["800 CC", "1200 CC", "950 CC"], ["800cc", "800", "1.2 L"]),
        (["5 years", "12 years", "1 year"], ["3 Years", "1 year", "2 months"]),
        (["5 m", "12 m", "7 m"], ["3 m", "3 mm"]),
        (["10k", "12k", "25k"], ["12K", "12"]),
        (["1,5", "2,25", "1.234,5"], ["3,5", "1.000,25", "12", "1,2,3"]),
        (["06:00:00", "07:30:00", "12:00:00"], [0.25]),
        ([True, False], ["true", "FALSE", "t", "f", "1", "0", "1.0", "2", "T", "yes", "-"]),
        ([True, False], [1, 0, 2]),
        ([0, 1], [True, False]),
        ([0, 0.5, 1], ["0.25", "TRUE", "t"]),
    ],
)
def test_units_and_booleans(databases, trained, sent):
    check(databases, fit_on(trained), {"x": sent})


def test_a_bare_number_is_refused_where_training_had_a_multiplier(databases):
    model = fit_on(["10k", "12k", "25k"])
    for database in databases:
        database.load({"x": [12.0]})
        assert database.predictions(model) == answers(model, {"x": [12.0]}) == [None]


LEVELS = ["Zürich", "Straße", "ΟΔΟΣ", "Москва", "İzmir", "ガス", "St. Ives.", "Na", "a  b", "5 m²"]
LEVELS += ["harbour", "Harbour", "Émile", "émile"]
SPELLINGS = [
    *(change(level) for level in LEVELS for change in (str, str.upper, str.lower, " {}. ".format)),
    *(unicodedata.normalize("NFD", level) for level in [*LEVELS, "ZÜRICH"]),
    *["ｶﾞｽ", "Ｎａ", "a\xa0b", "\u3000a\tb\n", "5 m2", "St. Ives", "Zurich", "izmir", "(missing)"],  # noqa: RUF001
]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {}),
        ("y ~ 1", {"by": ["x"]}),
        ("y ~ 1 | x", {}),
        ('y ~ I(x == "zürich") + I(x != "Harbour") + I(x %in% c("STRASSE", "Émile"))', {}),
    ],
)
def test_spellings_of_levels(databases, formula, options):
    check(databases, fit_on(LEVELS, formula, **options), {"x": SPELLINGS})


def test_a_pooled_lookalike_keeps_a_level_exact(databases):
    model = fit_on([*["north", "south"] * 3, "North"], min_level_count=5)
    found = check(databases, model, {"x": ["north", "NORTH", "SOUTH", "south", "west"]})
    assert found[0] != found[1] == found[4] != found[2] == found[3]


def test_a_columns_collation_merges_no_levels_and_multiplies_no_rows(databases):
    levels = [f"{letter}{number}" for letter in "aA" for number in range(30)]
    model = fit_on(levels)
    rules = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
    databases[0].run(f"CREATE COLLATION nocase ({rules})")
    check(databases, model, {"x": levels}, {"x": "TEXT COLLATE nocase"})


def test_levels_that_a_loader_took_for_booleans_or_numbers(databases):
    model = fit_on(["Yes", "No"])
    for database in (databases[0], databases[2]):
        database.load({"x": [True, False]})
        assert_same(database.predictions(model), answers(model, {"x": ["Yes", "No"]}))
    model = fit_on(["10", "2.5", "many", "few", "none"], "y ~ C(x)")
    for kind in ("DOUBLE PRECISION", "NUMERIC(8, 2)"):
        assert None not in check(databases, model, {"x": [10.0, 2.5]}, {"x": kind})
    identifiers = [2**60 + 1, 2**60 + 2]
    assert None not in check(databases, fit_on(identifiers, "y ~ C(x)"), {"x": identifiers})


def test_enums_and_padded_text(databases):
    model, rows = fit_on(["low", "high"]), {"x": ["high", "low", None]}
    check(databases, model, rows, {"x": "CHAR(8)"})
    for database in (databases[0], databases[2]):
        database.run("CREATE TYPE grade AS ENUM ('low', 'high')")
        check([database], model, rows, {"x": "grade"})


def times(ending):
    return [f"2024-0{1 + at % 9}-{10 + at}T{at:02}:30:00{ending}" for at in range(18)]


PARTS = "y ~ x + I(hour(x)) + I(weekday(x)) + I(month(x))"
TIMES = ["2025-03-31", "2025/03/31 8:30", "2025-03-31T23:59:59.5", "1900-02-28 00:00:01"]
TIMES += [f"2025-03-31T00:30:00{z}" for z in ("Z", " UTC", "+09:00", "-0330", "+09", "+9", "x")]
TIMES += ["1900-02-29", "0000-01-01", "2025-13-01", "2025-03-31T25:00", "2025-03-31T08", "45000"]


@pytest.mark.parametrize("ending", ["", "+09:00"])
def test_times_in_text(databases, ending):
    check(databases, fit_on(times(ending), PARTS, missing="fill"), {"x": [*TIMES, "NaT", None]})


def test_an_instant_in_a_condition_and_dates_as_levels(databases):
    model = fit_on(times("+09:00"), 'y ~ I(x >= "2024-05-14T04:30+09:00")')
    found = check(databases, model, {"x": ["2024-05-13T19:30Z", "2024-05-13T19:29:59Z"]})
    assert found[0] != found[1]
    assert None not in check(databases, fit_on(times(""), "y ~ C(x)"), {"x": times("")})


@pytest.mark.parametrize("order", ["dmy", "mdy"])
def test_dates_in_trainings_order(databases, order):
    def written(day, month, year):
        return f"{day}/{month}/{year}" if order == "dmy" else f"{month}/{day}/{year}"

    model = fit_on([written(day, day - 12, 2024) for day in range(13, 20)])
    days = [
        (14, "03", 2025),
        (25, 1, 25),
        (13, 12, "99"),
        (30, 2, 2025),
        (13, 1, 45),
        ("4", 4, 2025),
    ]
    check(databases, model, {"x": [*(written(*day) for day in days), "2025-03-04"]})


def test_columns_of_dates_and_times(databases):
    databases[0].run("SET DateStyle = 'SQL, DMY'")
    model = fit_on(times(""), PARTS)
    check(databases, model, {"x": times(".25")}, {"x": "TIMESTAMP"})
    check(databases, model, {"x": ["2025-03-04", "1950-12-31", None]}, {"x": "DATE"})
    databases[0].run("RESET DateStyle")


def test_a_timestamptz_is_read_on_trainings_clock_or_not_at_all(databases):
    berlin = ["2025-01-05T00:30:00+01:00", "2025-07-06T00:30:00+02:00"]
    tokyo, seasons = fit_on(times("+09:00"), PARTS), fit_on([*times("+01:00"), berlin[1]], PARTS)
    for database in (databases[0], databases[2]):
        database.run("SET TimeZone = 'UTC'")
        database.load({"x": times("+09:00")}, {"x": "TIMESTAMPTZ"})
        assert_same(database.predictions(tokyo), answers(tokyo, {"x": times("+09:00")}))
        database.load({"x": berlin}, {"x": "TIMESTAMPTZ"})
        assert database.predictions(seasons) == [None, None]
        database.run("SET TimeZone = 'Europe/Berlin'")
        assert_same(database.predictions(seasons), answers(seasons, {"x": berlin}))
        database.run("RESET TimeZone")
