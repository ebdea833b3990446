"""Objectives whose loss looks at one row at a time."""

from decimal import Decimal

import numpy as np

from pipelines.stage import Array, Step
from stages.backend import Backend
from stages.objective.labels import check_finite, check_probabilities
from stages.objective.objective import PORTABLE, Objective, Options, Problem
from stages.statistics import mean
from stages.types import Targets


def _launch(
    kernel: str, pairs: Array, margins: Array, targets: Targets, backend: Backend, *options: float
) -> Step:
    return backend.bind(
        f"stages.objective.pointwise.{kernel}",
        backend.cover(targets.rows, cost=4),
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
    pairs = backend.empty((targets.rows, 2), np.float32)
    margins = backend.zeros(targets.rows, np.float32)
    _launch("logistic", pairs, margins, targets, backend, options["scale_pos_weight"])()
    gradient, hessian = (mean(pairs[:, part].copy(), None, backend) for part in (0, 1))
    return 1 / (1 + float(Decimal(gradient / hessian).exp(PORTABLE))) if hessian else 0.5


SQUARED_ERROR = Objective(
    defaults={},
    check_labels=lambda targets, options: check_finite(targets, "reg:squarederror"),
    base_score=_mean_label,
    bind=lambda problem: _bind("squared_error", problem),
    default_metric=lambda options: "rmse",
)

LOGISTIC = Objective(
    defaults={"scale_pos_weight": 1.0},
    check_labels=lambda targets, options: check_probabilities(targets, "binary:logistic"),
    base_score=_positive_share,
    bind=lambda problem: _bind("logistic", problem, problem.options["scale_pos_weight"]),
    default_metric=lambda options: "logloss",
    link="logistic",
)
