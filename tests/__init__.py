"""A package, so that a dependency that installs its own `tests` cannot take its place."""
