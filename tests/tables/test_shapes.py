"""Cells that are read by their shape get the values and errors of cells read one by one."""

import random
from dataclasses import asdict, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables.files import read_file
from fitline.tables.table import ColumnRequest, NumberColumn
from fitline.tables.types import series, shapes
from fitline.tables.types.cells import Cells
from fitline.tables.types.columns import type_column
from fitline.tables.types.notation import Notation
from fitline.tables.types.parsing import parse_date

# 9 stands for any digit, and 1, 2 and 5 for one up to that.
FAMILIES = [
    ["9,999.99", "999.99", "-99,999.99", "(9,999.99)", "999.99-", "9,999", " 99.9 ", "9,99,999"],
    ["9.999,99", "99,9", "9.999", "9 999,99", "9\xa0999", "−99,9", "9'999", ",99"],
    ["$9,999", "-$99.99", "$-9.9", "($999)", "99 €", "EUR 99", "Rs. 999", "999"],
    ["99.9%", "-9%", "9.99999999999999999%", "9,9 %", "9.9e-9%", "0.9"],
    ["9.9e9", "9,999e-99", "$9e999", "9e-999", "99999999999999999999", "$0.000000000000000000099"],
    ["999 kg", "99.9kg", "99 m2", "99 m9", "99 m^5", "9,999 KG", "99", "9990s", "9A", "9WD"],
    ["$9.9M", "$999K", "$9.99bn", "$999", "9.9k", "99M", "9,999k"],
    ["2099-19-29", "1999-01-59", "2019-02-29T29:59", "2099-09-19 19:99:99.999", "0009-09-09"],
    ["2029-09-19T19:59:59Z", "2029-09-19 19:59+29:59", "2029-09-19 19:59:59.999999999 -0950"],
    ["29/19/2099", "9/9/99", "19.19.2029", "29-19-99", "19-09-19", "9/29/1999 19:59 PM", "9.9.19"],
    ["29 Feb 2099", "March 29, 1999", "Mon, 9th Sept 29", "2099-Dec-59", "29 Foo 2020"],
    ["99:59:59", "9:99:99.99", "P9DT19H59M59.9S", "P-9DT9H9M9S", "99:99"],
    ["99999", "PC 99999", "A/9 999", "0999", "C-99-999", "\uff1199", "9²"],
    ["Ann Lee", "Bo Chen", "ann99@example.org", "Z9@example.org", "(Infinity)", "99", "false"],
    ["1", "1.0", "true", "FALSE", "1.00", "9"],
]
ODD = ["", "NA", "-", "+", "n/a", "oops", "inf", "-999", "t", "1\0002", None]


def random_column(generator, *, stored=False):
    forms = generator.sample(generator.choice(FAMILIES), generator.choice([1, 1, 1, 2, 2, 3]))
    if generator.random() < 0.15:
        forms.append(generator.choice(generator.choice(FAMILIES)))
    least = generator.choice([0, 1, 1])

    def spelt(form):
        return "".join(str(generator.randint(least, int(c))) if c in "159" else c for c in form)

    cells = [spelt(generator.choice(forms)) for _ in range(generator.choice([12, 60]))]
    if stored:
        cells += [generator.choice([0, 1, -999, generator.randrange(999), generator.random()])
                  for _ in range(40)]  # fmt: skip
    cells += generator.sample(ODD, generator.choice([0, 0, 1, 2]))
    generator.shuffle(cells)
    markers = generator.choice([None, None, None, ["-999", "oops", str(cells[0])]])
    request = ColumnRequest("x", None, markers, is_category=generator.random() < 0.1)
    options = {"decimal": [None, None, ".", ","], "date_order": [None, "dmy", "mdy"]}
    return cells, request, ReadOptions(**{k: generator.choice(v) for k, v in options.items()})


def outcomes(cells, request, options, *, as_series):
    """In training, and then as a model that was trained on the cells reads them."""
    notation, found = Notation(options, tuple), []
    typed = series.type_series if as_series else type_column
    for _ in range(2):
        given = pl.Series(cells, dtype=pl.String) if as_series else Cells.of(cells)
        try:
            column = typed(given, request, notation, lambda row, _: f"row {row}")
        except InvalidError as fault:
            return [*found, (fault.code, str(fault))]
        fields = asdict(column).items()
        found.append([v.tobytes() if isinstance(v, np.ndarray) else v for _, v in fields])
        if isinstance(column, NumberColumn):
            trained = {"reading": column.reading, "convention": column.convention}
            request = replace(request, kind=column.kind, **trained)
    return found


@pytest.mark.parametrize(("as_series", "stored"), [(True, False), (False, False), (False, True)])
def test_shapes_change_no_value_and_no_error(monkeypatch, as_series, stored):
    generator, n_read = random.Random(0), 0
    monkeypatch.setattr(series, "_FEWEST_ROWS", 0)
    for _ in range(300):
        case = random_column(generator, stored=stored)
        monkeypatch.setattr(shapes, "MANY", 10**9)
        one_by_one = outcomes(*case, as_series=as_series)
        monkeypatch.setattr(shapes, "MANY", 2)
        assert outcomes(*case, as_series=as_series) == one_by_one, case
        n_read += len(one_by_one) == 2
    assert 30 < n_read < 270


def test_cells_that_stand_for_many_rows_keep_their_weight():
    """As in a streamed fit, which judges a column on a sample of its cells."""
    distinct = ["oops", *(f"{number}.5" for number in range(100, 200))]
    cells = Cells(distinct, np.arange(101, dtype=np.int32), [7000, 9000, *[0] * 99])
    with pytest.raises(InvalidError, match="has 7,000 such cells"):
        type_column(cells, ColumnRequest("x"), Notation(ReadOptions(), tuple), lambda *_: "here")


def test_every_day_of_the_calendar_is_pythons():
    for year in (1, 4, 100, 1900, 1969, 2000, 2023, 2024, 9999):
        for month, day in np.ndindex(14, 33):
            meaning = parse_date(f"{year:04}-{month:02}-{day:02}")
            try:
                expected = {"": (date(year, month, day) - date(1970, 1, 1)).days}
            except ValueError:
                expected = None
            assert (meaning and meaning.values) == expected


def read(cells):
    table = read_file(pl.DataFrame({"x": cells, "y": 1}).write_csv().encode(), ReadOptions())
    return table.read([ColumnRequest("x")])[0]


def test_long_columns_of_amounts_and_times_have_their_values():
    generator = random.Random(1)
    amounts = [Decimal(generator.randrange(-(10**9), 10**9)) / 100 for _ in range(12_000)]
    money = [f"${one:,.2f}" if one >= 0 else f"(${-one:,.2f})" for one in amounts]
    assert read(money).values.tolist() == list(map(float, amounts))
    assert read([f"{one}%" for one in amounts]).values.tolist() == [float(a / 100) for a in amounts]
    seconds = [generator.randrange(2 * 10**9) for _ in range(12_000)]
    moments = [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=one) for one in seconds]
    times = read([f"{moment:%b %d, %Y %I:%M:%S %p}" for moment in moments])
    assert times.values.tolist() == [one / 86_400 for one in seconds]


def test_one_word_in_a_long_column_is_named():
    cells = [f"{number / 8:,}" for number in range(12_000)]
    cells[11_000] = "pending"
    with pytest.raises(InvalidError, match=r'"pending" at row 11000 \(line 11002\)'):
        read(cells)
