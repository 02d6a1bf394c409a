"""Runs exported queries in real databases, and holds them to the model's own predictions."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import psycopg

from fitline.contract.sql import SqlOptions
from fitline.errors import InvalidError
from fitline.operations.sql import to_sql
from tests.support.fitting import predict

_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION", str: "TEXT"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def listed(columns):
    return {k: v.tolist() if isinstance(v, np.ndarray) else list(v) for k, v in columns.items()}


def _type_of(cells):
    return _TYPES[next((type(cell) for cell in cells if cell is not None), float)]


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def run(self, statement):
        """The names of the answer's columns, and its rows."""
        cursor = self.connection.execute(statement)
        if not cursor.description:
            return None
        return [column[0] for column in cursor.description], cursor.fetchall()

    def load(self, columns, types=None, table="rows"):
        """With the rows' numbers as a first column, `id`. `table` is SQL."""
        columns = {"id": list(range(len(next(iter(columns.values())))))} | listed(columns)
        types = {name: _type_of(cells) for name, cells in columns.items()} | (types or {})
        self.run(f"DROP TABLE IF EXISTS {table}")
        self.run(f"CREATE TABLE {table} ({', '.join(f'{quoted(n)} {types[n]}' for n in columns)})")
        rows, marks = list(zip(*columns.values(), strict=True)), ", ".join("?" * len(columns))
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.dialect == "duckdb":  # Its executemany is slow, and takes NaN for NULL.
            texts = [[c if c is None else str(c) for c in cells] for cells in columns.values()]
            unnested = marks.replace("?", "unnest(?::VARCHAR[])")
            self.connection.execute(f"INSERT INTO {table} SELECT {unnested}", texts)
        else:
            self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def predictions(self, model, table="rows", **options):
        names, rows = self.run(
            to_sql(model, SqlOptions(dialect=self.dialect, table=table, **options))
        )
        assert names[-1] == "prediction"
        assert all(row[-1] is None or type(row[-1]) is float for row in rows)
        if self.dialect == "postgres":  # The others keep the table's order.
            rows.sort(key=lambda row: row[0])
        assert [row[0] for row in rows] == list(range(len(rows)))
        return [row[-1] for row in rows]


def connected(postgres_url):
    with (
        psycopg.connect(postgres_url, autocommit=True, options="-c jit=off") as postgres,
        closing(sqlite3.connect(":memory:", isolation_level=None)) as sqlite,
        duckdb.connect(config={"threads": 1}) as duck,
    ):
        yield [
            Database(*one) for one in [("postgres", postgres), ("sqlite", sqlite), ("duckdb", duck)]
        ]


def answers(model, columns, **options):
    """What /predict gives for each row, with None where it would refuse that row alone."""
    columns = listed(columns)
    n = len(next(iter(columns.values())))
    try:
        return predict(model, columns, **options).predictions
    except InvalidError:
        if n == 1:
            return [None]
    halves = (slice(n // 2), slice(n // 2, n))
    parts = ({name: cells[half] for name, cells in columns.items()} for half in halves)
    return [one for part in parts for one in answers(model, part, **options)]


def assert_same(found, expected, where=""):
    found, expected = np.array(found, dtype=float), np.array(expected, dtype=float)
    assert found.shape == expected.shape, where
    wrong = ~np.isclose(found, expected, rtol=1e-10, atol=1e-12, equal_nan=True)
    assert not wrong.any(), (where, np.flatnonzero(wrong), found[wrong], expected[wrong])


def check(databases, model, columns, types=None, **options):
    """The predictions, once every database has given them too."""
    expected = answers(model, columns, **options)
    assert any(one is not None for one in expected)
    for database in databases:
        database.load(columns, types)
        assert_same(database.predictions(model, **options), expected, database.dialect)
    return expected
