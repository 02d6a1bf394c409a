"""Many small regressions at once, as arrays with one entry for each group."""
