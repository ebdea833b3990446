"""Squared error and the logistic, pseudo-Huber, Poisson and Tweedie losses."""

from dataclasses import replace
from decimal import Decimal

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array, Step
from stages.core.statistics import mean
from stages.core.types import Targets
from stages.objective.labels import check_finite, check_grades, check_probabilities
from stages.objective.objective import PORTABLE, Objective, Options, Problem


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


def _newton_step(kernel: str, targets: Targets, backend: Backend, option: float) -> float:
    """From a margin of 0."""
    pairs = backend.empty((targets.rows, 2), np.float32)
    _launch(kernel, pairs, backend.zeros(targets.rows, np.float32), targets, backend, option)()
    gradient, hessian = (mean(pairs[:, part].copy(), None, backend) for part in (0, 1))
    return -gradient / hessian if hessian else 0.0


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
    base_score=lambda targets, options, backend: _newton_step(
        "regression.pseudo_huber", targets, backend, options["huber_slope"]
    ),
    bind=lambda problem: _bind("regression.pseudo_huber", problem, problem.options["huber_slope"]),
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
