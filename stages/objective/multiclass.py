"""Multiclass classification: a tree for each class each round, under the softmax loss."""

import math
from decimal import Decimal

import numpy as np

from pipelines.stage import Array, Step
from stages.backend import Backend
from stages.objective.labels import check_classes
from stages.objective.objective import PORTABLE, Objective, Options, Problem
from stages.statistics import mean
from stages.types import Targets

_SHARE_FLOOR = 1e-6


def members(labels: Array, own: int) -> Array:
    """float32 (rows,): 1 in the rows of class `own`."""
    return (labels.astype(np.int32) == own).astype(np.float32)


def _log_shares(targets: Targets, options: Options, backend: Backend) -> list[float]:
    shares = [
        mean(members(targets.labels, own), targets.weights, backend)
        for own in range(options["num_class"])
    ]
    logs = [float(Decimal(share + _SHARE_FLOOR).ln(PORTABLE)) for share in shares]
    centre = math.fsum(logs) / len(logs)
    return [log - centre for log in logs]


def _bind(problem: Problem) -> list[Step]:
    targets, classes = problem.targets, problem.options["num_class"]
    step = problem.backend.bind(
        "stages.objective.multiclass.softmax_gradients",
        problem.backend.cover(targets.rows, cost=40 * classes),
        *(problem.pairs, problem.margins, targets.labels, targets.weights, classes, targets.rows),
    )
    return [step]


SOFTPROB = Objective(
    defaults={"num_class": None},
    check_labels=lambda targets, options: check_classes(
        targets, options["num_class"], "multi:softprob"
    ),
    base_score=_log_shares,
    bind=_bind,
    default_metric=lambda options: "mlogloss",
    link="softmax",
    outputs=lambda options: options["num_class"],
)
