"""The loop stage that refits each leaf to a quantile of its rows' residuals."""

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.source import struct_dtype
from stages.core.stage import Bound, Step
from stages.core.statistics import bind_quantiles, weight_units
from stages.core.types import Grown, Sample, Scores, Targets, Task
from stages.growth.params import TreeParams
from stages.growth.state import node_id_macro
from stages.objective.task import leaf_quantiles

_KERNELS = "stages.growth.adaptive"
_SUBTREE = struct_dtype("stages/growth/adaptive.cu", "Subtree")


def adapt_leaves(
    grown: Grown,
    scores: Scores,
    sample: Sample,
    targets: Targets,
    task: Task,
    params: TreeParams,
    backend: Backend,
) -> Bound[Grown]:
    """Rewrites the leaves in place. Only absolute and quantile error have steps here."""
    alphas = leaf_quantiles(task)
    if not alphas:
        return Bound(grown)
    rows, node_count = targets.rows, grown.nodes.shape[1]
    residuals, leaves = backend.empty(rows, np.float32), backend.empty(rows, np.int32)
    units = weight_units(targets.weights, backend)
    quantiles_at = bind_quantiles(residuals, units, backend, leaves, node_count)
    is_constrained = grown.monotone is not None and params.constrain_refits
    subtrees = backend.empty(node_count if is_constrained else 0, _SUBTREE)
    steps: list[Step] = []
    for output, alpha in enumerate(alphas):
        list_residuals = backend.bind(
            f"{_KERNELS}.list_residuals",
            backend.cover(rows, cost=2),
            *(residuals, leaves, scores.margins[output], targets.labels, grown.row_nodes[output]),
            *(None if sample.kept is None else sample.kept[output], rows),
            **node_id_macro(grown.row_nodes),
        )
        quantiles = quantiles_at(alpha)
        refit = backend.bind(
            f"{_KERNELS}.refit_leaves",
            backend.cover(node_count),
            *(grown.nodes[output], quantiles.output, node_count, params.learning_rate),
        )
        steps += [list_residuals, *quantiles.steps, refit]
        if is_constrained:
            arguments = (grown.nodes[output], grown.monotone, subtrees)
            steps.append(backend.bind(f"{_KERNELS}.constrain_leaves", Grid(threads=1), *arguments))
    return Bound(grown, steps)
