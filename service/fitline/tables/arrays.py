"""Rows sent as `X` and `y`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Arrays:
    """`x` is rows × features and `y` is as long. Values are finite, or NaN where missing."""

    x: NDArray[np.float64]
    y: NDArray[np.float64] | None = None
    feature_names: Sequence[str] | None = None
    # X came as a flat list, so its cells are X[i] and not X[i][0].
    flat: bool = False
