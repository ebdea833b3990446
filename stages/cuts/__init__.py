"""Exact quantile cuts: the edges of each feature's bins."""

from stages.cuts.combine import Combine
from stages.cuts.quantiles import CutParams, counted_cuts, quantile_cuts

__all__ = ["Combine", "CutParams", "counted_cuts", "quantile_cuts"]
