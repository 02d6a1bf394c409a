"""The one spelling of a number, boolean or date that serves as a category level."""

from datetime import datetime, timedelta

from fitline.tables.table import Kind

# Whole numbers from here up do not all have a double of their own.
EXACT_INTEGERS = 2**53
# 0001-01-01 and 10000-01-01, in days since 1970-01-01.
FIRST_DAY, END_DAY = -719_162, 2_932_897


def label(value: float, kind: Kind) -> str:
    """`1` for 1.0, `true` or `false`, or an ISO date, with its time unless that is midnight."""
    value = float(value)
    if kind == "boolean":
        return "true" if value else "false"
    if kind == "date" and FIRST_DAY <= value < END_DAY:
        # Days in a double hold milliseconds in any year, but not microseconds.
        moment = datetime(1970, 1, 1) + timedelta(milliseconds=round(value * 86_400_000))
        return moment.isoformat().removesuffix("T00:00:00")
    if value.is_integer() and abs(value) <= EXACT_INTEGERS:
        return str(int(value))
    return repr(value)
