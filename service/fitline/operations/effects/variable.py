"""The effect of one feature: a number's slopes, or a category's means and their differences."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.effects import Effect, Effects, EffectsOptions, Estimate
from fitline.design.points import Points
from fitline.engine.linalg import Matrix, slices
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_CONTRASTS, MAX_EFFECTS
from fitline.model import Model
from fitline.operations.effects.averages import Averages, Design, Grid, over_rows
from fitline.operations.effects.estimates import Estimates, Table, notices
from fitline.operations.effects.features import Feature, Features
from fitline.operations.effects.response import Response
from fitline.operations.rows import Rows, replay_with
from fitline.wording import quote, quoted

_CONTRASTS_AT_ONCE = 500


def effects_of_variable(model: Model, rows: Rows | None, options: EffectsOptions) -> Effects:
    features, scale = Features(model, options), options.scale or model.equation.scale
    subject = features.subject(options.variable or "")
    slope, compared = (None, subject) if isinstance(subject, str) else (subject, None)
    groups, changed = _question(features, options, compared, has_rows=rows is not None)
    asked = groups | changed
    _check_size(asked, compared, options)
    design = Design(model, Response.of(model, scale), slope)
    fields: dict[str, Any] = {}
    warnings: list[Notice] = []
    if rows is None:
        grid = Grid(features, asked)
        averages = grid.averages(design)
        fields["held"] = {n: one.labels[0] for n, one in grid.others.items() if len(one) == 1}
        fields["averaged"] = [name for name, one in grid.others.items() if len(one) > 1]
    else:
        averages, warnings = _over_rows(design, rows, groups, changed, options)
    level = options.level or model.statistics.level
    entries = _Entries(design, averages, list(asked.values()), level)
    if compared is None:
        fields["slopes"] = entries.slopes()
    else:
        fields["means"] = entries.means()
        fields["contrasts"] = None if options.contrasts == "none" else entries.contrasts()
    warnings += _cautions(design, features, asked) + notices(
        model, entries.all, entries.inestimable
    )
    return Effects(
        **model.identity,
        variable=subject if isinstance(subject, str) else subject.spelt(),
        response=design.response.name,
        scale=scale,
        level=level,
        ratio_of=design.response.ratio_of,
        warnings=warnings,
        **fields,
    )


def _question(
    features: Features, options: EffectsOptions, compared: str | None, *, has_rows: bool
) -> tuple[dict[str, Feature], dict[str, Feature]]:
    """The features that divide the answer, and those that are set. One that is compared is last."""
    changed: dict[str, Feature] = {}
    for typed, values in (options.at or {}).items():
        if (name := features.resolve(typed, "at")) in changed:
            raise InvalidError("invalid_field", f"`at` names {quote(name)} twice.")
        changed[name] = features.given(name, values if isinstance(values, list) else [values])
    typed_by = [options.by] if isinstance(options.by, str) else options.by or []
    by = [features.resolve(typed, "by") for typed in typed_by]
    if compared in by:
        detail = f"{quote(compared)} is the `variable`, so it cannot be in `by` too."
        raise InvalidError("invalid_field", detail)
    by = [name for name in by if name not in changed]
    if has_rows and (numbers := [name for name in by if not features.has_levels(name)]):
        detail = f"`by` divides the rows by a category, and {quote(numbers[0])} is a number."
        raise InvalidError("invalid_field", f"{detail} Give its values in `at`.")
    if compared is not None:
        changed[compared] = (
            changed.pop(compared) if compared in changed else features.default(compared)
        )
    return {name: features.default(name) for name in by}, changed


def _check_size(
    asked: Mapping[str, Feature], compared: str | None, options: EffectsOptions
) -> None:
    n, fewer = math.prod(map(len, asked.values())), "Choose fewer levels or values with `at`"
    if n > MAX_EFFECTS:
        detail = f"{quoted(asked)} would give {n:,} entries, and the limit is {MAX_EFFECTS:,}."
        raise TooLargeError("too_many_effects", f"{detail} {fewer}.")
    if compared is None and options.contrasts:
        detail = "`contrasts` are between a category's levels, and this `variable` is a number."
        raise InvalidError("invalid_field", detail)
    pairs = n * (len(asked[compared]) - 1) // 2 if compared and options.contrasts != "none" else 0
    if pairs > MAX_CONTRASTS:
        detail = (
            f"{quoted(asked)} would give {pairs:,} contrasts, and the limit is {MAX_CONTRASTS:,}."
        )
        raise TooLargeError("too_many_contrasts", f"{detail} {fewer}, or send `contrasts: none`.")


def _over_rows(
    design: Design,
    rows: Rows,
    groups: Mapping[str, Feature],
    changed: Mapping[str, Feature],
    options: EffectsOptions,
) -> tuple[Averages, list[Notice]]:
    stand_ins = {
        name: one.stand_in for name, one in changed.items() if name in design.model.features
    }
    replayed, frame = replay_with(design.model, rows, stand_ins, options.unseen)
    points = Points.of(replayed.encoded, frame)
    averages = over_rows(design, points, list(groups.values()), list(changed.values()))
    if not averages.n_rows:
        causes = " ".join(notice.message for notice in replayed.notices)
        raise InvalidError("no_rows", f"No row is left to average over. {causes}".strip())
    return averages, replayed.notices


def _cautions(design: Design, features: Features, asked: Mapping[str, Feature]) -> list[Notice]:
    found, spec, slope = {}, features.spec, design.subject
    if spec.absorbed and not (slope and design.response.is_straight):
        found["absorbed_at_average"] = (
            f"The absorbed effects of {quoted(one.spelt() for one in spec.absorbed)} stand at "
            "their average over the training rows, whatever `at`, `by` or the rows say. That "
            "moves the means, but no slope or contrast on the scale of the fit."
        )
    numbers = ((spec.input[n], one.values[n]) for n, one in asked.items() if n in one.values)
    if passed := [
        known.name
        for known, values in numbers
        if known.low is not None and known.high is not None
        if values.min() < known.low or values.max() > known.high
    ]:
        found["extrapolation"] = f"`at` is outside the training range of {quoted(passed, 5)}."
    if slope and (jumps := features.jumps(slope)):
        found["jumps_left_out"] = (
            f"These slopes leave out the steps of {quoted(jumps, 5)}. Name such a term as "
            "`variable` for their size."
        )
    return [Notice(code=code, message=message) for code, message in found.items()]


@dataclass
class _Entries:
    design: Design
    averages: Averages
    asked: Sequence[Feature]
    level: float
    all: list[Effect] = field(default_factory=list)
    inestimable: list[str] = field(default_factory=list)

    def slopes(self) -> list[Effect]:
        name = self.design.subject.spelt() if self.design.subject else ""
        places = [self._place(name, cell, self.asked) for cell in self._cells()]
        slopes = self._estimates(self.averages.response)
        return self._made(places, slopes, slopes.table(self.level), self._log_ratios(slice(None)))

    def means(self) -> list[Effect]:
        """They are tested and bounded on the scale of the model, so intervals stay in range."""
        response, rows = self.design.response, self.averages.response
        places = [
            self._place(name := self._level(cell), cell, self.asked[:-1]) | {"level": name}
            for cell in self._cells()
        ]
        if self.averages.n_rows and not response.is_straight:
            linear = response.linear(rows[:, 0])
            means = self._estimates(np.c_[linear, rows[:, 1:] / response(linear)[1][:, None]])
        else:
            means = self._estimates(self.averages.linear)
        return self._made(places, means, means.table(self.level).through(response))

    def contrasts(self) -> list[Effect]:
        k = len(self.asked[-1])
        earlier, later = np.triu_indices(k, 1)
        return [
            entry
            for start in range(0, len(self.averages.linear), k)
            for entry in self._among(slice(start, start + k), earlier, later)
        ]

    def _among(self, own: slice, earlier: Any, later: Any) -> Iterator[Effect]:
        k, means = len(self.asked[-1]), self._estimates(self.averages.response[own])
        logs = self._log_ratios(own)
        for here in slices(len(earlier), _CONTRASTS_AT_ONCE):
            weights = np.eye(k)[later[here]] - np.eye(k)[earlier[here]]
            places = []
            for a, b in zip(own.start + later[here], own.start + earlier[here], strict=True):
                names = {"level": self._level(a), "versus": self._level(b)}
                places.append(self._place(" - ".join(names.values()), a, self.asked[:-1]) | names)
            pairs = means.combined(weights)
            ratios = logs.combined(weights) if logs else None
            yield from self._made(places, pairs, pairs.table(self.level, k), ratios, k)

    def _cells(self) -> range:
        return range(len(self.averages.linear))

    def _level(self, cell: int) -> str:
        return _spelt(self.asked[-1].labels[self.averages.cells[-1, cell]])

    def _place(self, name: str, cell: int, features: Sequence[Feature]) -> dict[str, Any]:
        cells, counts = self.averages.cells, self.averages.n_rows
        at = {one.name: one.labels[cells[n, cell]] for n, one in enumerate(features)}
        where = ", ".join(f"{feature} = {_spelt(value)}" for feature, value in at.items())
        label = f"{name} | {where}" if at else name
        return {"label": label, "at": at, "n_rows": counts[cell] if counts else None}

    def _estimates(self, rows: Matrix) -> Estimates:
        return Estimates.of(self.design.model, rows[:, 0], rows[:, 1:])

    def _log_ratios(self, own: slice) -> Estimates | None:
        return self._estimates(self.averages.linear[own]) if self.design.response.ratio_of else None

    def _made(
        self,
        places: Sequence[dict[str, Any]],
        estimates: Estimates,
        table: Table,
        log_ratios: Estimates | None = None,
        n_means: int = 2,
    ) -> list[Effect]:
        ratios: Sequence[Estimate | None] = [None] * len(places)
        if log_ratios:
            multiples = log_ratios.table(self.level, n_means).through(self.design.response.ratio)
            ratios = [Estimate(**row) for row in multiples.rows()]
        rows = zip(places, table.rows(), ratios, strict=True)
        entries = [Effect(**place, **row, ratio=ratio) for place, row, ratio in rows]
        self.all += entries
        self.inestimable += [entries[at].label for at in np.flatnonzero(estimates.inestimable)]
        return entries


def _spelt(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
