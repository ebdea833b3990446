"""Ranking metrics, and their paired differences, within each segment of the queries."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stages.analysis.comparison.differences import MOST_RESAMPLED, metric_differences, outcome_of
from stages.analysis.comparison.paired import holm
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.result import SegmentDifference
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.types import Evaluation
from stages.evaluation import EvaluationParams


def segment_columns(params: EvaluationParams) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(params.segments)) or None


def segment_metrics(
    evaluations: dict[str, Evaluation],
) -> dict[str, dict[str, dict[str, dict[str, float]]]] | None:
    """By split, column and value: the number of queries, and each ranking metric."""
    found: dict[str, dict[str, dict[str, dict[str, float]]]] = {}
    for split, evaluation in evaluations.items():
        for column, value, queries in _segments(evaluation.segments):
            values = found.setdefault(split, {}).setdefault(column, {})
            values[value] = {"queries": len(queries), **_within(evaluation, queries).means}
    return found or None


def segment_differences(
    ours: Evaluation,
    theirs: Evaluation,
    asked: tuple[str, ...] | None,
    metric: str,
    sign: int | None,
    params: CompareParams,
    streams: Streams,
) -> tuple[SegmentDifference, ...] | None:
    """By the columns `asked`, or by all. The tests of `metric` are corrected as one family."""
    columns, found = (theirs.segments or {}) | (ours.segments or {}), []
    if asked and not set(asked) <= columns.keys():
        raise UserError(
            f"Neither run was measured with evaluation.segments=[{','.join(asked)}]. "
            "To score both models afresh, set data.test."
        )
    # Resampling all of a column's segments costs as much as resampling the whole.
    most = MOST_RESAMPLED if len(ours.by_query[metric]) <= MOST_RESAMPLED else 0
    for column, value, queries in _segments({name: columns[name] for name in asked or columns}):
        sides = _within(ours, queries), _within(theirs, queries)
        metrics = metric_differences(*sides, params, streams, most, params.min_queries)
        if metrics:
            found.append(SegmentDifference(column, value, len(queries), metrics, None, "too_few"))
    p_values = {
        place: p
        for place, segment in enumerate(found)
        if (p := segment.metrics[metric].p_value) is not None
    }
    for place, p in zip(p_values, holm([*p_values.values()]), strict=True):
        outcome = outcome_of(found[place].metrics[metric], p, params.confidence, sign)
        found[place] = replace(found[place], adjusted_p_value=p, outcome=outcome)
    return tuple(found) or None


def _segments(columns: dict[str, np.ndarray] | None) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each column's values, with the queries that have each."""
    for column, of_query in (columns or {}).items():
        values, codes, counts = np.unique(of_query, return_inverse=True, return_counts=True)
        groups = np.split(codes.argsort(kind="stable"), counts.cumsum()[:-1])
        for value, queries in zip(values.tolist(), groups, strict=True):
            yield column, str(value), queries


def _within(evaluation: Evaluation, queries: np.ndarray) -> Evaluation:
    """Queries that all have weight 0 have no means."""
    given = evaluation.query_weights
    weights = np.ones(len(queries)) if given is None else given[queries].astype(np.float64)
    by_query = {name: values[queries] for name, values in evaluation.by_query.items()}
    total = math.fsum(weights)
    means = {name: math.fsum(own * weights) / total for name, own in by_query.items() if total}
    return Evaluation(means, by_query, query_weights=weights)
