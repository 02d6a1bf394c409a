"""The verbs, for a model that was fitted with `by`."""
