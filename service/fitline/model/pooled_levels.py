"""Earlier releases stored the names of pooled levels, which may be personal. Loading drops them."""

from typing import Any

from fitline.design.terms.category import lookalikes

Json = dict[str, Any]


def without_pooled_levels(parts: Json) -> Json:
    """Of a model in either format, before it is validated."""
    variables = [_counted(one) if "pooled" in one else one for one in parts["design"]["variables"]]
    parts = parts | {"design": parts["design"] | {"variables": variables}}
    listing = [one["kind"] == "levels_pooled" for one in parts.get("caveats", ())]
    if any(listing):
        columns = [[v["expression"]["name"], v["n_pooled"]] for v in variables if v.get("n_pooled")]
        counted = {"kind": "levels_pooled/counted", "facts": {"columns": columns}}
        parts["caveats"] = [
            counted if lists else one for one, lists in zip(parts["caveats"], listing, strict=True)
        ]
    return parts


def _counted(category: Json) -> Json:
    kept = {name: part for name, part in category.items() if name != "pooled"}
    pooled = category["pooled"]
    return kept | {"n_pooled": len(pooled), "exact_only": lookalikes(category["levels"], pooled)}
