"""What the metrics ask of the data, so that the readers can refuse it before any training."""

from dataclasses import dataclass, replace
from pathlib import Path

from stages.evaluation.measure import EvaluationParams
from stages.evaluation.names import metric_files, parse_metrics
from stages.objective import LabelRules


@dataclass(frozen=True)
class MetricParams:
    metrics: tuple[str, ...] = ()

    def input_files(self) -> list[Path]:
        return metric_files(self.metrics)


def reading_rules(rules: LabelRules, params: MetricParams) -> LabelRules:
    """Keeps no metric's name, so that another metric does not make the files be read again."""
    by_query = any(name.metric.by_query for name in parse_metrics(params.metrics))
    return replace(rules, metrics_need_queries=by_query and not rules.graded)


def evaluation_rules(
    rules: LabelRules, params: EvaluationParams, outcomes: tuple[str, ...] | None = None
) -> LabelRules:
    """`reading_rules`, which also ask for the segments' and units' columns, and for `outcomes`."""
    segments, units = (tuple(dict.fromkeys(c)) or None for c in (params.segments, params.units))
    rules = reading_rules(rules, MetricParams(params.metrics))
    return replace(rules, segments=segments, units=units, outcomes=outcomes)
