"""The `fitline` command."""
