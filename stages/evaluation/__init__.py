"""Metrics on the device, each round or once, early stopping, and a trained model's warnings."""

from stages.evaluation.custom import query_metric, row_metric
from stages.evaluation.holding_back import hold_back, leave_out
from stages.evaluation.measure import EvaluationParams, evaluate, watch
from stages.evaluation.metric import Metric, MetricName
from stages.evaluation.names import METRICS, parse_metric
from stages.evaluation.review import Review, model_warnings, review, save_evaluations, tie_warnings
from stages.evaluation.stopping import StoppingParams, best_round, early_stopping

__all__ = [
    "METRICS",
    "EvaluationParams",
    "Metric",
    "MetricName",
    "Review",
    "StoppingParams",
    "best_round",
    "early_stopping",
    "evaluate",
    "hold_back",
    "leave_out",
    "model_warnings",
    "parse_metric",
    "query_metric",
    "review",
    "row_metric",
    "save_evaluations",
    "tie_warnings",
    "watch",
]
