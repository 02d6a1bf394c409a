"""The section `groups`. As in `fitting/state.py`, these fields are the stored format."""

from dataclasses import dataclass

from fitline.design.keys import Keys
from fitline.engine.groups.batches import ByGroup
from fitline.engine.groups.checks import Outcomes
from fitline.engine.groups.lines import Lines
from fitline.engine.groups.stack import Stack
from fitline.engine.linalg import Matrix, Vector


@dataclass(frozen=True)
class Errors(ByGroup):
    """Weighted sums over some of each group's rows. NaN is unknown."""

    n: Vector
    rss: Vector
    tss: Vector
    absolute: Vector


@dataclass(frozen=True)
class Groups:
    keys: Keys
    # These two have one more entry, the last, for a group that was never seen.
    lines: Lines
    smearing: Matrix  # the fields of `Smearing`; no columns unless the target is a log or a root
    training: Errors
    weight_sum: Vector
    log_weight_sum: Vector
    outcomes: Outcomes
    least_rows: int
    # Of all the groups together, since an export may withhold those of small ones.
    rss: float
    parameters: float
    mae: float | None = None
    # Positions with no coefficient in a group that stands alone; and with none in any group.
    aliased_within: tuple[int, ...] = ()
    aliased: tuple[int, ...] = ()
    test: Errors | None = None
    cv: Errors | None = None
    # These give rows away. Prediction needs no stack, so the server holds none.
    stack: Stack | None = None
    # For each of `aliased_within`: each group's one value of it, or NaN if it has several.
    constants: Matrix | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def has_sums(self) -> bool:
        return self.lines.hat.size > 0
