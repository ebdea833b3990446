"""Exact quantile cuts: the edges of each feature's bins."""

from stages.cuts.quantiles import CutParams, quantile_cuts

__all__ = ["CutParams", "quantile_cuts"]
