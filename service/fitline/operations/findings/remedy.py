"""Builds JSON Merge Patches that `/fit` will accept."""

from typing import Any

from fitline.contract.options import OPTION_NEEDS, FitOptions


def patch(options: FitOptions, **changes: Any) -> dict[str, Any]:
    """The changes, plus a null for each option of the request that they would leave unused."""
    merged = dict(options) | changes
    unused = ["target", "features"] if "formula" in changes else []
    for option, (parent, values) in OPTION_NEEDS.items():  # parents come before their dependants
        if parent in unused or merged[parent] not in values:
            unused.append(option)
    removals = {option: None for option in unused if merged[option] is not None}
    needed = {k: v for k, v in changes.items() if v is not None or getattr(options, k) is not None}
    return needed | removals
