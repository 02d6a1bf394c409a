"""The kinds of variable that terms are made of. A term is one variable, or a product of several."""

from fitline.design.terms.category import Category
from fitline.design.terms.numeric import Numeric, Polynomial, Power
from fitline.design.terms.variable import Variable, columns_used

__all__ = ["KINDS", "Category", "Numeric", "Polynomial", "Power", "Variable", "columns_used"]

# By the name that stored models know them by.
KINDS: dict[str, type[Variable]] = {
    "numeric": Numeric,
    "power": Power,
    "polynomial": Polynomial,
    "category": Category,
}
