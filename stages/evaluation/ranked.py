"""Metrics of each query's ranking."""

from functools import partial
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.stage import Array, Step
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective.gains import check_gains
from stages.objective.labels import check_binary, check_finite, check_labels

_PRECISION, _RECALL, _AVERAGE_PRECISION, _RECIPROCAL_RANK = range(4)


def _walk(kernel: str, values: Array, subject: Subject, name: MetricName, *more: Any) -> list[Step]:
    layout, scores = subject.layout, subject.scores(name.text)
    step = subject.backend.bind(
        f"stages.evaluation.walks.{kernel}",
        layout.thread_per_query(),
        *(values, subject.order, layout.starts, layout.queries, name.ranks(layout)),
        *(scores if subject.rules.ties == "average" else None, *more),
    )
    return [step]


def _bind_ndcg(values: Array, subject: Subject, name: MetricName) -> list[Step]:
    check_gains(subject.targets, subject.task.options, name.text)
    layout, relevance = subject.layout, subject.relevance
    ranks = name.ranks(layout)
    ideal = (relevance.ideal_dcg(ranks), 0.0 if name.minus else 1.0)
    gains = (relevance.labels, relevance.discounts, relevance.exponential)
    if subject.rules.ties == "average":
        return _walk("tied_ndcg", values, subject, name, *ideal, *gains)
    step = subject.backend.bind(
        "stages.evaluation.ranked.ndcg",
        layout.by_query(100),
        *(values, *ideal, subject.order, layout.starts, layout.queries, ranks, *gains),
    )
    return [step]


def _bind_binary(kind: int, values: Array, subject: Subject, name: MetricName) -> list[Step]:
    targets = subject.targets
    if subject.rules.relevance_threshold is None:
        check_binary(targets, name.text, ", or set evaluation.relevance_threshold")
    else:
        check_finite(targets, name.text)
    if kind == _PRECISION and targets.queries and not np.diff(targets.queries.starts).all():
        raise UserError(
            f"{name.text} is undefined on a query without rows, and {targets.source} has one. "
            "Remove the zeros from the group sizes."
        )
    undefined = kind in (_RECALL, _AVERAGE_PRECISION)
    relevant = (subject.relevant, subject.count_by_query(subject.relevant))
    without = float(undefined and not name.minus)
    return _walk("binary_metric", values, subject, name, kind, *relevant, without)


def _bind_err(values: Array, subject: Subject, name: MetricName) -> list[Step]:
    targets, top = subject.targets, subject.rules.err_max_grade
    need = f"{name.text} needs labels from 0 to {top:g}"
    check_labels(targets, 0, float(np.float32(top)), need, ", or raise evaluation.err_max_grade")
    scratch = subject.backend.empty(targets.rows, np.float64)
    return _walk("cascade", values, subject, name, targets.labels, top, scratch)


NDCG = Metric(_bind_ndcg, higher_is_better=True, by_query=True)
ERR = Metric(_bind_err, higher_is_better=True, by_query=True)
PRECISION, RECALL, MAP, MRR = (
    Metric(partial(_bind_binary, kind), higher_is_better=True, by_query=True, binary=True)
    for kind in (_PRECISION, _RECALL, _AVERAGE_PRECISION, _RECIPROCAL_RANK)
)
