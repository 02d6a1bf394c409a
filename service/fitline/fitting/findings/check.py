"""What every check for a fault provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from fitline.contract.options import FitOptions, option_needs
from fitline.fitting.findings.review import Review
from fitline.fitting.state import Fault

Use = Literal["predictions", "prediction intervals", "coefficients", "p-values"]
Grade = Literal["sound", "unchecked", "care", "unsound", "absent"]
Doubt = tuple[Use, Grade, str]


class Check(ABC):
    code: ClassVar[str]
    title: ClassVar[str]
    doubts: ClassVar[tuple[Doubt, ...]]  # what the fault does to the verdict

    @abstractmethod
    def detect(self, review: Review) -> Fault | None: ...

    @abstractmethod
    def describe(self, fault: Fault) -> str:
        """From what was stored alone: the fault, what it harms, and what to do."""


def patch(options: FitOptions, **changes: Any) -> dict[str, Any]:
    """A remedy: the changes, plus a null for each option that they would leave unused."""
    merged = dict(options) | changes
    unused = ["target", "features"] if "formula" in changes else []
    for option, (parent, values) in option_needs().items():
        if parent in unused or merged[parent] not in values:
            unused.append(option)
    removals = {option: None for option in unused if merged[option] is not None}
    needed = {k: v for k, v in changes.items() if v is not None or getattr(options, k) is not None}
    return needed | removals
