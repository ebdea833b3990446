"""Means and quantiles on the device, from integer sums that no order of addition can change."""

from stages.core.statistics.mean import bind_sums, mean, read_once, total_weight, weight_units
from stages.core.statistics.quantile import bind_quantiles, median, quantile

__all__ = [
    "bind_quantiles",
    "bind_sums",
    "mean",
    "median",
    "quantile",
    "read_once",
    "total_weight",
    "weight_units",
]
