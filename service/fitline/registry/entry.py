"""A model as the server holds it. Workers import this, so it imports no SQL."""

from dataclasses import dataclass, replace
from typing import Any, Self

from fitline.engine.prediction import Predictor
from fitline.model import Model
from fitline.model.reduced import abridged
from fitline.model.storage import dump, load

# A model whose document is larger, at about 300 numeric features, is only ever opened in a worker.
LARGE_BYTES = 2**19
# A many-level category's document is small, but its answers are too many objects to send to one.
_MANY_COEFFICIENTS = 300


@dataclass(frozen=True, slots=True)
class Entry:
    model: Model  # abridged, if there is a `document`
    # Computed once, since they are read often.
    size: int
    width: int  # how many numbers a row takes to predict
    document: bytes | None = None

    @classmethod
    def of(cls, model: Model, document: bytes) -> Self:
        # A coded category is one number a row, unless it is checked against aliased columns.
        checked = model.equation.dependencies.size > 0
        width = len(model.equation.theta) if checked else len(model.design.row_recipes) + 1
        if len(document) <= LARGE_BYTES and len(model.equation.theta) <= _MANY_COEFFICIENTS:
            model.result()
            return cls(model, model.size_bytes, width)
        light = abridged(model)
        return cls(light, light.size_bytes + len(document), width, document)

    def identified(self, identity: dict[str, Any]) -> Self:
        model = self.model.model_copy(update=identity)
        return replace(self, model=model if self.document is None else _Sendable.of(model, None))

    def for_any_task(self) -> Model:
        """It is whole when it reaches a worker. Here it may be abridged."""
        return self.model if self.document is None else _Sendable.of(self.model, self.document)


def open_entry(document: bytes) -> Entry:
    model = load(document)
    # Written afresh, since an earlier format would be slow to open for each task.
    return Entry.of(model, dump(model) if len(document) > LARGE_BYTES else document)


class _Sendable(Model):
    """An abridged model that pickles as its fields or as the whole one's document.

    Its derived answers stay behind, since thousands of small objects would hold up the event loop.
    """

    @classmethod
    def of(cls, model: Model, document: bytes | None) -> Model:
        sendable = cls.model_construct(**model.parts)
        vars(sendable).update(vars(model), document=document)
        return sendable

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (vars(self)["document"] or self.parts, self.identity, self.predictor)


def _received(
    sent: bytes | dict[str, Any], identity: dict[str, Any], predictor: Predictor
) -> Model:
    model = load(sent, checked=False) if isinstance(sent, bytes) else Model.model_construct(**sent)
    model = model.model_copy(update=identity)
    vars(model).update(predictor=predictor)
    return model
