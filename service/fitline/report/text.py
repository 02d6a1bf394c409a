"""Names and numbers, spelt for a reader."""

import unicodedata

ABSENT = "–"


def visible(text: str) -> str:
    """With control and direction characters spelt out, so that they cannot hide or reorder text."""
    if text.isprintable():
        return text
    return "".join(c if _is_shown(c) else repr(c)[1:-1] for c in text)


def _is_shown(character: str) -> bool:
    # Wide spaces, and the joiners that Persian and emoji need, are ordinary parts of a name.
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in "\u200c\u200d"


def shorten(text: str, most: int) -> str:
    """Cut in the middle, since names that share a start often differ at the end."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def number(value: float | None, digits: int = 4, *, padded: bool = True) -> str:
    """At least `digits` significant digits, and no exponent at everyday sizes."""
    if value is None:
        return ABSENT
    zeros = "#" if padded and value and not isinstance(value, int) else ""
    text = f"{value + 0.0:{zeros},.{digits}g}".removesuffix(".").replace(".e", "e")
    if "e+" in text and abs(value) < 1e9:
        text = f"{value:,.0f}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def p_value(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "< 0.0001" if value < 1e-4 else f"{value:.4f}"


def percent(share: float) -> str:
    """`95%`, `99.5%`: a confidence level as it was given."""
    return f"{100 * share:.10g}%"


def r_squared(value: float | None) -> str:
    """Never rounded up to a perfect fit."""
    if value is None or abs(value) > 10:
        return number(value)
    if 0.9995 <= value < 1:
        return "> 0.999"
    return f"{round(value, 3) + 0.0:.3f}".replace("-", "−")
