"""The objective's two stages: one before the boosting loop and one inside it."""

from collections.abc import Sequence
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
    objective, options = params.objective, params.options()
    objective.check_labels(targets, options)
    check_weights(targets)
    if not objective.ranks and targets.queries is not None and targets.queries.weights is not None:
        raise UserError(
            f"{params.name} learns from rows, so data.query_weight would have no effect on it. "
            "Give that column as data.weight instead."
        )
    intercept = np.empty(objective.outputs(options))
    given = params.base_score
    intercept[:] = objective.base_score(targets, options, backend) if given is None else given
    if objective.link == "logistic":
        shares = intercept.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY).tolist()
        intercept[:] = [float(Decimal(share / (1 - share)).ln(PORTABLE)) for share in shares]
    recorded = {key: value for key, value in options.items() if key != "arguments"}
    if params.name not in OBJECTIVES:
        # Kept with the model, so that loading one never imports the code that it names.
        recorded |= {"link": objective.link, "eval_metric": objective.default_metric(options)}
    return Task(params.name, intercept.astype(np.float32), recorded)


def link_of(task: Task) -> str:
    """How margins become predictions: identity, logistic or softmax."""
    if task.objective in OBJECTIVES:
        return OBJECTIVES[task.objective].link
    return str(task.options.get("link", "identity"))


def leaf_quantiles(task: Task) -> Sequence[float]:
    known = OBJECTIVES.get(task.objective)
    return known.leaf_quantiles(task.options) if known else ()


def default_metric(task: Task) -> str:
    if task.objective in OBJECTIVES:
        objective = OBJECTIVES[task.objective]
        return objective.default_metric({**objective.defaults, **task.options})
    return str(task.options.get("eval_metric", "rmse"))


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
    steps = params.objective.bind(problem)
    return Bound(Gradients(pairs), steps, problem.state, params.objective.capturable)
