"""What absorbed effects ask of the rows that a caller sends."""

import math
from dataclasses import replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import Unseen
from fitline.design.encoding import Encoded
from fitline.design.replay import Replayed
from fitline.engine.absorb.effects import Effects
from fitline.engine.absorb.panel import Panel
from fitline.engine.hashing import Fingerprinter
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.tables.table import Table
from fitline.wording import listing, quote, quoted, some_rows


def identified(replayed: Replayed, effects: Effects, table: Table, unseen: Unseen) -> Replayed:
    """Levels that no training row connects are as new as a new level, and follow `unseen`."""
    encoded = replayed.encoded
    levels, factors = list(encoded.absorbed.values()), encoded.spec.absorbed
    if not (lost := effects.unidentified(levels)).any():
        return replayed
    if unseen == "error":
        at = int(np.argmax(lost))
        named = (
            f"{quote(factors[k].levels[levels[k][at]])} of {quote(factors[k].spelt())}"
            for k in effects.split_factors
        )
        place = table.place(int(encoded.rows[at]), factors[effects.largest].columns[0])
        raise InvalidError(
            "unidentified_levels",
            f"The training rows do not connect the levels {listing(named)}, at {place}, so the sum "
            "of their effects is unknown. Send `unseen: skip` to get null for such rows, or "
            "`unseen: average` to score them with an average level.",
        )
    rows, names = some_rows(encoded.rows[lost]), [factors[k].spelt() for k in effects.split_factors]
    cause = f"the training rows do not connect their levels of {quoted(names)}"
    if unseen == "skip":
        encoded, message = encoded.where(~lost), f"No result for {rows}: {cause}."
    else:
        encoded = replace(encoded, absorbed=dict(enumerate(effects.averaged(levels, lost))))
        others = quoted(name for name in names if name != factors[effects.largest].spelt())
        message = (
            f"The average level of {others} stands in at {rows}: {cause}. Any interval there is "
            "wider by the spread between the levels."
        )
    notices = [*replayed.notices, Notice(code="unidentified_levels", message=message)]
    return replace(replayed, encoded=encoded, notices=notices)


def were_absorbed(model: Model, rows: Encoded) -> bool:
    """Whether these are the training rows: they have its targets, and leave its errors."""
    absorbed, levels = model.equation.absorbed, list(rows.absorbed.values())
    assert absorbed is not None
    if len(rows) != model.state.n + absorbed.singletons or rows.averaged.any():
        return False
    rss = 0.0
    for block in rows.blocks():
        squares = np.square(block.y - model.predictor.predict(block))
        rss += float(squares.sum() if block.weights is None else squares @ block.weights)
    kept = rows.where(Panel(levels, absorbed.effects.sizes, None).kept)
    same_target = kept.run(Fingerprinter).total.any_order == model.state.fingerprint.any_order
    rounding = 1e-20 * model.statistics.tss
    return same_target and math.isclose(rss, model.equation.influence.rss, abs_tol=rounding)
