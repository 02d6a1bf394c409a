"""`explain`: each term's part in each prediction."""

from dataclasses import dataclass

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import PredictOptions
from fitline.design.replay import Replayed
from fitline.design.spec import INTERCEPT
from fitline.engine.blocks import Block
from fitline.engine.linalg import Mask, Matrix, Vector
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_EXPLAINED_CELLS
from fitline.model import Model
from fitline.operations.groups import predict as grouped
from fitline.wording import count, quote


@dataclass(frozen=True, slots=True)
class Contributions:
    terms: list[str]
    # Terms by the rows that were sent. NaN in a row that is not `given` any.
    values: Matrix
    given: Mask

    def by_term(self) -> dict[str, Vector]:
        return dict(zip(self.terms, self.values, strict=True))

    def by_row(self) -> list[dict[str, float] | None]:
        rows = zip(self.values.T.tolist(), self.given.tolist(), strict=True)
        return [dict(zip(self.terms, row, strict=True)) if given else None for row, given in rows]


def scale_notices(model: Model, options: PredictOptions) -> list[Notice]:
    scale = options.scale or model.equation.scale
    if model.family and scale != "link":
        message = f"Contributions add up to the {model.family.link_name} of each prediction, "
        message += "which `scale: link` gives."
        return [Notice(code="contributions_on_link_scale", message=message)]
    if model.family or scale == "model" or model.design.target.operation == "column":
        return []
    message = f"Contributions add up only on the scale of {quote(model.summary.target)}. "
    if options.scale:
        raise InvalidError("invalid_field", message + "Send `explain` with `scale: model`.")
    message += "Send `scale: model` for predictions on that scale too."
    return [Notice(code="contributions_on_model_scale", message=message)]


def explain(model: Model, replayed: Replayed) -> Contributions:
    spec, encoded, n_sent = model.design, replayed.encoded, replayed.n_sent
    skip, factors = int(not spec.intercept), [factor.spelt() for factor in spec.absorbed]
    labels = [INTERCEPT, *spec.term_labels, *factors, *encoded.offsets][skip:]
    if n_sent * len(labels) > MAX_EXPLAINED_CELLS:
        raise TooLargeError(
            "too_much_to_explain",
            f"Explaining {count(n_sent, 'row')} by {count(len(labels), 'term')} is over the limit "
            f"of {MAX_EXPLAINED_CELLS:,} values. Send fewer rows at a time.",
        )
    places = {term: at for at, term in enumerate(dict.fromkeys(labels))}  # Two can share a label.
    values, given = np.full((len(places), n_sent), np.nan), np.zeros(n_sent, bool)
    for block in encoded.blocks():
        here = np.searchsorted(encoded.rows, block.rows)
        offsets = (one[here] for one in encoded.offsets.values())
        effects = own.effects.parts(block.absorbed) if (own := model.equation.absorbed) else []
        terms = grouped.by_term(model, replayed, here) if model.groups else by_term(model, block)
        sums = np.zeros((len(places), len(here)))
        for label, part in zip(labels, [*terms[skip:], *effects, *offsets], strict=True):
            sums[places[label]] += part
        given[block.rows] = defined = np.isfinite(sums).all(axis=0)
        values[:, block.rows] = np.where(defined, sums, np.nan)
    return Contributions(list(places), values, given)


def by_term(model: Model, block: Block) -> Matrix:
    """Coefficient times value, summed over each term's columns. The intercept comes first."""
    spec, predictor = model.design, model.predictor
    term_of = np.repeat(np.arange(len(spec.terms)), [len(columns) for columns in spec.recipes])
    parts = np.zeros((len(spec.terms) + 1, len(block.y)))
    parts[0] = model.equation.intercept
    for column, part in predictor.parts(block):
        parts[term_of[column] + 1] += part
    return parts
