"""The objective's two stages: one before the boosting loop and one inside it."""

from decimal import Decimal

import numpy as np

from pipelines.errors import UserError
from pipelines.rng import Streams
from pipelines.stage import Bound, Clock
from stages.backend import Backend
from stages.objective.labels import check_weights
from stages.objective.objective import PORTABLE, Problem
from stages.objective.params import OBJECTIVES, ObjectiveParams
from stages.types import Gradients, Scores, Targets, Task

_LEAST_PROBABILITY = 1e-6


def define_task(targets: Targets, params: ObjectiveParams, backend: Backend) -> Task:
    """Checks the training labels and weights, and finds the intercept."""
    objective, options = OBJECTIVES[params.name], params.options()
    objective.check_labels(targets, options)
    check_weights(targets)
    if not objective.ranks and targets.queries is not None and targets.queries.weights is not None:
        raise UserError(
            f"{params.name} learns from rows, so data.query_weight would have no effect on it. "
            "Give that column as data.weight instead."
        )
    intercept = params.base_score
    if intercept is None:
        intercept = objective.base_score(targets, options, backend)
    if objective.link == "logistic":
        share = min(max(intercept, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        intercept = float(Decimal(share / (1 - share)).ln(PORTABLE))
    return Task(params.name, np.array([intercept], np.float32), dict(options))


def gradients(
    scores: Scores,
    targets: Targets,
    task: Task,
    params: ObjectiveParams,
    backend: Backend,
    clock: Clock,
    streams: Streams,
) -> Bound[Gradients]:
    pairs = backend.empty((task.outputs, targets.rows, 2), np.float32)
    problem = Problem(pairs, scores.margins, targets, params.options(), backend, clock, streams)
    return Bound(Gradients(pairs), OBJECTIVES[params.name].bind(problem))
