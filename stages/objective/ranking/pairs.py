"""The three LambdaMART objectives. Plain top-k NDCG has its own, faster kernels in lambdas.py."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from stages.core.ranking import QueryLayout, Relevance, lay_out, order_by
from stages.core.stage import Array, Bound, Step
from stages.core.types import Targets
from stages.objective.gains import gains_of
from stages.objective.labels import check_binary, check_grades
from stages.objective.objective import Objective, Options, Problem
from stages.objective.propensities import with_pair_weights, with_propensities
from stages.objective.ranking import lambdas
from stages.objective.ranking.debias import PositionBias
from stages.objective.ranking.structs import PartnerDraws, SwapTables

_KERNELS = "stages.objective.ranking.pairs"
_PAIRWISE, _NDCG, _MAP = range(3)


def _bind(kind: int, problem: Problem) -> Sequence[Step]:
    problem, shares = (
        (with_propensities(problem), None) if kind == _NDCG else with_pair_weights(problem)
    )
    backend, targets, options = problem.backend, problem.targets, problem.options
    drawn = options["lambdarank_pair_method"] == "mean"
    if kind == _NDCG and not drawn and not options["lambdarank_unbiased"]:
        return lambdas.NDCG.bind(problem)
    layout, scores = lay_out(targets, backend), problem.margins[0]
    partners = options["lambdarank_num_pair_per_sample"]
    partners = partners if drawn else min(partners, layout.largest)
    labels: Array = targets.labels
    if kind == _MAP:
        labels = (labels > 0.5).astype(np.float32)
    if kind == _NDCG:
        labels = gains_of(targets, options, backend).grades
    order = order_by(scores, layout, backend)
    tables = _tables(kind, order.output, layout.largest if drawn else partners, layout, problem)
    steps = [*order.steps, *tables.steps]

    draws = None
    if drawn:
        by_label = order_by(labels, layout, backend)
        for step in by_label.steps:
            step()
        places, key = backend.empty(layout.rows, np.int32), problem.streams.key("pairs")
        draws = PartnerDraws(by_label.output, places, key, problem.clock.round, targets.first_row)
        grid = backend.cover(layout.rows)
        steps.append(
            backend.bind(f"{_KERNELS}.invert_order", grid, places, order.output, layout.rows)
        )

    debias = PositionBias(problem, layout) if options["lambdarank_unbiased"] else None
    sums = backend.zeros((layout.rows, 4 if debias else 2), np.int64)
    pulls = backend.zeros(layout.queries, np.int64)
    peaks = backend.zeros(layout.queries, np.int64) if debias else None
    chunks = (layout.chunks, len(layout.chunks), partners)

    def sum_pairs(measuring: bool) -> Step:
        return backend.bind(
            f"{_KERNELS}.sum_pairs",
            layout.by_chunk(30 + 20 * partners),
            *(tables.output, draws, debias.tables if debias else None),
            *(sums, pulls, peaks, measuring, order.output, *chunks, scores, labels),
            *(shares, options["lambdarank_score_normalization"]),
        )

    normalise = options["lambdarank_normalization"]
    weigh = backend.bind(
        f"{_KERNELS}.weigh_sums",
        layout.by_chunk(10),
        *(problem.pairs[0], debias.costs if debias else None, sums, pulls, peaks, *chunks),
        *(normalise and not drawn, layout.weight_norm / (partners if normalise and drawn else 1)),
        *(layout.weights, targets.weights),
    )
    steps.append(backend.clear(pulls))
    if debias is None:
        return [*steps, sum_pairs(False), weigh]
    return [*steps, backend.clear(peaks), sum_pairs(True), sum_pairs(False), weigh, *debias.update]


def _tables(
    kind: int, order: Array, cutoff: int, layout: QueryLayout, problem: Problem
) -> Bound[SwapTables]:
    """What a swap's worth is read from, and the steps that keep it current.

    Unused tables are empty and not null, so that the three objectives share one compiled twin.
    """
    backend, labels = problem.backend, problem.targets.labels
    gains, discounts = backend.empty(0, np.float32), backend.empty(0, np.float64)
    hits = backend.empty(layout.rows if kind == _MAP else 0, np.int32)
    precisions = backend.empty(len(hits), np.float64)
    steps: list[Step] = []
    if kind == _NDCG:
        relevance = Relevance(*gains_of(problem.targets, problem.options, backend), layout, backend)
        gains, discounts = relevance.normalised_gains(cutoff), relevance.discounts
    if kind == _MAP:
        arguments = (hits, precisions, order, labels, layout.starts, layout.queries)
        steps.append(backend.bind(f"{_KERNELS}.count_hits", layout.thread_per_query(), *arguments))
    return Bound(SwapTables(kind, gains, discounts, hits, precisions), steps)


def _default_metric(name: str, options: Options) -> str:
    if options["lambdarank_pair_method"] == "mean":
        return name
    return f"{name}@{options['lambdarank_num_pair_per_sample']}"


def _lambdamart(kind: int, metric: str, check: Callable[[Targets, Options], None]) -> Objective:
    return Objective(
        defaults={
            **lambdas.NDCG.defaults,
            "lambdarank_unbiased": False,
            "lambdarank_bias_norm": 1.0,
        },
        check_labels=check,
        base_score=lambdas.NDCG.base_score,
        bind=partial(_bind, kind),
        default_metric=partial(_default_metric, metric),
        ranks=True,
        labels="gains" if kind == _NDCG else "grades",
    )


NDCG = _lambdamart(_NDCG, "ndcg", lambdas.NDCG.check_labels)
MAP = _lambdamart(
    _MAP,
    "map",
    lambda targets, options: check_binary(targets, "rank:map", ", or use rank:ndcg for grades"),
)
PAIRWISE = _lambdamart(
    _PAIRWISE, "ndcg", lambda targets, options: check_grades(targets, False, "rank:pairwise")
)
