"""Files as people save them, sent by curl, beside the stock service with pandas' own readers.

Both fit the same model and drop the same rows, and their answers are checked to agree.
"""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

from benchmarks.speed import services
from benchmarks.speed.measuring import race, timed_rows
from tests.tables.test_xls_ods import ods, xls

REGIONS = ["Zürich", "Genève", "Bern", "Basel", "Luzern", "Neuchâtel", "Lugano", "Chur"]
DATES = {"parse_dates": ["day"]}


@cache
def table(n_rows: int, n_columns: int = 10) -> pl.DataFrame:
    """Synthetic: numbers, of which two columns have gaps, an amount, a region and a date."""
    generator = np.random.default_rng(0)
    x = generator.normal(50, 10, size=(n_columns - 4, n_rows)).round(3)
    amount = generator.lognormal(8, 1.5, n_rows).round(2) * generator.choice([1, 1, -1], n_rows)
    region, day = (
        generator.integers(len(REGIONS), size=n_rows),
        generator.integers(2000, size=n_rows),
    )
    y = generator.normal(size=len(x)) @ x + amount / 1e4 + region + day / 500
    x[:2][generator.random((2, n_rows)) < 0.02] = np.nan
    columns = {f"x{at + 1}": pl.Series(one, nan_to_null=True) for at, one in enumerate(x)}
    return pl.DataFrame(columns).with_columns(
        amount=amount,
        region=pl.Series(REGIONS).gather(region),
        day=pl.Series(18_000 + day).cast(pl.Date),
        y=(y + generator.normal(size=n_rows)).round(2),
    )


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[pl.DataFrame, Path], object]
    options: dict = field(default_factory=dict)  # for pandas
    reader: str = "csv"
    shape: tuple[int, int] = (100_000, 10)
    target: float | None = None
    predicts: bool = False
    rounds: int = 3


def csv(spell=None, **options):
    def write(frame, path):
        if spell:
            frame = frame.with_columns(amount=pl.Series([spell(one) for one in frame["amount"]]))
        frame.write_csv(path, **options)

    return write


def recoded(recode):
    return lambda frame, path: path.write_bytes(recode(frame.write_csv()))


def accounts(amount):
    return f"${amount:,.2f}" if amount >= 0 else f"(${-amount:,.2f})"


def with_times(frame, path):
    seconds = pl.duration(seconds=pl.int_range(pl.len()) * 7919 % 86_400)
    moments = frame.with_columns(pl.col("day").cast(pl.Datetime) + seconds)
    moments.write_csv(path, datetime_format="%m/%d/%Y %H:%M:%S")


def as_json(layout):
    def write(frame, path):
        frame = frame.with_columns(pl.col("day").cast(pl.String))
        path.write_text(json.dumps(layout(frame), separators=(",", ":")))

    return write


def workbook(write):
    return lambda frame, path: path.write_bytes(write({"Data": [frame.columns, *frame.rows()]}))


def columnar(write):
    return lambda frame, path: write(frame.cast({"day": pl.Datetime}), path)


def statistical(write):
    return lambda frame, path: write(frame.to_pandas(), path)


ACCOUNTS = {"$": "", ",": "", "(": "-", ")": ""}
CALAMINE, JSON_DATES = {"engine": "calamine"}, {"convert_dates": ["day"]}
LARGE, SMALL, WIDE = (500_000, 10), (1_000, 10), (5_000, 300)
PARQUET = Case("Parquet", columnar(pl.DataFrame.write_parquet), {}, "parquet", LARGE, predicts=True)
XLSX = Case("xlsx", pl.DataFrame.write_excel, CALAMINE, "excel", (200_000, 16), rounds=1)
STATA = Case("Stata", statistical(pyreadstat.write_dta), {}, "stata")
RECORDS = Case("JSON records", as_json(pl.DataFrame.to_dicts), JSON_DATES, "json", predicts=True)


def text(name, write, options=None, **others):
    return Case(f"CSV {name}", write, DATES | (options or {}), **others)


def large(name, write, options=None, target=2.5, **others):
    return text(name, write, options, shape=LARGE, target=target, **others)


CASES = [
    large("with gaps, a text column and dates", csv(), target=3, predicts=True),
    large("with `NA`", csv(null_value="NA")),
    large(
        "with semicolons and decimal commas",
        csv(separator=";", decimal_comma=True),
        {"sep": ";", "decimal": ","},
    ),
    large("with `1,234.50`", csv("{:,.2f}".format), {"thousands": ","}),
    text("with `($1,234.50)`", csv(accounts), {"replace": ACCOUNTS}),
    text("with `12.5%`", csv("{}%".format), {"replace": {"%": "e-2"}}),
    text("with `12.5 kg`", csv("{} kg".format), {"replace": {" kg": ""}}),
    text("with `03/14/2025 09:30:00`", with_times),
    text("with every cell quoted", csv(quote_style="always")),
    text("with blank lines", recoded(lambda rows: rows.replace("\n", "\n\n", 5).encode())),
    text("in Windows-1252", recoded(lambda rows: rows.encode("cp1252")), {"encoding": "cp1252"}),
    text("in gzip", recoded(lambda rows: gzip.compress(rows.encode())), {"compression": "gzip"}),
    Case("TSV", csv(separator="\t"), DATES | {"sep": "\t"}, shape=WIDE),
    PARQUET,
    replace(PARQUET, shape=WIDE),
    Case("Arrow", columnar(pl.DataFrame.write_ipc), {}, "feather"),
    XLSX,
    Case("xls", workbook(xls), CALAMINE, "excel", (20_000, 10)),
    Case("ods", workbook(ods), CALAMINE, "excel", (20_000, 10)),
    STATA,
    Case("SPSS", statistical(pyreadstat.write_sav), {}, "spss"),
    RECORDS,
    Case("JSON columns", as_json(lambda f: f.to_dict(as_series=False)), JSON_DATES, "json"),
    *(
        replace(one, shape=SMALL, rounds=9, predicts=True)
        for one in (PARQUET, XLSX, STATA, RECORDS)
    ),
]


def rows(cases=CASES):
    with services.ours() as server, services.stock() as stock:
        for case in cases:
            case.write(table(*case.shape), path := server.folder / "table.xlsx")
            yield from _compared(case, path, server.url, stock)


def _compared(case, path, url, stock):
    formula = "y ~ " + " + ".join(table(*case.shape).drop("y").columns)
    peer = {"formula": formula, "reader": case.reader, "options": json.dumps(case.options)}
    work = f"{case.name}, {case.shape[0]:,} × {case.shape[1]}"
    answers = {}

    def runners(route, fields):
        sends = {
            "Fitline": _sender(f"{url}/{route}", path, fields, as_body=case.reader == "json"),
            "stock": _sender(f"{stock}/{route}/table", path, peer),
        }
        return {name: lambda n=name: answers.update({n: sends[n]()}) for name in sends}

    times = race(runners("fit", {"formula": formula, "missing": "drop"}), case.rounds)
    _check_coefficients(answers["Fitline"], answers["stock"])
    yield from timed_rows(f"`/fit`, {work}", times, {"stock": case.target})
    if case.predicts:
        times = race(runners("predict", {"model_id": answers["Fitline"]["model_id"]}), case.rounds)
        ours, theirs = (np.array(one["predictions"], float) for one in answers.values())
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
        yield from timed_rows("`/predict`, the same", times, {"stock": None})


def _sender(url, path, fields, *, as_body=False):
    if as_body:
        body = path.with_suffix(".json")
        body.write_text(f'{json.dumps(fields)[:-1]}, "data": {path.read_text()}}}')
        return partial(services.post_json, url, body)
    form = [part for item in fields.items() for part in ("--form-string", "=".join(item))]
    return partial(services.curl, url, "-F", f"file=@{path}", *form)


def _check_coefficients(ours, theirs):
    """Each has its own names for the regions, and its own order."""
    estimates = sorted(row["estimate"] for row in ours["coefficients"])
    np.testing.assert_allclose(estimates, sorted(theirs["coefficients"]), rtol=1e-6)
