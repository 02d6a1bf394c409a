"""Judges a category: the shares of its levels, and any that are new."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.frame import Frame
from fitline.design.keys import UNKNOWN, distinct_keys, labels_of
from fitline.design.terms.category import GAP, UNSEEN, distinct
from fitline.design.values import level_cells
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.engine.two_samples import Gap, compare_shares
from fitline.model.groups.answers import name_of
from fitline.operations.drift.findings import (
    finding,
    share,
)
from fitline.operations.drift.tally import Tally
from fitline.operations.drift.times import moved_on, time_moved_on
from fitline.wording import count, first_of, listing, quote

_NAMED_LEVELS = 10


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


def judge_levels(tally: Tally, frame: Frame, chosen: Mask, lost: Set[str]) -> None:
    """In the `chosen` rows, and in any column that is not `lost`."""
    for factor in _factors(tally, frame.where(chosen)) if chosen.any() else ():
        if lost.isdisjoint(factor.columns):
            _factor(tally, factor, tally.related.take(chosen))


def _factors(tally: Tally, frame: Frame) -> Iterator[_Factor]:
    training, spec = tally.training, tally.spec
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


def _factor(tally: Tally, factor: _Factor, related: Relations) -> None:
    judged = [tally.judged[name] for name in factor.columns]
    times = [
        one.is_time if name in tally.spec.numeric_features else moved_on(tally.training, name, None)
        for name, one in zip(factor.columns, judged, strict=True)
    ]
    # A key such as firm^year changes with the year alone.
    columns = tuple(n for n, is_time in zip(factor.columns, times, strict=True) if is_time)
    for one in judged if columns else ():
        one.is_time = True
    if (factor.codes == UNSEEN).any():
        tally.note(columns or factor.columns, _new_levels(tally, factor, related, bool(columns)))
    seen = factor.codes >= 0
    if factor.shares is None or not seen.any():
        return
    codes = factor.codes[seen]
    now = np.bincount(codes, minlength=len(factor.shares)) / len(codes)
    odd = (np.argsort(np.argsort(now)) % 2).astype(np.float64)  # any even split of the levels
    sizes = tally.training.sizes(factor.n, odd[codes], related.take(seen))
    # Rare levels that were met stand for those that were not, and so look too common.
    unseen = min(float((factor.codes == UNSEEN).mean()), factor.rare_share)
    met = factor.shares > 0
    then = np.maximum(factor.shares - met * unseen / met.sum(), 0.0)
    gap = compare_shares(
        then / then.sum() if then.any() else factor.shares, now, sizes, ordered=False
    )
    tally.keep(columns or factor.columns, gap)
    if not tally.counts(gap, factor.columns):
        return
    if not columns:
        tally.note(factor.columns, _levels_changed(factor, now, gap))
    for name in columns:
        tally.note((name,), time_moved_on(name))


def _new_levels(tally: Tally, factor: _Factor, related: Relations, is_time: bool) -> DriftFinding:
    new, model = factor.codes == UNSEEN, tally.training.model
    expected = factor.rare_share
    # That estimate strays about three times as much as a plain share.
    drifted, chance = tally.is_excess(expected, factor.n / (3 if expected else 1), new, related)
    is_shrunk = any(v.penalised and v.label == factor.label for v in tally.spec.categories.values())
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
