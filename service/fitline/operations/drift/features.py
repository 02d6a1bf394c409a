"""Judges each feature: its distribution, its gaps, its levels, its range and its unit."""

import math
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.clipping import clipped
from fitline.design.domain import Undefined
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.design.keys import UNKNOWN, distinct_keys, labels_of
from fitline.design.terms.category import GAP, UNSEEN, distinct
from fitline.design.values import level_cells
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.engine.two_samples import Gap, Sizes, compare_moments, compare_shares, excess
from fitline.fitting.profile import text_variables
from fitline.model.groups.answers import name_of
from fitline.operations.contributions import _by_term as by_term
from fitline.operations.drift.conversions import changed_unit
from fitline.operations.drift.findings import (
    CHANCE,
    LEAST_PSI,
    LEAST_SHARE,
    finding,
    share,
    spelt,
)
from fitline.operations.drift.reading import Reading
from fitline.operations.drift.training import Series, Training
from fitline.wording import count, first_of, listing, quote, some_rows

_NAMED_LEVELS = 10
# Beyond the training range by this share of its width, a value is out of range.
_FAR = 0.25
_FEWEST_VALUES = 10


@dataclass
class Judged:
    gap: Gap | None = None  # None if its distribution could not be compared
    is_time: bool = False
    training_mean: float = math.nan
    mean: float = math.nan
    findings: list[DriftFinding] = field(default_factory=list)


@dataclass(frozen=True)
class _Factor:
    """A category, an absorbed factor, or the groups of `by`."""

    label: str
    columns: tuple[str, ...]
    codes: Indices  # each row's level, or GAP, or UNSEEN
    shares: Vector | None  # in training
    n: float
    level: Callable[[int], str]  # by its code
    level_at: Callable[[int], str]  # by a row's position
    kinds: Indices  # the same for rows of one level, seen or not

    @property
    def rare_share(self) -> float:
        """Good and Turing: new levels are as common as those that training met only once."""
        counts = np.zeros(0) if self.shares is None else np.rint(self.shares * self.n)
        return float(np.count_nonzero(counts == 1) / self.n)


class FeatureJudge:
    def __init__(
        self,
        training: Training,
        reading: Reading,
        frame: Frame,
        related: Relations,
        moving: Set[str],
    ) -> None:
        """`moving` names the features that moved the predictions by enough to matter."""
        self.training, self.spec, self.reading = training, training.spec, reading
        self.frame, self.related = frame, related.take(frame.rows)
        self.judged = {name: Judged() for name in self.spec.features}
        self.chance = CHANCE["distribution"] / max(len(self.judged), 1)
        self.rare_chance = CHANCE["rare_values"] / (3 * max(len(self.judged), 1))
        # The rows that a fit would have used, which are the ones to compare with its own.
        self.usable = np.ones(len(frame), dtype=bool)
        self.moving = moving

    def run(self, undefined: list[Undefined], encoded: Encoded | None) -> dict[str, Judged]:
        spec, lost = self.spec, self.reading.lost
        for one in self.reading.findings:
            if one.column in self.judged:
                self.judged[one.column].findings.append(one)
        for name in self.frame.columns:
            self._gaps(name)
        defined = np.ones(len(self.frame), dtype=bool)
        for case in undefined:
            self._undefined(case)
            defined &= ~case.rows
        limited = clipped(self.frame, spec.clip)[0]
        for name in (name for name in spec.numeric_features if name not in lost):
            self._number(name, limited, encoded)
        chosen = self.usable & defined
        for factor in self._factors(limited.where(chosen)) if chosen.any() else ():
            if lost.isdisjoint(factor.columns):
                self._factor(factor, self.related.take(chosen))
        for number, label in text_variables(spec).items() if encoded else ():
            assert encoded is not None
            columns = tuple(dict.fromkeys(spec.variables[number].expression.columns()))
            self._derived(
                label, columns, self.training.series(label), encoded.numbers[number], encoded
            )
        return self.judged

    def _note(self, columns: tuple[str, ...], found: DriftFinding) -> None:
        for name in columns:
            self.judged[name].findings.append(found)

    def _is_excess(
        self, expected: float, n: float, rows: Mask, related: Relations
    ) -> tuple[bool, float]:
        """Whether so many such rows are both beyond chance and enough to matter; and the chance."""
        now = float(rows.mean())
        chance = float(excess(expected, now, self.training.sizes(n, rows.astype(float), related)))
        is_large = now - expected >= LEAST_SHARE and (
            now >= 1.5 * expected or now >= expected + 0.1
        )
        return is_large and chance < self.rare_chance, chance

    def _gaps(self, name: str) -> None:
        training, frame = self.training, self.frame
        if name in self.reading.faulty or name not in training.gaps or not frame.has_gaps(name):
            return
        gaps, then = frame.gaps(name), training.gaps[name]
        n = training.profile.rows if training.profile else training.n
        # Training could not have dropped more than these for gaps in any one column.
        bound = training.model.state.rows_dropped / max(training.model.state.rows_sent, 1)
        fills = training.model.request.get("missing") == "fill" and name in self.judged
        expected = then if math.isfinite(then) else 1.0 if fills else bound
        drifted, chance = self._is_excess(expected, n, gaps, self.related)
        drifted = drifted or bool(gaps.all() and len(gaps) >= _FEWEST_VALUES and expected < 0.5)
        if expected and not drifted and not fills:
            self.usable &= ~gaps
        if name not in self.judged or not (drifted or then == 0):
            return
        before = "none" if then == 0 else share(then) if math.isfinite(then) else "fewer"
        message = (
            f"{quote(name)} is missing in {int(gaps.sum()):,} of {count(len(gaps), 'row')} "
            f"({share(gaps.mean())}), against {before} in training. /predict "
            f"{'fills such gaps' if fills else 'gives null for such rows'}."
        )
        facts = {"rows": int(gaps.sum()), "share": gaps.mean(), "training_share": then}
        self._note(
            (name,), finding("new_gaps", message, name, drifted=drifted, p_value=chance, **facts)
        )

    def _undefined(self, case: Undefined) -> None:
        drifted, _ = self._is_excess(0.0, self.training.n, case.rows, self.related)
        message = (
            f"{quote(case.label)} has no value at {some_rows(self.frame.rows[case.rows])}, as it "
            "had in every training row. /predict refuses such rows."
        )
        facts = {"term": case.label, "rows": int(case.rows.sum())}
        found = finding("outside_domain", message, case.columns[0], drifted=drifted, **facts)
        self._note(case.columns, found)

    def _number(self, name: str, limited: Frame, encoded: Encoded | None) -> None:
        training, judged, known = self.training, self.judged[name], self.spec.input[name]
        present = self.usable & ~limited.gaps(name)
        if not present.any():
            return
        values, related = limited.numbers(name)[present], self.related.take(present)
        sent, series = self.frame.numbers(name)[present], training.as_sent(name)
        judged.is_time = training.moved_on(name, sent)
        if known.kind != "date":
            judged.training_mean, judged.mean = series.mean, float(values.mean())
        if known.fill is not None and series.edges is None:  # The summary's gaps are filled.
            values = np.nan_to_num(limited.numbers(name), nan=known.fill)[self.usable]
            related = self.related.take(self.usable)
        low, high = known.low or 0.0, known.high or 0.0
        reach = max(high - series.mean, series.mean - low)
        judged.gap = self._compared(series, reach, values, related)
        is_far = (values < low - _FAR * (high - low)) | (values > high + _FAR * (high - low))
        is_out, chance = self._is_excess(0.0, training.n, is_far, related)
        differs = self._counts(judged.gap, (name,))
        # A year or a counter goes on from its end, where twice its values would look the same.
        can_convert = not judged.is_time or sent.min() > high + (high - low)
        if (differs or is_out) and can_convert and (unit := changed_unit(known, series, sent)):
            judged.is_time = False
            judged.findings.append(unit)
        elif judged.is_time:
            if differs or sent.max() > high:
                judged.findings.append(_time_moved_on(name))
        elif differs and judged.gap:
            judged.findings.append(_number_changed(name, series, values, judged.gap))
        elif chance < self.rare_chance:
            message = (
                f"{quote(name)} lies far outside its training range, {spelt(low)} to "
                f"{spelt(high)}, in {int(is_far.sum()):,} of {count(len(values), 'row')}. Here it "
                f"runs from {spelt(values.min())} to {spelt(values.max())}."
            )
            facts = {"rows": int(is_far.sum()), "low": values.min(), "high": values.max()}
            judged.findings.append(finding("out_of_range", message, name, drifted=is_out, **facts))
        if judged.gap is None and encoded and name in training.own_terms and not judged.is_time:
            term = training.own_terms[name]
            made = np.hstack(
                [by_term(training.model, block)[term + 1] for block in encoded.blocks()]
            )
            label = f"the effect of {self.spec.term_labels[term]}"
            self._derived(label, (name,), training.of_term(term), made, encoded)

    def _derived(
        self, label: str, columns: tuple[str, ...], series: Series, values: Vector, rows: Encoded
    ) -> None:
        """A term stands in for features of which the model knows nothing else."""
        related = self.related.take(np.searchsorted(self.frame.rows, rows.rows))
        if gap := self._compared(series, 6 * series.spread, values, related):
            self._keep(columns, gap)
            if self._counts(gap, columns):
                found = _number_changed(label, series, values, gap)
                self._note(columns, found.model_copy(update={"column": columns[0]}))

    def _compared(
        self, series: Series, reach: float, values: Vector, related: Relations
    ) -> Gap | None:
        if not math.isfinite(series.mean) and series.edges is None:
            return None
        if series.edges is None or series.below is None:
            sizes = self.training.sizes(series.n, values, related)
            return compare_moments(series.mean, series.spread, reach, values, sizes)
        below = np.sort(values).searchsorted(series.edges) / len(values)
        old, new = (
            np.maximum(np.diff(one, prepend=0, append=1), 0) for one in (series.below, below)
        )
        sizes = Sizes(series.n, len(values))
        if related:  # by ranks, which no outlier sways
            ranks = np.sort(values).searchsorted(values).astype(np.float64)
            sizes = self.training.sizes(series.n, ranks, related)
        return compare_shares(old, new, sizes, ordered=True)

    def _counts(self, gap: Gap | None, columns: tuple[str, ...]) -> bool:
        if gap is None or not gap.p_value < self.chance:
            return False
        return gap.psi >= LEAST_PSI or not self.moving.isdisjoint(columns)

    def _keep(self, columns: tuple[str, ...], gap: Gap) -> None:
        """A feature that is judged in several ways shows its surest change."""
        for judged in map(self.judged.__getitem__, columns):
            judged.gap = (
                gap if judged.gap is None or gap.p_value < judged.gap.p_value else judged.gap
            )

    def _factors(self, frame: Frame) -> Iterator[_Factor]:
        training, spec = self.training, self.spec
        for number, category in spec.categories.items():
            names, kinds = distinct(level_cells(category, frame))
            codes = np.array([*map(category.code_of, names)], dtype=np.intp)[kinds]
            columns = tuple(dict.fromkeys(category.expression.columns()))
            known = training.level_shares.get(number), training.n_in_shares
            level_at = partial(_name_at, names, kinds)
            yield _Factor(
                category.label, columns, codes, *known, category.levels.__getitem__, level_at, kinds
            )
        for factor, shares in zip(spec.absorbed, training.absorbed_shares, strict=True):
            texts, kinds = distinct_keys(frame, factor.columns)
            named = factor.levels.__getitem__, partial(_key_at, texts, kinds)
            codes = factor.codes(frame)
            yield _Factor(factor.spelt(), factor.columns, codes, shares, training.n, *named, kinds)
        if groups := training.model.groups:
            texts, kinds = distinct_keys(frame, spec.by)
            found = groups.keys.find(texts)[kinds]
            blank = np.logical_or.reduce([frame.gaps(name) for name in spec.by])
            codes = np.where(found == UNKNOWN, np.where(blank, GAP, UNSEEN), found)
            keys = partial(name_of, groups), partial(_key_at, texts, kinds)
            shares = groups.training.n / groups.training.n.sum()
            yield _Factor(", ".join(spec.by), spec.by, codes, shares, training.n, *keys, kinds)

    def _factor(self, factor: _Factor, related: Relations) -> None:
        judged = [self.judged[name] for name in factor.columns]
        times = [
            one.is_time
            if name in self.spec.numeric_features
            else self.training.moved_on(name, None)
            for name, one in zip(factor.columns, judged, strict=True)
        ]
        # A key such as firm^year changes with the year alone.
        columns = tuple(n for n, is_time in zip(factor.columns, times, strict=True) if is_time)
        for name in columns:
            self.judged[name].is_time = True
        if (factor.codes == UNSEEN).any():
            self._note(columns or factor.columns, self._new_levels(factor, related, bool(columns)))
        seen = factor.codes >= 0
        if factor.shares is None or not seen.any():
            return
        codes = factor.codes[seen]
        now = np.bincount(codes, minlength=len(factor.shares)) / len(codes)
        odd = (np.argsort(np.argsort(now)) % 2).astype(np.float64)  # any even split of the levels
        sizes = self.training.sizes(factor.n, odd[codes], related.take(seen))
        # Rare levels that were met stand for those that were not, and so look too common.
        unseen = min(float((factor.codes == UNSEEN).mean()), factor.rare_share)
        met = factor.shares > 0
        then = np.maximum(factor.shares - met * unseen / met.sum(), 0.0)
        gap = compare_shares(
            then / then.sum() if then.any() else factor.shares, now, sizes, ordered=False
        )
        self._keep(columns or factor.columns, gap)
        if not self._counts(gap, factor.columns):
            return
        if not columns:
            self._note(factor.columns, _levels_changed(factor, now, gap))
        for name in columns:
            self._note((name,), _time_moved_on(name))

    def _new_levels(self, factor: _Factor, related: Relations, is_time: bool) -> DriftFinding:
        new, model = factor.codes == UNSEEN, self.training.model
        expected = factor.rare_share
        # That estimate strays about three times as much as a plain share.
        drifted, chance = self._is_excess(expected, factor.n / (3 if expected else 1), new, related)
        is_shrunk = any(
            v.penalised and v.label == factor.label for v in self.spec.categories.values()
        )
        refuses = model.default_unseen == "error" and not is_shrunk
        _, first, sizes = np.unique(factor.kinds[new], return_index=True, return_counts=True)
        commonest = np.flatnonzero(new)[first[np.argsort(-sizes, kind="stable")[:_NAMED_LEVELS]]]
        levels = [factor.level_at(at) for at in commonest.tolist()]
        message = (
            f"{quote(factor.label)} has {count(len(sizes), 'level')} that training lacked, in "
            f"{int(new.sum()):,} of {count(len(new), 'row')}: "
            f"{first_of([*map(quote, levels[:5])], len(sizes))}. "
        )
        message += (
            "/predict refuses such rows unless it is sent `unseen`."
            if refuses
            else "/predict scores them as the average level."
        )
        if expected and not drifted:
            message += f" Training's rare levels lead one to expect {share(expected)} of rows so."
        return finding(
            "new_levels",
            message,
            factor.columns[0],
            drifted=(drifted or new.all()) and (refuses or not is_time) and len(new) > 1,
            levels=levels,
            n_levels=len(sizes),
            rows=int(new.sum()),
            expected_share=expected,
            p_value=chance,
        )


def _name_at(names: list[str | None], kinds: Indices, position: int) -> str:
    return str(names[kinds[position]])


def _key_at(texts: np.ndarray, kinds: Indices, position: int) -> str:
    return ", ".join(labels_of(texts[kinds[position]]))


def _time_moved_on(name: str) -> DriftFinding:
    message = (
        f"{quote(name)} covers other times than in training. Time moves on, so that alone is no "
        "drift, but only labelled rows can show that the model still holds."
    )
    return finding("time_moved_on", message, name, drifted=False)


def _number_changed(name: str, series: Series, values: Vector, gap: Gap) -> DriftFinding:
    mean, spread = float(values.mean()), float(values.std())
    step, ratio = (
        abs(mean - series.mean) / (series.spread or math.inf),
        spread / (series.spread or 1),
    )
    means = f"its mean is {spelt(mean)}, against {spelt(series.mean)} in training"
    spreads = f"its standard deviation is {spelt(spread)}, against {spelt(series.spread)}"
    if spread <= 1e-12 * abs(mean) < series.spread:
        code, text = "constant", f"is {spelt(mean)} in every row, though it varied in training"
    elif not step < max(0.15, abs(math.log(ratio or 1))) or not series.spread:
        code, text = "mean_changed", f"has {'risen' if mean > series.mean else 'fallen'}: {means}"
    elif not 1 / 1.15 < ratio < 1.15:
        code = "spread_changed"
        text = f"is {'more' if ratio > 1 else 'less'} spread out: {spreads} in training"
    else:
        code, text = "shape_changed", f"is distributed differently, though {means}, and {spreads}"
    facts = {"mean": mean, "training_mean": series.mean, "sd": spread, "training_sd": series.spread}
    return finding(code, f"{quote(name)} {text}.", name, drifted=True, **facts | vars(gap))


def _levels_changed(factor: _Factor, now: Vector, gap: Gap) -> DriftFinding:
    assert factor.shares is not None
    order = np.argsort(-np.abs(now - factor.shares), kind="stable")[:_NAMED_LEVELS].tolist()
    levels = [
        {
            "level": factor.level(at),
            "training_share": float(factor.shares[at]),
            "share": float(now[at]),
        }
        for at in order
    ]
    changes = listing(
        f"{quote(factor.level(at))} from {share(factor.shares[at])} to {share(now[at])}"
        for at in order[:3]
    )
    message = f"The levels of {quote(factor.label)} have other shares of the rows: {changes}."
    return finding("shares_changed", message, factor.columns[0], levels=levels, **vars(gap))
