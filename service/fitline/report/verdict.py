"""The verdict's grades, as the page spells them."""

from fitline.contract.verdict import RATINGS
from fitline.model.verdict import RATING_OF, judge, why_unchecked

__all__ = ["GRADES", "judge", "why_unchecked"]

GRADES = {grade: RATINGS[rating] for grade, rating in RATING_OF.items()}
