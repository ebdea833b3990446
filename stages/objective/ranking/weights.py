"""Query and row weights, for ranking objectives whose own kernels leave them out."""

from stages.core.backend import Backend
from stages.core.ranking import QueryLayout
from stages.core.stage import Array, Step
from stages.objective.objective import Problem


def weighing(problem: Problem, layout: QueryLayout) -> list[Step]:
    if layout.weights is None and problem.targets.weights is None:
        return []
    return [weigh_rows(problem.pairs[0], layout, problem.targets.weights, problem.backend)]


def weigh_rows(pairs: Array, layout: QueryLayout, weights: Array | None, backend: Backend) -> Step:
    """Multiplies `pairs`, (rows, 2), by the layout's query weights and by the rows' `weights`."""
    return backend.bind(
        "stages.objective.ranking.weights.weigh_rows",
        layout.by_chunk(4),
        *(pairs, layout.chunks, len(layout.chunks), layout.weights, layout.weight_norm, weights),
    )
