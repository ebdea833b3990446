"""Measures scores: a value for each query or row, then weighted means from integer sums."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Array, Bound, Step, Tap
from stages.core.statistics import bind_sums, read_once, total_weight
from stages.core.types import Evaluation, Scores, Targets, Task
from stages.evaluation.host_targets import LEAST_LABEL, HostTargets
from stages.evaluation.metric import MetricName, Rules, Subject
from stages.evaluation.names import metric_files, parse_metrics
from stages.objective import default_metric
from stages.objective.labels import HIGHEST_GRADE, LARGEST, check_weights

TIE_RULES = ("average", "input", "worst")


@dataclass(frozen=True)
class EvaluationParams:
    metrics: tuple[str, ...] = ()
    """Empty for the objective's own metric."""
    ties: str = "average"
    relevance_threshold: float | None = None
    err_max_grade: float = 4.0
    """The grade that ERR takes as the best possible."""
    segments: tuple[str, ...] = ()
    """Columns to break the metrics down by. The readers put their values in the queries."""
    units: tuple[str, ...] = ()
    """Columns whose equal values mark searches that are not independent, such as a user's id."""

    def __post_init__(self) -> None:
        names = parse_metrics(self.metrics)
        if self.ties not in (*TIE_RULES, "doc_id"):
            raise UserError(
                f"evaluation.ties must be average, input, worst or doc_id, not {self.ties!r}."
            )
        if not 1 <= self.err_max_grade <= HIGHEST_GRADE:
            raise UserError(
                f"evaluation.err_max_grade must be from 1 to {HIGHEST_GRADE}, "
                f"not {self.err_max_grade}."
            )
        threshold = self.relevance_threshold
        if threshold is not None and not LEAST_LABEL <= threshold <= LARGEST:
            raise UserError(f"evaluation.relevance_threshold must be above 0, not {threshold}.")
        if threshold is not None and names and not any(name.metric.binary for name in names):
            raise UserError(
                "evaluation.relevance_threshold has no effect on these metrics. "
                "Unset it, or ask for map, pre, recall or mrr, as in metrics=[map]."
            )

    def input_files(self) -> list[Path]:
        return metric_files(self.metrics)


def watch(
    scores: Scores, targets: Targets, task: Task, params: EvaluationParams, backend: Backend
) -> Bound[Tap[dict[str, float]]]:
    """Each round's metrics, by name, in the order given."""
    return _bind(*_prepare(scores, targets, task, params, backend))[0]


def evaluate(
    scores: Scores, targets: Targets, task: Task, params: EvaluationParams, backend: Backend
) -> Evaluation:
    subject, names = _prepare(scores, targets, task, params, backend)
    bound, by_query = _bind(subject, names)
    means = read_once(bound, backend)
    queries = (subject.weighted[0] if by_query else targets).queries
    lead = next((name for name in names if name.metric.by_query), None)
    has_relevant = None if lead is None else _has_relevant(subject, lead)
    return Evaluation(
        means,
        {name: backend.to_host(values) for name, values in by_query.items()},
        query_ids=None if queries is None else queries.ids,
        query_weights=None if queries is None else queries.weights,
        data_digest=judged_by(targets, backend),
        queries_without_relevant=None if has_relevant is None else int((~has_relevant).sum()),
        by_tie_rule=_by_tie_rule(subject, names[0], means[names[0].text]),
        segments=None if queries is None else queries.segments,
        has_relevant=has_relevant,
        at_random=None if lead is None else _at_random(subject, lead),
        units=None if queries is None else queries.units,
    )


def judged_by(targets: Targets, backend: Backend) -> str:
    """A digest of all that decides a metric besides the scores."""
    return HostTargets.of(targets, backend).digest


def _prepare(
    scores: Scores, targets: Targets, task: Task, params: EvaluationParams, backend: Backend
) -> tuple[Subject, list[MetricName]]:
    rules = Rules(params.ties, params.relevance_threshold, params.err_max_grade)
    names = parse_metrics(params.metrics or [default_metric(task)])
    return Subject(scores.margins, targets, task, rules, backend), names


def _has_relevant(subject: Subject, name: MetricName) -> np.ndarray:
    least = (subject.rules.relevance_threshold or 0.5) if name.metric.binary else LEAST_LABEL
    return HostTargets.of(subject.targets, subject.backend).queries_reaching(least)


def _at_random(subject: Subject, name: MetricName) -> np.ndarray:
    """Equal scores, with their ties averaged, are a random order."""
    level = subject.backend.zeros(subject.margins.shape, np.float32)
    other = replace(subject, margins=level, rules=replace(subject.rules, ties="average"), steps=[])
    bound, by_query = _bind(other, [name])
    read_once(bound, subject.backend)
    return subject.backend.to_host(by_query[name.text])


def _by_tie_rule(subject: Subject, name: MetricName, mean: float) -> dict[str, float] | None:
    """The metric under other tie rules, if the chosen one lets order or labels decide."""
    if not name.metric.by_query or subject.rules.ties in ("average", "doc_id"):
        return None

    def under(ties: str) -> float:
        if ties == subject.rules.ties:
            return mean
        other = replace(subject, rules=replace(subject.rules, ties=ties), steps=[])
        return read_once(_bind(other, [name])[0], subject.backend)[name.text]

    return {ties: under(ties) for ties in TIE_RULES}


class _Batch:
    """Metrics of one kind, by query or by row, which share the launches that average them."""

    def __init__(self, names: list[MetricName], subject: Subject) -> None:
        backend, targets = subject.backend, subject.targets
        if names[0].metric.by_query:
            count, weights = subject.layout.queries, subject.layout.weights
        else:
            count, weights = targets.rows, targets.weights
        self.names = names
        self.values = backend.empty((len(names), count), np.float64)
        self.steps: list[Step] = []
        # One of several workers may have no rows, or none with weight.
        is_whole = backend.peers.count == 1
        if is_whole and not names[0].metric.by_query:
            check_weights(targets)
        for place, name in enumerate(names if is_whole or targets.rows else ()):
            self.steps += name.metric.bind(self.values[place], subject, name)
        sums = bind_sums(self.values, weights, backend)
        self.steps += sums.steps
        self.sums = sums.output
        self._weight = total_weight(weights, count, backend)
        if not (is_whole or self._weight):
            raise UserError(f"Every row of {targets.source} has weight 0. Check data.weight.")

    def decode(self, totals: np.ndarray) -> dict[str, float]:
        return {
            name.text: name.metric.finish(total / self._weight)
            for name, total in zip(self.names, self.sums.decode(totals), strict=True)
        }


def _bind(
    subject: Subject, names: list[MetricName]
) -> tuple[Bound[Tap[dict[str, float]]], dict[str, Array]]:
    """The means, and the buffers of the metrics that have a value for each query."""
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
    return Bound(tap, steps, capturable=all(name.metric.capturable for name in names)), by_query
