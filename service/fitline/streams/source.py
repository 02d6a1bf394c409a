"""The files as a source of the engine's blocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Self

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.encoding import Encoded, encode
from fitline.design.levels import distinct, level_codes
from fitline.design.spec import DesignSpec
from fitline.engine.blocks import PassT
from fitline.streams.batches import Batch
from fitline.streams.dataset import Dataset
from fitline.streams.planning import TypedPlan
from fitline.streams.splits import deal, part


@dataclass(frozen=True)
class Encoder:
    """All that a worker needs to turn a batch into training rows."""

    typed: TypedPlan
    options: FitOptions
    spec: DesignSpec
    groups: Mapping[str | None, int]  # each cluster's code
    n_folds: int

    def encode(self, batch: Batch) -> Encoded:
        frame = part(batch, self.typed, self.options).training
        encoded = encode(self.spec, frame, level_codes(self.spec, frame))
        if (cluster := self.typed.plan.cluster) is not None:
            labels, positions = distinct(frame.columns[cluster])
            # A label that is no group's is left only in rows that were dropped.
            codes = np.array([self.groups.get(label, -1) for label in labels], dtype=np.intp)
            encoded = replace(encoded, clusters=codes[positions])
        if self.n_folds > 1:
            encoded = replace(encoded, folds=deal(encoded.rows, self.n_folds, self.options.seed))
        return encoded


@dataclass(frozen=True)
class StreamedDesign:
    dataset: Dataset
    encoder: Encoder

    @property
    def spec(self) -> DesignSpec:
        return self.encoder.spec

    def under(self, spec: DesignSpec) -> Self:
        return replace(self, encoder=replace(self.encoder, spec=spec))

    def run(self, start: Callable[[], PassT]) -> PassT:
        feeding = partial(_Feeding, self.encoder, start)
        return self.dataset.run(self.encoder.typed.names, feeding).gathered


class _Feeding(Generic[PassT]):
    def __init__(self, encoder: Encoder, start: Callable[[], PassT]) -> None:
        self.encoder, self.gathered = encoder, start()

    def add(self, batch: Batch) -> None:
        for block in self.encoder.encode(batch).blocks():
            self.gathered.add(block)

    def merge(self, later: Self) -> None:
        self.gathered.merge(later.gathered)

    def __getstate__(self) -> dict[str, PassT]:
        return {"gathered": self.gathered}  # The encoder need not travel back.
