"""One file for each way to find the coefficients."""
