"""Reads the rows as /predict would, but turns each of its refusals into a finding and gaps."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec, Input
from fitline.engine.linalg import Mask
from fitline.errors import InvalidError
from fitline.operations.drift.findings import LEAST_SHARE, finding
from fitline.operations.rows import column_request
from fitline.tables.names import find
from fitline.tables.table import Column, ColumnRequest, NumberColumn, Table, TextColumn
from fitline.tables.types.cells import interpret
from fitline.tables.types.parsing import LETTER_BOOLEANS
from fitline.tables.types.units import SAME_CURRENCY, allows_bare, is_multiplier, parse_measure
from fitline.wording import count, nearest, quote

# Faults of the table, and not of one column's cells.
_REFUSED = ("ambiguous_column",)


@dataclass
class Reading:
    """Of the features, and of the target and the weights if they came."""

    table: Table
    columns: dict[str, Column] = field(default_factory=dict)
    findings: list[DriftFinding] = field(default_factory=list)
    faulty: set[str] = field(default_factory=set)  # columns in which some gaps are our own
    lost: set[str] = field(default_factory=set)  # those in which all are

    @property
    def frame(self) -> Frame:
        return Frame.of(self.table, self.columns)

    def lose(self, known: Input, why: DriftFinding) -> None:
        n = self.table.n_rows
        self.columns[known.name] = (
            TextColumn(np.full(n, -1, np.int32), [])
            if known.kind == "text"
            else NumberColumn(np.full(n, np.nan), known.kind)
        )
        self.findings.append(why)
        self.faulty.add(known.name)
        self.lost.add(known.name)


def read(spec: DesignSpec, table: Table) -> Reading:
    if table.n_rows == len(table.empty_rows):
        raise InvalidError("no_rows", "There are no rows. Send at least one.")
    reading, requests = Reading(table), {}
    for name in dict.fromkeys([*spec.features, *spec.target.columns(), *spec.weight_columns]):
        if (found := find(name, table.names, "The model")) is not None:
            requests[name] = column_request(spec.input[name], found)
        elif name in spec.features:
            reading.lose(spec.input[name], _absent(name, spec, table))
    try:
        reading.columns |= zip(requests, table.read(list(requests.values())), strict=True)
    except InvalidError:
        for name, request in requests.items():
            _read_alone(reading, spec.input[name], request)
    return reading


def _absent(name: str, spec: DesignSpec, table: Table) -> DriftFinding:
    near = nearest(name, (other for other in table.names if other not in spec.input))
    message = f"The rows have no column {quote(name)}, so the model can predict none of them."
    message += f" It may have been renamed {quote(near)}." if near else ""
    return finding("column_missing", message, name, similar=near)


def _read_alone(reading: Reading, known: Input, request: ColumnRequest) -> None:
    table, name = reading.table, known.name
    try:
        (reading.columns[name],) = table.read([request])
        return None
    except InvalidError as error:
        if error.code in _REFUSED:
            raise
        why = finding("unreadable_values", error.detail, name, cause=error.code)
    try:
        bad, why = _misfits(table, known, request, why)
        if not bad.any() or bad.sum() == table.n_rows - len(table.empty_rows):
            return reading.lose(known, why)
        (cells,) = table.read([replace(request, excluded=np.flatnonzero(bad).tolist())])
    except InvalidError:
        return reading.lose(known, why.model_copy(update={"drifted": True}))
    assert isinstance(cells, NumberColumn)
    reading.columns[name] = replace(cells, values=np.where(bad, np.nan, cells.values), extent=None)
    reading.findings.append(why)
    reading.faulty.add(name)
    return None


def _misfits(
    table: Table, known: Input, request: ColumnRequest, why: DriftFinding
) -> tuple[Mask, DriftFinding]:
    """The rows whose cell is of another kind or unit than training's."""
    (texts,) = table.read([replace(request, kind="text", reading=None)])
    if known.kind == "text" or not isinstance(texts, TextColumn):
        return np.zeros(table.n_rows, dtype=bool), why
    units = [_other_unit(text, known) for text in texts.levels]
    bad = np.array([*(unit != "" for unit in units), False])[texts.codes]
    if not bad.any():
        return bad, why
    sizes: Counter[str | None] = Counter()
    for unit, size in zip(units, np.bincount(texts.codes + 1)[1:].tolist(), strict=False):
        sizes[unit] += size * (unit != "")
    n, unit = table.n_rows - len(table.empty_rows), sizes.most_common(1)[0][0]
    drifted, trained = bad.sum() >= LEAST_SHARE * n, known.convention and known.convention.unit
    if unit is None or known.kind != "number":
        facts = why.evidence | {"rows": int(bad.sum())}
        return bad, finding(why.code, why.message, known.name, drifted=drifted, **facts)
    message = (
        f"{quote(known.name)} is in {quote(unit)} in {sizes[unit]:,} of {count(n, 'row')}, but was "
        f"{f'in {quote(trained)}' if trained else 'a plain number'} in training. /predict refuses "
        "such cells. Convert them, or fit again."
    )
    facts = {"unit": unit, "training_unit": trained or None, "rows": sizes[unit]}
    return bad, finding("unit_changed", message, known.name, drifted=drifted, **facts)


def _other_unit(text: str, known: Input) -> str | None:
    """Empty for a cell that fits, and None for one that is no such value at all."""
    meaning = interpret(text) or LETTER_BOOLEANS.get(text) or parse_measure(text)
    if meaning is None or not np.isfinite(list(meaning.values.values())).all():
        return None
    if meaning.kind != known.kind:
        return "" if known.kind == "boolean" and {*meaning.values.values()} <= {0, 1} else None
    trained, unit = known.convention, SAME_CURRENCY.get(meaning.unit, meaning.unit)
    if trained is None or unit == trained.unit or (trained.abbreviated and is_multiplier(unit)):
        return ""
    if not unit:
        return "" if allows_bare(trained.unit, stored=False) else None
    return "" if not trained.unit and interpret(text) and allows_bare(unit, stored=False) else unit
