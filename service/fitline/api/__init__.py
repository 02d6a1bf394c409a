"""The HTTP layer. Workers import parts of it, so this file imports nothing."""
