"""Squared error and the logistic, pseudo-Huber, Poisson and Tweedie losses."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array, Step
from stages.core.statistics import mean, quantile
from stages.core.types import Targets
from stages.objective.labels import LARGEST, check_finite, check_grades, check_probabilities
from stages.objective.objective import PORTABLE, Objective, Options, Problem

_HUBER = "regression.pseudo_huber"
# In slopes. From much further off, XGBoost's Newton steps diverge at the default learning rate.
_NEWTON_REACH = 2


def _launch(
    kernel: str, pairs: Array, margins: Array, targets: Targets, backend: Backend, *options: float
) -> Step:
    return backend.bind(
        f"stages.objective.pointwise.{kernel}",
        backend.cover(targets.rows, cost=8),
        *(pairs.reshape(-1), margins.reshape(-1), targets.labels, targets.weights, targets.rows),
        *options,
    )


def _bind(kernel: str, problem: Problem, *options: float) -> list[Step]:
    buffers = (problem.pairs, problem.margins)
    return [_launch(kernel, *buffers, problem.targets, problem.backend, *options)]


def _mean_label(targets: Targets, options: Options, backend: Backend) -> float:
    return mean(targets.labels, targets.weights, backend)


def _positive_share(targets: Targets, options: Options, backend: Backend) -> float:
    """With `scale_pos_weight`, one Newton step from a margin of 0, as in XGBoost."""
    if options["scale_pos_weight"] == 1:
        return _mean_label(targets, options, backend)
    step = _newton_step("losses.logistic", targets, backend, options["scale_pos_weight"])
    return 1 / (1 + float(Decimal(-step).exp(PORTABLE)))


def _newton_step(kernel: str, targets: Targets, backend: Backend, *options: float) -> float:
    """From a margin of 0."""
    pairs = backend.empty((targets.rows, 2), np.float32)
    _launch(kernel, pairs, backend.zeros(targets.rows, np.float32), targets, backend, *options)()
    gradient, hessian = (mean(pairs[:, part].copy(), None, backend) for part in (0, 1))
    return -gradient / hessian if hessian else 0.0


def _huber_intercept(targets: Targets, options: Options, backend: Backend) -> float:
    step = _newton_step(_HUBER, targets, backend, options["huber_slope"], 1, True)
    if _takes_newton_steps(_errors(targets, step, backend), options, backend):
        return step
    return quantile(targets.labels, 0.5, targets.weights, backend)


def _bind_huber(problem: Problem) -> list[Step]:
    """Distant labels scale the loss, so that a row with the median error has a hessian of 1.

    Otherwise no node would reach `min_child_weight`.
    """
    targets, backend, slope = problem.targets, problem.backend, problem.options["huber_slope"]
    errors = _errors(targets, problem.intercept[0], backend)
    if _takes_newton_steps(errors, problem.options, backend):
        return _bind(_HUBER, problem, slope, 1, True)
    # Where most labels are equal, the others set the scale.
    weights = (errors >= 1e-30).astype(np.float32)
    if targets.weights is not None:
        weights *= backend.to_host(targets.weights)
    median = quantile(backend.to_device(errors), 0.5, backend.to_device(weights), backend)
    ratio = float(np.nan_to_num(median)) / slope
    return _bind(_HUBER, problem, slope, math.sqrt(1 + ratio * ratio), False)


def _errors(targets: Targets, intercept: float, backend: Backend) -> np.ndarray:
    """float32 (rows,): how far each label is from its row's margin before any tree."""
    given = targets.base_margin
    start = np.float32(np.clip(intercept, -LARGEST, LARGEST))
    margins = start if given is None else backend.to_host(given)[0]
    errors = abs(backend.to_host(targets.labels).astype(np.float64) - margins)
    return errors.clip(max=LARGEST).astype(np.float32)


def _takes_newton_steps(errors: np.ndarray, options: Options, backend: Backend) -> bool:
    is_near = float(errors.max(initial=0)) <= _NEWTON_REACH * options["huber_slope"]
    return not (options["rescale"] and backend.peers.most(int(not is_near)))


SQUARED_ERROR = Objective(
    defaults={},
    check_labels=lambda targets, options: check_finite(targets, "reg:squarederror"),
    base_score=_mean_label,
    bind=lambda problem: _bind("losses.squared_error", problem),
    default_metric=lambda options: "rmse",
)

LOGISTIC = Objective(
    defaults={"scale_pos_weight": 1.0},
    check_labels=lambda targets, options: check_probabilities(targets, "binary:logistic"),
    base_score=_positive_share,
    bind=lambda problem: _bind("losses.logistic", problem, problem.options["scale_pos_weight"]),
    default_metric=lambda options: "logloss",
    link="logistic",
    labels="binary",
)

LOGISTIC_REGRESSION = replace(
    LOGISTIC,
    check_labels=lambda targets, options: check_probabilities(targets, "reg:logistic"),
    default_metric=lambda options: "rmse",
    labels="numbers",
)

PSEUDO_HUBER = Objective(
    defaults={"huber_slope": 1.0},
    check_labels=lambda targets, options: check_finite(targets, "reg:pseudohubererror"),
    base_score=_huber_intercept,
    bind=_bind_huber,
    default_metric=lambda options: "mphe",
)

POISSON = Objective(
    defaults={"max_delta_step": 0.7},
    check_labels=lambda targets, options: check_grades(targets, False, "count:poisson"),
    base_score=_mean_label,
    bind=lambda problem: _bind("regression.poisson", problem, problem.options["max_delta_step"]),
    default_metric=lambda options: "poisson-nloglik",
    link="log",
)

TWEEDIE = Objective(
    defaults={"tweedie_variance_power": 1.5},
    check_labels=lambda targets, options: check_grades(targets, False, "reg:tweedie"),
    base_score=_mean_label,
    bind=lambda problem: _bind(
        "regression.tweedie", problem, problem.options["tweedie_variance_power"]
    ),
    default_metric=lambda options: f"tweedie-nloglik@{options['tweedie_variance_power']:g}",
    link="log",
)
