"""Lists a model's absorbed effects."""

from typing import Any

import numpy as np

from fitline.contract.absorbed import AbsorbedLevel, AbsorbedLevels, LevelChoice
from fitline.contract.base import Notice
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.tables.names import find
from fitline.wording import quote, quoted

_NO_EFFECTS = Notice(
    code="no_absorbed_effects",
    message="This model absorbs no effects. Its categories are in `coefficients`. To absorb one, "
    "write it after a | in the formula, as in y ~ x | firm.",
)


def level_table(
    model: Model, choice: LevelChoice, cursor: int | None = None, limit: int | None = None
) -> tuple[dict[str, list[Any]], int, int | None]:
    """A page as columns, the number of levels on all pages, and the next page's cursor."""
    factors, names = _chosen(model, choice.factor), [one.spelt() for one in model.design.absorbed]
    assert model.equation.absorbed is not None
    effects = model.equation.absorbed.effects
    counts = effects.weights if effects.counts is None else effects.counts
    total, start = sum(effects.sizes[k] for k in factors), cursor or 0
    end = total if limit is None else min(total, start + limit)
    table: dict[str, list[Any]] = {name: [] for name in AbsorbedLevel.model_fields}
    before = 0
    for k in factors:
        figures = {"effect": effects.values[effects.spans[k]], "n_obs": counts[effects.spans[k]]}
        here = slice(max(0, start - before), max(0, end - before))
        before += effects.sizes[k]
        if (order := np.arange(effects.sizes[k]))[here].size == 0:
            continue
        if choice.sort != "level":
            keys = figures[choice.sort.lstrip("-")]
            order = np.argsort(-keys if choice.sort[0] == "-" else keys, kind="stable")
        order, levels = order[here], model.design.absorbed[k].levels
        table["factor"] += [names[k]] * len(order)
        table["level"] += [levels[at] for at in order.tolist()]
        table["effect"] += figures["effect"][order].tolist()
        table["n_obs"] += figures["n_obs"][order].astype(np.intp).tolist()
        table["set"] += effects.sets(k)[order].tolist()
    return table, total, end if end < total else None


def absorbed_levels(
    model: Model, choice: LevelChoice, cursor: int | None = None, limit: int | None = None
) -> AbsorbedLevels:
    if not model.design.absorbed:
        return AbsorbedLevels(
            **model.identity,
            warnings=[_NO_EFFECTS],
            intercept=model.equation.intercept,
            levels=[],
            total=0,
            next_cursor=None,
        )
    table, total, next_cursor = level_table(model, choice, cursor, limit)
    rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    return AbsorbedLevels(
        **model.identity,
        warnings=model.warnings_with("disconnected_sets"),
        intercept=model.equation.intercept,
        levels=[AbsorbedLevel(**row) for row in rows],
        total=total,
        next_cursor=next_cursor,
    )


def _chosen(model: Model, wanted: str | None) -> list[int]:
    if not (names := [one.spelt() for one in model.design.absorbed]):
        raise InvalidError(_NO_EFFECTS.code, _NO_EFFECTS.message)
    if wanted is None:
        return list(range(len(names)))
    if (name := find(wanted, names)) is None:
        detail = f"The model does not absorb {quote(wanted)}. It absorbs {quoted(names)}."
        raise InvalidError("unknown_column", detail)
    return [names.index(name)]
