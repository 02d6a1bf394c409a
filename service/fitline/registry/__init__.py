"""Models by ID, name and alias: a cache in memory, over a store."""
