"""Metrics on the device, each round or once, and early stopping."""

from stages.evaluation.measure import EvaluationParams, evaluate, watch
from stages.evaluation.names import METRICS, MetricName, parse_metric
from stages.evaluation.stopping import StoppingParams, best_round, early_stopping

__all__ = [
    "METRICS",
    "EvaluationParams",
    "MetricName",
    "StoppingParams",
    "best_round",
    "early_stopping",
    "evaluate",
    "parse_metric",
    "watch",
]
