"""The one table type that every format is read into, and the arrays `X` and `y`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitline.wording import quote

Kind = Literal["number", "boolean", "date", "text"]
# How a column's ambiguous cells were read: 1,234 as grouped thousands; 03/04/2025 in that order.
Reading = Literal["grouped", "dmy", "mdy"]


@dataclass(frozen=True, slots=True)
class Convention:
    """How a column was written in training, and so what later cells must agree with."""

    # A currency, "%", "h:mm:ss" or a word such as "kg". For dates, "UTC" if the times have an
    # offset and "local" if they have none. Empty if no cell showed any.
    unit: str = ""
    # If so, 1.234 may be over a thousand.
    decimal_comma: bool = False
    # If so, 1.5K and 2M are multiplied out.
    abbreviated: bool = False


@dataclass(frozen=True, slots=True)
class NumberColumn:
    """Finite values, or NaN where missing. Booleans are 0 and 1, dates days since 1970-01-01."""

    values: NDArray[np.float64]
    kind: Literal["number", "boolean", "date"] = "number"
    # How often each missing marker was met; "" stands for an empty cell or a null.
    markers: Mapping[str, int] = field(default_factory=dict)
    # Keep it with the kind, and hand both back in the `ColumnRequest` at prediction.
    reading: Reading | None = None
    # The least and greatest value, NaN if any is missing, where the table can find them cheaply.
    extent: tuple[float, float] | None = None
    convention: Convention | None = None
    # Of dates in UTC: the days to add for each row's time as it was written. None if all are 0.
    offsets: NDArray[np.float64] | None = None


@dataclass(frozen=True, slots=True)
class TextColumn:
    """`codes` index the distinct `levels`, which are in no set order; −1 is missing."""

    codes: NDArray[np.int32]
    levels: Sequence[str]
    markers: Mapping[str, int] = field(default_factory=dict)
    convention: Convention | None = None


Column = NumberColumn | TextColumn


@dataclass(frozen=True, slots=True)
class ColumnRequest:
    name: str
    # None infers the type from all the rows. At prediction it is the kind found in training.
    kind: Kind | None = None
    # None means the default markers. An empty cell is always missing.
    na_values: Sequence[str] | None = None
    # The caller calls it a category, so words among numbers make it text, not an error.
    is_category: bool = False
    # Also from training. New rows can confirm this reading, but never choose another.
    reading: Reading | None = None
    # Also from training; None with a `kind` if the model is older than conventions.
    convention: Convention | None = None
    # Numbers that may have been booleans in training, as they are in `X`.
    takes_booleans: bool = False
    # Rows that the caller leaves out, in order. Their cells have no say in the type, and raise no
    # error, so the values that come back for them mean nothing.
    excluded: Sequence[int] = ()

    @property
    def predates_conventions(self) -> bool:
        """Such a model keeps its shorter list of markers, and has no unit to hold cells to."""
        return self.kind is not None and self.convention is None

    @property
    def bare_convention(self) -> Convention | None:
        """The convention of a column whose cells show none."""
        return Convention() if self.kind is None else self.convention


class Table(ABC):
    """Columns are typed on request, so bad cells in an unused column raise no error."""

    names: Sequence[str]
    n_rows: int
    # Columns that had no header, such as R's row names; `names` holds made-up names for them.
    unnamed: frozenset[str] = frozenset()
    # Columns that were a data frame's index. Like the unnamed, they are features only if asked for.
    index: frozenset[str] = frozenset()
    # Columns of codes with a label for each value. They are text, unless numbers are asked for.
    labelled: frozenset[str] = frozenset()
    # Rows of a CSV file or sheet with no cell filled. They keep their place, so that answers line
    # up with the file, but they are spacing: leaving them out of a fit loses nothing.
    empty_rows: Sequence[int] = ()
    # What the caller should know of the reading: kinds of `warnings.WORDINGS`, with their facts.
    warnings: Sequence[tuple[str, dict[str, Any]]] = ()

    @abstractmethod
    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        """The columns, in order. Each request's name is exactly one of `names`."""

    def place(self, row: int, name: str) -> str:
        """Where a cell is, in the terms of the format that it came in."""
        return f"row {row}, column {quote(name)}"


@dataclass(frozen=True, slots=True)
class Arrays:
    """`x` is rows × features and `y` is as long. Values are finite, or NaN where missing."""

    x: NDArray[np.float64]
    y: NDArray[np.float64] | None = None
    feature_names: Sequence[str] | None = None
    # X came as a flat list, so its cells are X[i] and not X[i][0].
    flat: bool = False
