"""LambdaMART: gradients from pairs of a query's documents, weighted by the change in NDCG."""

import numpy as np

from stages.core.ranking import Relevance, lay_out, order_by
from stages.core.stage import Step
from stages.objective.gains import check_gains, gains_of
from stages.objective.objective import Objective, Options, Problem

_KERNELS = "stages.objective.ranking.lambdas"


def _bind_ndcg(problem: Problem) -> list[Step]:
    backend, targets, options = problem.backend, problem.targets, problem.options
    layout = lay_out(targets, backend)
    scores = problem.margins[0]
    top = min(options["lambdarank_num_pair_per_sample"], layout.largest)
    relevance = Relevance(*gains_of(targets, options, backend), layout, backend)
    order = order_by(scores, layout, backend)
    query_sums = backend.zeros(layout.queries, np.int64)
    shared = (
        backend.empty((layout.rows, 2), np.float32),
        backend.zeros((layout.rows, 2), np.int64),
        *(query_sums, order.output, layout.chunks, len(layout.chunks), top),
    )
    add_pairs = backend.bind(
        f"{_KERNELS}.add_pairs",
        layout.by_chunk(20 + top),
        *shared,
        *(scores, relevance.normalised_gains(top), relevance.discounts),
        options["lambdarank_score_normalization"],
    )
    finish_pairs = backend.bind(
        f"{_KERNELS}.finish_pairs",
        layout.by_chunk(10),
        *(problem.pairs[0], *shared, options["lambdarank_normalization"]),
        *(layout.weights, layout.weight_norm, targets.weights),
    )
    return [*order.steps, backend.clear(query_sums), add_pairs, finish_pairs]


def _default_metric(options: Options) -> str:
    return f"ndcg@{options['lambdarank_num_pair_per_sample']}"


NDCG = Objective(
    defaults={
        "lambdarank_pair_method": "topk",
        "lambdarank_num_pair_per_sample": 32,
        "lambdarank_normalization": True,
        "lambdarank_score_normalization": True,
    },
    check_labels=lambda targets, options: check_gains(targets, options, "rank:ndcg"),
    base_score=lambda targets, options, backend: 0.0,
    bind=_bind_ndcg,
    default_metric=_default_metric,
    ranks=True,
)
