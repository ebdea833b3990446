"""The paired difference in one measure, over all the queries or some of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from stages.analysis.comparison.paired import Terms, tested, total
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import MetricDifference
from stages.analysis.comparison.units import numbered
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Evaluation


@dataclass(frozen=True)
class Tester:
    """What every test of one comparison shares."""

    groupings: Mapping[str, np.ndarray]
    """The number of each query's unit."""
    confidence: float
    draws: int
    streams: Streams

    def with_test(
        self, found: MetricDifference, terms: Terms, queries: np.ndarray | None = None
    ) -> MetricDifference:
        """`terms` are of these `queries`, or of all."""
        groupings = self.groupings
        if queries is not None:
            groupings = {name: units[queries] for name, units in groupings.items()}
        if (test := tested(terms, groupings, self.confidence, self.draws, self.streams)) is None:
            return found
        changes = terms.differences[terms.weights > 0]
        gains, losses = int((changes > 0).sum()), int((changes < 0).sum())
        ties = len(changes) - gains - losses
        return replace(found, **vars(test), gains=gains, losses=losses, ties=ties)


class Measure(Protocol):
    def difference(self, queries: np.ndarray, tester: Tester | None) -> MetricDifference | None:
        """Over the queries with these numbers. None if they have no weight."""


@dataclass(frozen=True)
class QueryMeasure:
    """The weighted mean of a value for each query."""

    model: np.ndarray
    baseline: np.ndarray
    weights: np.ndarray
    means: tuple[float, float] | None = None
    """Over all queries, to the last digit as each side's evaluation has them."""
    is_idle: np.ndarray | None = None
    """Whether a query's value is the same in any order."""

    def difference(self, queries: np.ndarray, tester: Tester | None) -> MetricDifference | None:
        weights, ours, theirs = (
            each[queries] for each in (self.weights, self.model, self.baseline)
        )
        if not (weight := total(weights)):
            return None
        model, baseline = total(ours * weights) / weight, total(theirs * weights) / weight
        if self.means and len(queries) == len(self.weights):
            model, baseline = self.means
        idle = 0 if self.is_idle is None else total(weights * self.is_idle[queries]) / weight
        found = MetricDifference(model, baseline, model - baseline, idle=idle)
        terms = Terms((ours - theirs) * weights, weights)
        return tester.with_test(found, terms, queries) if tester else found


def query_measures(ours: Evaluation, theirs: Evaluation) -> dict[str, QueryMeasure]:
    """The ranking metrics that both have."""
    measures, at_random = {}, ours.at_random
    for name, values in ours.by_query.items():
        if (others := theirs.by_query.get(name)) is not None:
            is_idle = (
                None if at_random is None else (values == others) & np.isclose(values, at_random)
            )
            means = ours.means[name], theirs.means[name]
            measures[name] = QueryMeasure(values, others, weights_of(ours), means, is_idle)
        at_random = None  # It is known of the first alone.
    return measures


def weights_of(evaluation: Evaluation) -> np.ndarray:
    count, weights = len(next(iter(evaluation.by_query.values()))), evaluation.query_weights
    return np.ones(count) if weights is None else weights.astype(np.float64)


def counted_queries(evaluation: Evaluation) -> np.ndarray:
    """The numbers of those with a relevant row. On the others, every ranker is as good."""
    known = evaluation.has_relevant
    return np.arange(len(weights_of(evaluation))) if known is None else np.flatnonzero(known)


def paired_test(
    model: Evaluation,
    baseline: Evaluation,
    metric: str | None = None,
    *,
    confidence: float = 0.95,
    draws: int = 10_000,
    seed: int = 0,
) -> MetricDifference:
    """The difference in `metric`, or in the model's first. A metric of rows gets no interval."""
    name = metric or next(iter(model.means))
    if name not in model.means or name not in baseline.means:
        raise UserError(f"A paired test of {name} needs both sides measured with it.")
    if model.data_digest != baseline.data_digest:
        raise UserError("A paired test needs both sides measured on the same queries and labels.")
    params, found = CompareParams(confidence=confidence, draws=draws), None
    if measure := query_measures(model, baseline).get(name):
        tester = Tester(numbered(model.units or {}), params.confidence, params.draws, Streams(seed))
        found = measure.difference(counted_queries(model), tester)
    return found or of_means(model, baseline, name)


def of_means(ours: Evaluation, theirs: Evaluation, name: str) -> MetricDifference:
    model, baseline = ours.means[name], theirs.means[name]
    return MetricDifference(model, baseline, model - baseline)


def outcome_of(
    metric: MetricDifference, p_value: float | None, confidence: float, sign: int | None
) -> str:
    """`sign` is 1 if higher is better, -1 if lower is, and None if that is not known."""
    if not (metric.difference or metric.gains or metric.losses):
        return "same"
    if p_value is None or metric.interval is None or p_value > 1 - confidence:
        return "unclear"
    if metric.interval[0] <= 0 <= metric.interval[1]:
        return "unclear"
    if sign is None:
        return "higher" if metric.difference > 0 else "lower"
    return "better" if sign * metric.difference > 0 else "worse"
