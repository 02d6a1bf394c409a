"""Fits rows that stay in their files: the engine's passes, run batch by batch, here or on Dask."""
