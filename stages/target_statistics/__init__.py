"""Replaces the categories of a large column, such as an id, by their smoothed mean labels."""

from stages.target_statistics.encoding import encode_held_out, encode_training, recoded
from stages.target_statistics.means import TargetStatistics, target_statistics
from stages.target_statistics.params import TargetStatisticsParams

__all__ = [
    "TargetStatistics",
    "TargetStatisticsParams",
    "encode_held_out",
    "encode_training",
    "recoded",
    "target_statistics",
]
