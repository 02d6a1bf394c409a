"""R's formula notation, as a closed grammar. Nothing in a formula is ever run as code."""
