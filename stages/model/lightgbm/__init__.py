"""LightGBM's text file, read as a model."""

from stages.model.lightgbm.reader import is_lightgbm, read_lightgbm

__all__ = ["is_lightgbm", "read_lightgbm"]
