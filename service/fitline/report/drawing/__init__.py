"""All that needs matplotlib, which is slow to import and so is loaded on first use."""
