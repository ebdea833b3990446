"""Measures scores: a value for each query or row, then weighted means from integer sums."""

from dataclasses import dataclass

import numpy as np

from pipelines.errors import UserError
from pipelines.stage import Array, Bound, Step, Tap
from stages.backend import Backend
from stages.evaluation.metric import MetricName, Subject
from stages.evaluation.names import parse_metrics
from stages.objective import OBJECTIVES
from stages.objective.labels import check_weights
from stages.objective.mean import bind_sums, read_once, total_weight
from stages.types import Evaluation, Scores, Targets, Task


@dataclass(frozen=True)
class EvaluationParams:
    metrics: tuple[str, ...] = ()
    """Empty for the objective's own metric."""
    ties: str = "input"
    relevance_threshold: float | None = None

    def __post_init__(self) -> None:
        parse_metrics(self.metrics)
        if self.ties != "input":
            raise UserError(f"evaluation.ties must be input, not {self.ties!r}.")
        if self.relevance_threshold is not None:
            raise UserError(
                "evaluation.relevance_threshold has no effect on these metrics. Set it to null."
            )


def watch(
    scores: Scores, targets: Targets, task: Task, params: EvaluationParams, backend: Backend
) -> Bound[Tap[dict[str, float]]]:
    """Each round's metrics, by name, in the order given."""
    return _bind(Subject(scores.margins, targets, task, backend), params)[0]


def evaluate(
    scores: Scores, targets: Targets, task: Task, params: EvaluationParams, backend: Backend
) -> Evaluation:
    means, by_query = _bind(Subject(scores.margins, targets, task, backend), params)
    return Evaluation(
        read_once(means, backend),
        {name: backend.to_host(values) for name, values in by_query.items()},
        None if targets.queries is None else targets.queries.ids,
    )


class _Batch:
    """Metrics of one kind, by query or by row, which share the launches that average them."""

    def __init__(self, names: list[MetricName], subject: Subject) -> None:
        backend, targets = subject.backend, subject.targets
        if names[0].metric.by_query:
            count, weights = subject.layout.queries, subject.layout.weights
        else:
            check_weights(targets)
            count, weights = targets.rows, targets.weights
        self.names = names
        self.values = backend.empty((len(names), count), np.float64)
        self.steps: list[Step] = [
            name.metric.bind(self.values[place], subject, name) for place, name in enumerate(names)
        ]
        sums = bind_sums(self.values, weights, backend)
        self.steps += sums.steps
        self.sums = sums.output
        self._weight = total_weight(weights, count, backend)

    def decode(self, totals: np.ndarray) -> dict[str, float]:
        return {
            name.text: name.metric.finish(total / self._weight)
            for name, total in zip(self.names, self.sums.decode(totals), strict=True)
        }


def _bind(
    subject: Subject, params: EvaluationParams
) -> tuple[Bound[Tap[dict[str, float]]], dict[str, Array]]:
    """The means, and the buffers of the metrics that have a value for each query."""
    task = subject.task
    names = parse_metrics(
        params.metrics or [OBJECTIVES[task.objective].default_metric(task.options)]
    )
    kinds = [[name for name in names if name.metric.by_query == kind] for kind in (True, False)]
    batches = [_Batch(kind, subject) for kind in kinds if kind]

    def decode(*copies: np.ndarray) -> dict[str, float]:
        means = dict.fromkeys((name.text for name in names), 0.0)
        for batch, totals in zip(batches, copies, strict=True):
            means.update(batch.decode(totals))
        return means

    tap = Tap(tuple(batch.sums.buffers[0] for batch in batches), decode)
    steps = [*subject.steps, *(step for batch in batches for step in batch.steps)]
    by_query = {name.text: batches[0].values[place] for place, name in enumerate(kinds[0])}
    return Bound(tap, steps), by_query
