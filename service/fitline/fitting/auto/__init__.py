"""`auto`: the search for a model's terms, between a dataset and the ordinary pipeline."""
