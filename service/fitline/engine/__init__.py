"""The numerics, on numpy and scipy alone: arrays in, frozen dataclasses out."""
