"""YetiRank (Gulin, Kuralenok and Pavlov 2011): pairs of neighbours in rankings made noisy."""

import numpy as np

from stages.core.ranking import lay_out, order_by
from stages.core.stage import Step
from stages.objective.gains import check_gains, gains_of
from stages.objective.objective import Objective, Problem
from stages.objective.propensities import with_propensities
from stages.objective.ranking.units import with_unit_gains
from stages.objective.ranking.weights import weighing

_KERNELS = "stages.objective.ranking.yetirank"
TOP_WEIGHT = 1.5
"""The published 0.15, times 10, which gives hessians the size that the trees' defaults expect."""
# Pairs that weigh less than this share of the top pair are lost in a float32 sum.
_NEGLIGIBLE = 2.0**-24


def _bind(problem: Problem) -> list[Step]:
    problem = with_propensities(with_unit_gains(problem, linear=True), linear=True)
    backend, targets, options = problem.backend, problem.targets, problem.options
    layout, scores, draws = lay_out(targets, backend), problem.margins[0], options["yetirank_draws"]
    decays = np.cumprod(np.r_[1, np.full(layout.largest, options["yetirank_decay"])])
    rank_weights = backend.to_device(
        decays[decays >= _NEGLIGIBLE] * (TOP_WEIGHT / draws), np.float32
    )
    noisy = backend.empty(layout.rows, np.float32)
    order = order_by(noisy, layout, backend)
    pull = backend.bind(
        f"{_KERNELS}.pull_neighbours",
        layout.by_chunk(15),
        *(problem.pairs[0], order.output, layout.chunks, len(layout.chunks), scores),
        *(gains_of(targets, options, backend).grades, rank_weights, len(rank_weights)),
    )
    steps = [backend.clear(problem.pairs)]
    for draw in range(draws):
        add_noise = backend.bind(
            f"{_KERNELS}.add_noise",
            backend.cover(layout.rows, cost=4),
            *(noisy, scores, layout.rows, problem.streams.key("yetirank")),
            *(problem.clock.round, draw, targets.first_row),
        )
        steps += [add_noise, *order.steps, pull]
    return [*steps, *weighing(problem, layout)]


YETIRANK = Objective(
    defaults={"yetirank_draws": 10, "yetirank_decay": 0.85},
    check_labels=lambda targets, options: check_gains(targets, options, "rank:yetirank", True),
    base_score=lambda targets, options, backend: 0.0,
    bind=_bind,
    default_metric=lambda options: "ndcg@10",
    ranks=True,
    labels="grades",
)
