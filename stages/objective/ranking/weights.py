"""Query and row weights, for ranking objectives whose own kernels leave them out."""

from stages.core.ranking import QueryLayout
from stages.core.stage import Step
from stages.objective.objective import Problem


def weighing(problem: Problem, layout: QueryLayout) -> list[Step]:
    if layout.weights is None and problem.targets.weights is None:
        return []
    step = problem.backend.bind(
        "stages.objective.ranking.weights.weigh_rows",
        layout.by_chunk(4),
        *(problem.pairs[0], layout.chunks, len(layout.chunks)),
        *(layout.weights, layout.weight_norm, problem.targets.weights),
    )
    return [step]
