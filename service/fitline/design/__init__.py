"""From a table and a formula to numbers, by rules that are learnt once and then replayed."""
