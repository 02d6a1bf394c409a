"""Double-double arithmetic: a value is the unevaluated sum of a high and a low double.

`longdouble` will not do, since it is plain double on some platforms.
"""

from collections.abc import Callable

import numpy as np

from fitline.engine.linalg import Vector

Pair = tuple[Vector, Vector]

_SPLITTER = 2.0**27 + 1


def two_sum(a: Vector, b: Vector) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: Vector, b: Vector) -> Pair:
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: Vector) -> Pair:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


def add(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + (a[1] + b[1]))


def multiply(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return high, low + (a[0] * b[1] + a[1] * b[0])


def power(base: Vector, exponent: int) -> Pair:
    result = exact(base)
    for _ in range(exponent - 1):
        result = two_sum(*multiply(result, exact(base)))
    return result


def exact(values: Vector) -> Pair:
    return values, np.zeros_like(values)


def total(terms: Pair, axis: int, add_up: Callable[[Vector], Vector] | None = None) -> Pair:
    """Sums along an axis, or in the groups that `add_up` sums."""
    high, low = terms
    add_up = add_up or (lambda values: values.sum(axis=axis))
    # Rounded to multiples of one unit that is coarse enough, the leading parts add up exactly.
    bound = np.abs(high).max(axis=axis, keepdims=True, initial=0.0) * (high.shape[axis] + 2)
    anchor = np.ldexp(1.0, np.frexp(bound)[1])
    leading = (anchor + high) - anchor
    return two_sum(add_up(leading), add_up((high - leading) + low))
