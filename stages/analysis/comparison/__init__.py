"""Whether a model beats a baseline, and where.

`scoring.py` gives every side its scores, and `judging.py` reaches every verdict. `in_training.py`,
`on_files.py` and `rankline.compare` only say where the rows are.
"""

from stages.analysis.comparison.audit import audit_training, save_audit, tuned
from stages.analysis.comparison.differences import paired_test
from stages.analysis.comparison.in_training import (
    find_baseline,
    judge_training,
    measure_baseline,
    score_baseline,
)
from stages.analysis.comparison.judging import judge
from stages.analysis.comparison.measures import measure_of, metrics_of
from stages.analysis.comparison.on_files import (
    judge_sides,
    judging_task,
    rules_of,
    score_sides,
    unused_data,
)
from stages.analysis.comparison.params import CompareParams, guardrail_columns, no_gate
from stages.analysis.comparison.result import Comparison, load_comparison, save_comparison
from stages.analysis.comparison.segments import metrics_with_relevant, segment_metrics
from stages.analysis.comparison.sides import read_sides
from stages.analysis.comparison.text import describe
from stages.analysis.comparison.texts import shown_columns, texts_in_training, texts_on_file

__all__ = [
    "CompareParams",
    "Comparison",
    "audit_training",
    "describe",
    "find_baseline",
    "guardrail_columns",
    "judge",
    "judge_sides",
    "judge_training",
    "judging_task",
    "load_comparison",
    "measure_baseline",
    "measure_of",
    "metrics_of",
    "metrics_with_relevant",
    "no_gate",
    "paired_test",
    "read_sides",
    "rules_of",
    "save_audit",
    "save_comparison",
    "score_baseline",
    "score_sides",
    "segment_metrics",
    "shown_columns",
    "texts_in_training",
    "texts_on_file",
    "tuned",
    "unused_data",
]
