"""The fit of `y ~ x | firm + year`: least squares on what the effects leave of each column."""
