"""Metrics of each query's ranking: XGBoost's, or with `data.qrels` trec_eval's."""

from functools import partial
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.ranking import discounts_of
from stages.core.stage import Array, Step
from stages.core.types import Judgments
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective.gains import check_gains
from stages.objective.labels import check_binary, check_finite, check_labels

_PRECISION, _RECALL, _AVERAGE_PRECISION, _RECIPROCAL_RANK = range(4)


def _walk(kernel: str, values: Array, subject: Subject, name: MetricName, *more: Any) -> list[Step]:
    layout, scores = subject.layout, subject.scores(name.text)
    step = subject.backend.bind(
        f"stages.evaluation.walks.{kernel}",
        layout.thread_per_query(),
        *(values, subject.order, layout.starts, layout.queries, name.cutoff or layout.largest),
        *(scores if subject.rules.ties == "average" else None, *more),
    )
    return [step]


def _bind_dcg(normalised: bool, values: Array, subject: Subject, name: MetricName) -> list[Step]:
    check_gains(subject.targets, subject.options, name.text)
    layout, relevance = subject.layout, subject.relevance
    ranks = name.ranks(layout)
    if not normalised:
        ideal = subject.backend.to_device(np.ones(layout.queries)), 0.0
    elif subject.judgments:
        ideal = subject.backend.to_device(_ideal_dcg(subject.judgments, subject, name)), 0.0
    else:
        ideal = relevance.ideal_dcg(ranks), 0.0 if name.minus else 1.0
    gains = (relevance.labels, relevance.discounts, relevance.exponential)
    if subject.rules.ties == "average":
        return _walk("tied_ndcg", values, subject, name, *ideal, *gains)
    step = subject.backend.bind(
        "stages.evaluation.ranked.ndcg",
        layout.by_query(100),
        *(values, *ideal, subject.order, layout.starts, layout.queries, ranks, *gains),
    )
    return [step]


def _ideal_dcg(known: Judgments, subject: Subject, name: MetricName) -> np.ndarray:
    queries, gains = known.queries, known.labels.astype(np.float64)
    if table := subject.options.get("label_gain"):
        if not np.isin(gains, np.arange(len(table))).all():
            raise UserError("objective.label_gain needs a gain for every label in data.qrels.")
        gains = np.array(table, np.float32).astype(np.float64)[gains.astype(np.int64)]
    ranks = np.arange(len(gains)) - known.starts[queries]
    discounts = subject.backend.to_host(discounts_of(ranks.max(initial=0) + 1, subject.backend))
    terms = gains * discounts[ranks] * (ranks < (name.cutoff or len(gains)))
    # bincount adds in order, on every machine.
    return np.bincount(queries, terms, len(known.starts) - 1).astype(np.float64)


def _bind_binary(kind: int, values: Array, subject: Subject, name: MetricName) -> list[Step]:
    targets, threshold = subject.targets, subject.rules.relevance_threshold
    if known := subject.judgments:
        reaching = known.queries[known.labels >= np.float32(threshold or 0.5)]
        counts = subject.backend.to_device(np.bincount(reaching, None, subject.layout.queries))
        as_trec_eval = kind != _PRECISION or name.cutoff is not None
        relevant = subject.relevant, counts
        return _walk("binary_metric", values, subject, name, kind, *relevant, 0.0, as_trec_eval)
    if threshold is None:
        check_binary(targets, name.text, ", or set evaluation.relevance_threshold")
    else:
        check_finite(targets, name.text)
    if kind == _PRECISION and targets.queries and not np.diff(targets.queries.starts).all():
        raise UserError(
            f"{name.text} is undefined on a query without rows, and {targets.source} has one. "
            "Remove the zeros from the group sizes."
        )
    relevant = subject.relevant, subject.count_by_query(subject.relevant)
    without = float(kind in (_RECALL, _AVERAGE_PRECISION) and not name.minus)
    return _walk("binary_metric", values, subject, name, kind, *relevant, without, False)


def _bind_judged(values: Array, subject: Subject, name: MetricName) -> list[Step]:
    """The precision that there would be if every judged row were relevant."""
    if subject.targets.judged is None:
        raise UserError(f"metrics: {name.text} needs judgments. Set data.qrels.")
    judged = subject.backend.to_device(subject.targets.judged, np.uint8)
    counted = judged, subject.count_by_query(judged)
    return _walk("binary_metric", values, subject, name, _PRECISION, *counted, 0.0, False)


def _bind_err(values: Array, subject: Subject, name: MetricName) -> list[Step]:
    targets, top = subject.targets, subject.rules.err_max_grade
    need = f"{name.text} needs labels from 0 to {top:g}"
    check_labels(targets, 0, float(np.float32(top)), need, ", or raise evaluation.err_max_grade")
    scratch = subject.backend.empty(targets.rows, np.float64)
    return _walk("cascade", values, subject, name, targets.labels, top, scratch)


NDCG, DCG, JUDGED, ERR = (
    Metric(bind, higher_is_better=True, by_query=True)
    for bind in (partial(_bind_dcg, True), partial(_bind_dcg, False), _bind_judged, _bind_err)
)
PRECISION, RECALL, MAP, MRR = (
    Metric(partial(_bind_binary, kind), higher_is_better=True, by_query=True, binary=True)
    for kind in (_PRECISION, _RECALL, _AVERAGE_PRECISION, _RECIPROCAL_RANK)
)
