"""The wording of the warnings of a grouped fit."""

from collections.abc import Callable, Mapping, Sequence

from fitline.wording import count, first_of, listing, quote


def why_borrowed(cause: str, least: int) -> str:
    """What follows "has" or "with"."""
    return {
        "too_few_rows": f"under {count(least, 'row')}",
        "constant_target": "a target that never varies",
        "singular": "a term that is constant or aliased",
        "nearly_singular": "a term that varies too little to give a slope",
    }.get(cause, "too little to go on")


def _borrowed(causes: Mapping[str, int], total: int, least: int) -> str:
    borrowers = sum(causes.values())
    reasons = listing(f"{n:,} with {why_borrowed(cause, least)}" for cause, n in causes.items())
    return (
        f"{borrowers:,} of {count(total, 'group')} cannot stand alone: {reasons}. Each borrows "
        "from the pooled rows of all groups what its own rows cannot tell. `borrowed` marks them "
        "in the list of groups."
    )


def _aliased_within(terms: Sequence[str], total: int) -> str:
    return (
        f"Within every group, {first_of([*map(quote, terms)], total)} "
        f"{'is constant or follows' if total == 1 else 'are constant or follow'} from earlier "
        "terms. A group that stands alone has no such coefficient, and its others include the "
        "effect."
    )


WORDINGS: dict[str, str | Callable[..., str]] = {
    "pooled_coefficients": (
        "`coefficients` and `pooled_metrics` are those of one pooled model of all the rows. It "
        "ignores the groups, and its errors and tests are unchecked. The other metrics and the "
        "verdict are of the groups' own models, which /models/{model_id}/groups lists."
    ),
    "groups_borrowed": _borrowed,
    "aliased_within_groups": _aliased_within,
    "alpha_shared": (
        "One `alpha` serves every group. Generalised cross-validation chose it from the groups' "
        "own fits, and an append keeps it."
    ),
    "held_out_groups_pooled": lambda scored, rows: (
        f"The score of {'the held-out rows' if scored == 'test' else 'the rows in `cv`'} includes "
        f"{count(rows, 'row')} of a group that the training part lacked, predicted by the pooled "
        "model."
    ),
}
