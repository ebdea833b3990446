"""Whether one model is better than another: paired comparison and cross-validation."""

from stages.comparison.comparing import CompareParams, compare
from stages.comparison.contenders import read_contenders
from stages.comparison.cross_validation import cross_validate
from stages.comparison.folds import FoldParams, deal_folds
from stages.comparison.measures import measure_of
from stages.comparison.rescoring import measure_both, score_both, unused_data
from stages.comparison.result import Comparison, describe, save_comparison

__all__ = [
    "CompareParams",
    "Comparison",
    "FoldParams",
    "compare",
    "cross_validate",
    "deal_folds",
    "describe",
    "measure_both",
    "measure_of",
    "read_contenders",
    "save_comparison",
    "score_both",
    "unused_data",
]
