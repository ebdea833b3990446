"""Ranking metrics, and their paired differences, within each segment of the queries."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from stages.analysis.comparison.differences import (
    Measure,
    Tester,
    counted_queries,
    outcome_of,
    query_measures,
)
from stages.analysis.comparison.paired import holm
from stages.analysis.comparison.result import SegmentDifference
from stages.core.types import Evaluation


def segment_metrics(
    evaluations: dict[str, Evaluation],
) -> dict[str, dict[str, dict[str, dict[str, float]]]] | None:
    """By split, column and value: the number of queries with a relevant row, and their metrics."""
    found: dict[str, dict[str, dict[str, dict[str, float]]]] = {}
    for split, evaluation in evaluations.items():
        for column, value, queries, without in _segments(evaluation.segments, evaluation):
            counts = {"queries": len(queries)} | (
                {"queries_without_relevant": without} if without else {}
            )
            values = found.setdefault(split, {}).setdefault(column, {})
            values[value] = counts | _means(evaluation, queries)
    return found or None


def metrics_with_relevant(evaluations: dict[str, Evaluation]) -> dict[str, dict[str, float]] | None:
    """By split that has queries without a relevant row: the others' number, and their metrics."""
    return {
        split: {"queries": len(queries), **_means(evaluation, queries)}
        for split, evaluation in evaluations.items()
        if evaluation.queries_without_relevant
        for queries in [counted_queries(evaluation)]
    } or None


def segment_differences(
    columns: Mapping[str, np.ndarray],
    evaluation: Evaluation,
    measures: Mapping[str, Measure],
    metric: str,
    sign: int | None,
    tester: Tester,
    fewest: int,
) -> tuple[SegmentDifference, ...] | None:
    """The tests of `metric` are corrected as one family. One of under `fewest` queries has none."""
    found = []
    for column, value, queries, without in _segments(columns, evaluation):
        own = tester if len(queries) >= fewest else None
        metrics = {n: d for n, each in measures.items() if (d := each.difference(queries, own))}
        if metric in metrics:
            found.append(
                SegmentDifference(column, value, len(queries), metrics, None, "too_few", without)
            )
    p_values = {
        place: p
        for place, segment in enumerate(found)
        if (p := segment.metrics[metric].p_value) is not None
    }
    for place, p in zip(p_values, holm([*p_values.values()]), strict=True):
        outcome = outcome_of(found[place].metrics[metric], p, tester.confidence, sign)
        found[place] = replace(found[place], adjusted_p_value=p, outcome=outcome)
    return tuple(found) or None


def _segments(
    columns: Mapping[str, np.ndarray] | None, evaluation: Evaluation
) -> Iterator[tuple[str, str, np.ndarray, int]]:
    """Each column's values, with their queries that have a relevant row and a count of the rest."""
    counted = evaluation.has_relevant
    for column, of_query in (columns or {}).items():
        values, codes, counts = np.unique(of_query, return_inverse=True, return_counts=True)
        groups = np.split(codes.argsort(kind="stable"), counts.cumsum()[:-1])
        for value, queries in zip(values.tolist(), groups, strict=True):
            kept = queries if counted is None else queries[counted[queries]]
            yield column, str(value), kept, len(queries) - len(kept)


def _means(evaluation: Evaluation, queries: np.ndarray) -> dict[str, float]:
    """Queries that all have weight 0 have none."""
    measures = query_measures(evaluation, evaluation).items()
    return {name: own.model for name, each in measures if (own := each.difference(queries, None))}
