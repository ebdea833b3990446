"""A user's objective, written as a NumPy function and run on the host each round."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from stages.core.errors import UserError
from stages.core.imported import targets_on_host
from stages.core.ranking import lay_out
from stages.core.stage import Step
from stages.objective.labels import LARGEST, check_finite
from stages.objective.objective import Objective, Problem

Derivatives: TypeAlias = Callable[..., tuple[Any, Any]]
"""`(margins, targets, **objective.arguments) -> (gradients, hessians)`, one of each for a row."""


def host_objective(
    *,
    default_metric: str = "rmse",
    link: Literal["identity", "logistic"] = "identity",
    ranks: bool = False,
) -> Callable[[Derivatives], Objective]:
    """Rankline applies the row weights and, if the objective `ranks`, the query weights."""
    if link not in ("identity", "logistic"):
        raise UserError(f"host_objective's link must be identity or logistic, not {link!r}.")

    def describe(function: Derivatives) -> Objective:
        name = getattr(function, "__name__", "the objective")
        return Objective(
            defaults={"arguments": {}},
            check_labels=lambda targets, options: check_finite(targets, name),
            base_score=lambda targets, options, backend: 0.5 if link == "logistic" else 0.0,
            bind=partial(_bind, function, name),
            default_metric=lambda options: default_metric,
            link=link,
            ranks=ranks,
            capturable=False,
        )

    return describe


def as_objective(part: object, name: str) -> Objective:
    if isinstance(part, Objective):
        return part
    if not callable(part):
        raise UserError(f"objective.name: {name} must be a function or an Objective.")
    return host_objective()(part)


def _bind(function: Derivatives, name: str, problem: Problem) -> list[Step]:
    backend, arguments = problem.backend, problem.options["arguments"]
    targets = targets_on_host(problem.targets, backend)
    try:
        inspect.signature(function).bind(None, targets, **arguments)
    except TypeError as error:
        raise UserError(
            f"{name} must take margins, targets and objective.arguments, but: {error}."
        ) from None
    weights = np.ones(targets.rows) if targets.weights is None else targets.weights.astype(float)
    if targets.queries is not None and targets.queries.weights is not None:
        by_query = targets.queries.weights * lay_out(problem.targets, backend).weight_norm
        weights *= np.repeat(by_query, np.diff(targets.queries.starts))

    def step() -> None:
        given = function(backend.to_host(problem.margins)[0].copy(), targets, **arguments)
        if not isinstance(given, tuple) or [np.shape(x) for x in given] != [(targets.rows,)] * 2:
            raise UserError(
                f"{name} must return (gradients, hessians), each of shape ({targets.rows},)."
            )
        pairs = np.column_stack(given) * weights[:, None]
        if not (abs(pairs) <= LARGEST).all():
            raise UserError(f"{name} returned a gradient or hessian that is not a finite float32.")
        # The GPU would flush subnormals, and the CPU would not.
        backend.assign(problem.pairs, np.where(abs(pairs) < 1e-30, 0, pairs)[None])

    return [step]
