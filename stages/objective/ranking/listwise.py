"""Objectives whose loss looks at a query's whole list: QueryRMSE, and XE-NDCG (Bruch 2021)."""

from stages.core.ranking import lay_out
from stages.core.stage import Step
from stages.objective.gains import check_gains, gains_of
from stages.objective.objective import Objective, Problem
from stages.objective.propensities import with_propensities
from stages.objective.ranking.units import with_unit_gains
from stages.objective.ranking.weights import weighing

_KERNELS = "stages.objective.ranking.listwise"
# QueryRMSE grows the same trees in any unit, until its splits' gains fall under growth's floor.
_LEAST_RMSE_UNIT = 0.01


def _bind_query_rmse(problem: Problem) -> list[Step]:
    # A base margin is in the labels' unit, so they must keep it.
    if problem.targets.base_margin is None:
        problem = with_unit_gains(problem, linear=True, below=_LEAST_RMSE_UNIT)
    problem = with_propensities(problem, linear=True)
    backend, targets = problem.backend, problem.targets
    layout, grades = lay_out(targets, backend), gains_of(targets, problem.options, backend).grades
    centre = backend.bind(
        f"{_KERNELS}.centre_errors",
        layout.by_query(100 + 6 * layout.rows // max(layout.queries, 1)),
        *(problem.pairs[0], problem.margins[0], grades, targets.weights),
        *(layout.starts, layout.queries),
    )
    return [centre, *weighing(problem, layout)]


def _bind_xendcg(problem: Problem) -> list[Step]:
    problem = with_propensities(with_unit_gains(problem))
    backend, targets = problem.backend, problem.targets
    layout = lay_out(targets, backend)
    compare = backend.bind(
        f"{_KERNELS}.cross_entropy",
        layout.by_query(100 + 30 * layout.rows // max(layout.queries, 1)),
        *(problem.pairs[0], problem.margins[0], *gains_of(targets, problem.options, backend)),
        *(layout.starts, layout.queries),
        *(problem.streams.key("xendcg"), problem.clock.round, targets.first_row),
    )
    return [compare, *weighing(problem, layout)]


QUERY_RMSE = Objective(
    defaults={},
    check_labels=lambda targets, options: check_gains(targets, options, "rank:query_rmse", True),
    base_score=lambda targets, options, backend: 0.0,
    bind=_bind_query_rmse,
    default_metric=lambda options: "ndcg@10",
    ranks=True,
    labels="grades",
)

XENDCG = Objective(
    defaults={},
    check_labels=lambda targets, options: check_gains(targets, options, "rank:xendcg"),
    base_score=lambda targets, options, backend: 0.0,
    bind=_bind_xendcg,
    default_metric=lambda options: "ndcg@10",
    ranks=True,
    labels="gains",
)
