"""Each metric's paired difference between two evaluations of the same queries."""

from dataclasses import replace

import numpy as np

from stages.analysis.comparison.paired import (
    bootstrap_interval,
    normal_interval,
    normal_p,
    randomisation_p,
)
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import MetricDifference
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Evaluation

# Over more queries, resampling takes longer than training and finds the normal curve.
MOST_RESAMPLED = 2_000
_MOST_SWAPPED = 100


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
    alone = replace(model, means={name: model.means[name]})
    params = CompareParams(confidence=confidence, draws=draws)
    return metric_differences(alone, baseline, params, Streams(seed))[name]


def metric_differences(
    ours: Evaluation,
    theirs: Evaluation,
    params: CompareParams,
    streams: Streams,
    most_resampled: float = MOST_RESAMPLED,
    fewest_tested: int = 2,
) -> dict[str, MetricDifference]:
    """Of the metrics that both have."""
    metrics = {
        name: MetricDifference(mean, theirs.means[name], mean - theirs.means[name])
        for name, mean in ours.means.items()
        if name in theirs.means
    }
    paired = [name for name in metrics if len(ours.by_query.get(name, ())) >= fewest_tested]
    if not paired:
        return metrics
    differences = np.array([ours.by_query[name] - theirs.by_query[name] for name in paired])
    weights = ours.query_weights
    weights = np.ones(differences.shape[1]) if weights is None else weights.astype(np.float64)
    if len(weights) <= most_resampled:
        intervals = bootstrap_interval(
            differences, weights, params.confidence, params.draws, streams
        )
        p_values = randomisation_p(differences, weights, params.draws, streams)
    else:
        intervals = np.array([normal_interval(d, weights, params.confidence) for d in differences])
        p_values = np.array([_p_of_many(d, weights, params.draws, streams) for d in differences])
    for name, values, (low, high), p in zip(paired, differences, intervals, p_values, strict=True):
        metrics[name] = replace(
            metrics[name],
            interval=(float(low), float(high)),
            p_value=float(p),
            gains=int((values > 0).sum()),
            losses=int((values < 0).sum()),
            ties=int((values == 0).sum()),
        )
    return metrics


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


def _p_of_many(differences: np.ndarray, weights: np.ndarray, draws: int, streams: Streams) -> float:
    """Swapping changes nothing in a tied query, so few changed queries can still be swapped."""
    changed = np.flatnonzero(differences * weights)
    if len(changed) > _MOST_SWAPPED:
        return normal_p(differences, weights, draws)
    if not len(changed):
        return 1.0
    return randomisation_p(differences[None, changed], weights[changed], draws, streams)[0]
