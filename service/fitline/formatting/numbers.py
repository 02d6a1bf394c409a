"""Numbers for a reader: typeset for a page, or through `plain` for a terminal."""

ABSENT = "–"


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
    """Four decimals, or two digits and an exponent, down to the precision of a double."""
    if value is None:
        return ABSENT
    return "< 2e−16" if value < 2e-16 else number(value, 2) if value < 1e-4 else f"{value:.4f}"


def percent(share: float, digits: int = 10) -> str:
    """`95%`, `99.5%`: a confidence level as it was given."""
    return f"{100 * share:.{digits}g}%"


def r_squared(value: float | None, decimals: int = 3) -> str:
    """Never rounded up to a perfect fit."""
    if value is None or abs(value) > 10:
        return number(value)
    if value < 1 and round(value, decimals) == 1:
        return f"> 0.{'9' * decimals}"
    return f"{round(value, decimals) + 0.0:.{decimals}f}".replace("-", "−")


def plain(typeset: str) -> str:
    """A number in ASCII with no separators, so that any terminal shows it and it can be pasted."""
    return "null" if typeset == ABSENT else typeset.translate(str.maketrans("−", "-", ", "))
