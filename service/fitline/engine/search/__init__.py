"""The search for a model's terms, by held-out error."""
