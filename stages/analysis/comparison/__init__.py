"""Whether a model beats a baseline, and where, by paired tests over queries."""

from stages.analysis.comparison.comparing import compare
from stages.analysis.comparison.contenders import read_contenders
from stages.analysis.comparison.differences import paired_test
from stages.analysis.comparison.in_training import (
    find_baseline,
    judge_training,
    measure_baseline,
    score_baseline,
)
from stages.analysis.comparison.judging import judge
from stages.analysis.comparison.measures import measure_of, metrics_of
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.rescoring import measure_both, score_both, unused_data
from stages.analysis.comparison.result import Comparison, load_comparison, save_comparison
from stages.analysis.comparison.segments import segment_columns, segment_metrics
from stages.analysis.comparison.text import describe

__all__ = [
    "CompareParams",
    "Comparison",
    "compare",
    "describe",
    "find_baseline",
    "judge",
    "judge_training",
    "load_comparison",
    "measure_baseline",
    "measure_both",
    "measure_of",
    "metrics_of",
    "paired_test",
    "read_contenders",
    "save_comparison",
    "score_baseline",
    "score_both",
    "segment_columns",
    "segment_metrics",
    "unused_data",
]
