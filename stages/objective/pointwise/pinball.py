"""Absolute and quantile error. Their gradients shape a tree, and `adapt_leaves` sets its values."""

from stages.core.stage import Step
from stages.core.statistics import quantile
from stages.objective.labels import check_finite
from stages.objective.objective import Objective, Problem


def _slopes(problem: Problem, output: int, below: float, at: float, above: float) -> Step:
    targets = problem.targets
    return problem.backend.bind(
        "stages.objective.pointwise.pinball.take_slopes",
        problem.backend.cover(targets.rows, cost=4),
        *(problem.pairs[output], problem.margins[output], targets.labels, targets.weights),
        *(targets.rows, below, at, above),
    )


ABSOLUTE_ERROR = Objective(
    defaults={},
    check_labels=lambda targets, options: check_finite(targets, "reg:absoluteerror"),
    base_score=lambda targets, options, backend: quantile(
        targets.labels, 0.5, targets.weights, backend
    ),
    bind=lambda problem: [_slopes(problem, 0, -1, 0, 1)],
    default_metric=lambda options: "mae",
    leaf_quantiles=lambda options: [0.5],
)

QUANTILE_ERROR = Objective(
    defaults={"quantile_alpha": None},
    check_labels=lambda targets, options: check_finite(targets, "reg:quantileerror"),
    base_score=lambda targets, options, backend: [
        quantile(targets.labels, alpha, targets.weights, backend)
        for alpha in options["quantile_alpha"]
    ],
    bind=lambda problem: [
        _slopes(problem, output, -alpha, 1 - alpha, 1 - alpha)
        for output, alpha in enumerate(problem.options["quantile_alpha"])
    ],
    default_metric=lambda options: "quantile",
    outputs=lambda options: len(options["quantile_alpha"]),
    leaf_quantiles=lambda options: options["quantile_alpha"],
)
