"""The objective's two stages: one before the boosting loop and one inside it."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import Bound, Clock
from stages.core.types import Gradients, Scores, Targets, Task
from stages.objective.labels import check_weights
from stages.objective.objective import PORTABLE, Problem
from stages.objective.params import OBJECTIVES, ObjectiveParams
from stages.objective.ranking.debias import bias_tap
from stages.objective.ranking.units import with_unit_weights

_LEAST_PROBABILITY = _LEAST_MEAN = 1e-6
_UNRECORDED = ("arguments", "rescale")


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
    if targets.propensities is not None and options.get("lambdarank_unbiased"):
        raise UserError(
            "data.propensity and objective.lambdarank_unbiased both correct for position bias, so "
            "together they would correct twice. Set objective.lambdarank_unbiased=false."
        )
    intercept = np.empty(objective.outputs(options))
    given = params.base_score
    intercept[:] = objective.base_score(targets, options, backend) if given is None else given
    if objective.link == "logistic":
        shares = intercept.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY).tolist()
        intercept[:] = [float(Decimal(share / (1 - share)).ln(PORTABLE)) for share in shares]
    if objective.link == "log":
        intercept[:] = [
            float(Decimal(mean or _LEAST_MEAN).ln(PORTABLE)) for mean in intercept.tolist()
        ]
    recorded = {key: value for key, value in options.items() if key not in _UNRECORDED}
    ranks = None
    if params.name not in OBJECTIVES:
        # Kept with the model, so that loading one never imports the code that it names.
        recorded |= {"link": objective.link, "eval_metric": objective.default_metric(options)}
        ranks = objective.ranks or None
    return Task(params.name, intercept.astype(np.float32), recorded, ranks)


def objective_warnings(targets: Targets, task: Task) -> tuple[str, ...]:
    """Warns of what the training data holds about clicks that a built-in objective ignores."""
    if (objective := OBJECTIVES.get(task.objective)) is None:
        return ()
    found, has_propensities = [], targets.propensities is not None
    if targets.positions is not None and not task.options.get("lambdarank_unbiased"):
        remedy = "objective.lambdarank_unbiased=true"
        if "lambdarank_unbiased" not in objective.defaults:
            remedy = f"objective.name=rank:ndcg and {remedy}"
        remedy = f"To correct for position bias, set {remedy}."
        if has_propensities:
            remedy = (
                "Only objective.lambdarank_unbiased reads it, and the propensities replace that."
            )
        found.append(f"data.position is given but has no effect on the model. {remedy}")
    if has_propensities and not objective.ranks:
        found.append(
            f"data.propensity has no effect on {task.objective}, which learns from rows; only the "
            "ranking metrics use it. Choose a ranking objective, or weigh the rows by data.weight."
        )
    if "propensity_floor" in task.options and not has_propensities:
        found.append(
            "objective.propensity_floor has no effect on training without data.propensity."
        )
    return tuple(found)


def link_of(task: Task) -> str:
    """How margins become predictions: identity, logistic, log or softmax."""
    if task.objective in OBJECTIVES:
        return OBJECTIVES[task.objective].link
    return str(task.options.get("link", "identity"))


def ranks_queries(task: Task) -> bool:
    """Whether scores mean something only within a query."""
    known = OBJECTIVES.get(task.objective)
    return known.ranks if known else bool(task.ranks)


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
    """Binds the steps that turn the current scores into each row's gradient and hessian."""
    pairs = backend.empty((task.outputs, targets.rows, 2), np.float32)
    context = (params.options(), backend, clock, streams)
    problem = Problem(pairs, scores.margins, targets, *context, intercept=task.intercept)
    steps = params.objective.bind(with_unit_weights(problem) if params.objective.ranks else problem)
    found = Gradients(pairs, problem.options.get("max_delta_step"), bias_tap(problem))
    return Bound(found, steps, problem.state, params.objective.capturable)
