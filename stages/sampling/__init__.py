"""Chooses the rows and the features that each round's trees learn from."""

from stages.sampling.columns import sample_columns
from stages.sampling.params import SamplingParams
from stages.sampling.rows import sample_rows

__all__ = ["SamplingParams", "sample_columns", "sample_rows"]
