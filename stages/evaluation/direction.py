"""Which way a metric improves, for ranking the jobs of a sweep."""

from stages.evaluation.names import parse_metric


def higher_is_better(metric: str) -> bool:
    return parse_metric(metric).metric.higher_is_better
