"""Metrics of each query's ranking."""

from pipelines.stage import Array, Step
from stages.evaluation.metric import Metric, MetricName, Subject
from stages.objective.labels import check_grades


def _bind_ndcg(values: Array, subject: Subject, name: MetricName) -> Step:
    check_grades(subject.targets, subject.exponential_gain, name.text)
    layout, relevance = subject.layout, subject.relevance
    ranks = name.ranks(layout)
    return subject.backend.bind(
        "stages.evaluation.ranked.ndcg",
        layout.by_query(100),
        *(values, relevance.ideal_dcg(ranks), 0.0 if name.minus else 1.0),
        *(subject.order, layout.starts, layout.queries, ranks),
        *(relevance.labels, relevance.discounts, relevance.exponential),
    )


NDCG = Metric(_bind_ndcg, higher_is_better=True, by_query=True)
