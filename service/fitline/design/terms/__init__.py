"""The kinds of variable that terms are made of. A term is one variable, or a product of several."""

from fitline.design.terms.category import Category
from fitline.design.terms.derived import Cut, DatePart, Derived
from fitline.design.terms.numeric import Condition, Numeric, Polynomial, Power
from fitline.design.terms.smooth import Curve, Shrunk
from fitline.design.terms.spline import NaturalSpline
from fitline.design.terms.variable import Variable, columns_used

__all__ = [
    "KINDS",
    "OF_A_COLUMN",
    "Category",
    "Condition",
    "Curve",
    "Derived",
    "Numeric",
    "Polynomial",
    "Power",
    "Shrunk",
    "Variable",
    "columns_used",
]

# The categories whose levels are a column's own cells.
OF_A_COLUMN = (Category, Shrunk)

# By the name that stored models know them by. Of two that read one function, the later does.
KINDS: dict[str, type[Variable]] = {
    "numeric": Numeric,
    "power": Power,
    "polynomial": Polynomial,
    "condition": Condition,
    "natural_spline": NaturalSpline,
    "category": Category,
    "derived_category": Derived,
    "date_part": DatePart,
    "cut": Cut,
    "smooth": Curve,
    "shrunk_category": Shrunk,
}
