"""The search as a model stores it, and as an answer words it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fitline.contract.auto import Auto, AutoStep, LeftOutColumn, Metric
from fitline.contract.options import FitOptions
from fitline.design.plan import LeftOut, why_left_out
from fitline.wording import listing

_CHANGES = {
    "start": "The plain model",
    "calendar": "A calendar effect, {}",
    "shrink": "Shrunk levels, {}",
    "ridge": "A ridge penalty on every slope",
    "cap": "Limits on the far values of {}",
    "transform": "A log scale, {}",
    "log": "A log scale for the target",
    "family": "The family {}",
    "curve": "A curve, {}",
    "pair": "A pair, {}",
    "jump": "A jump, {}",
    "refine": "More knots, {}",
    "drop": "Fewer terms",
}
# These take the place of a term of the same column, which needs no saying.
_REPLACING = ("shrink", "cap", "transform", "curve", "refine")


@dataclass(frozen=True)
class Move:
    action: str
    rmse: float | None = None
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    deviance: float | None = None
    family: str = ""

    @property
    def change(self) -> str:
        words = _CHANGES.get(self.action, self.action).format(self.family or listing(self.added, 5))
        gone = self.removed[len(self.added) * (self.action in _REPLACING) :]
        return f"{words}, without {listing(gone, 5)}" if gone else words


@dataclass(frozen=True)
class AutoLog:
    n_held_out: int
    moves: tuple[Move, ...]
    baseline: float | None = None
    chosen: float | None = None
    left_out: tuple[LeftOut, ...] = ()
    metric: Metric = "rmse"

    def answer(self, request: Mapping[str, Any], formula: str) -> Auto:
        """`request` holds the options that the search settled on."""
        steps: list[AutoStep] = []
        for move in self.moves:
            fields = {name: value for name, value in vars(move).items() if name != "family"}
            before, after = steps[-1].error if steps else None, getattr(move, self.metric)
            gain = 1 - after / before if before and after is not None else None
            steps.append(AutoStep(**fields, change=move.change, gain=gain))
        defaults = FitOptions().given() | {"formula": request.get("formula")}
        options = {name: value for name, value in request.items() if value != defaults.get(name)}
        return Auto(
            metric=self.metric,
            baseline=self.baseline,
            chosen=self.chosen,
            n_held_out=self.n_held_out,
            steps=steps,
            formula=formula,
            options=options | ({"searched": True} if len(self.moves) > 1 else {}),
            left_out=[
                LeftOutColumn(column=one[0], reason=f"It {why_left_out(one)}.")
                for one in self.left_out
            ],
        )
