"""Multiclass classification: a tree for each class each round, under the softmax loss."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.stage import Array, Step
from stages.core.statistics import mean
from stages.core.types import Targets
from stages.objective.labels import check_classes
from stages.objective.objective import PORTABLE, Objective, Options, Problem

_SHARE_FLOOR = 1e-6
_FEW_CLASSES = 100
_MOST_CLASSES_PER_PRESENT = 10


def members(labels: Array, own: int) -> Array:
    """float32 (rows,): 1 in the rows of class `own`."""
    return (labels.astype(np.int32) == own).astype(np.float32)


def _check_labels(targets: Targets, options: Options) -> None:
    classes = options["num_class"]
    check_classes(targets, classes, "multi:softprob")
    present = int(targets.labels.max()) + 1  # type: ignore[union-attr]
    if classes > max(_FEW_CLASSES, _MOST_CLASSES_PER_PRESENT * present):
        raise UserError(
            f"objective.num_class is {classes:,}, but the labels of {targets.source} stop at "
            f"{present - 1}, and every class takes a tree each round. "
            f"Set objective.num_class={max(present, 2)}."
        )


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
        "stages.objective.pointwise.multiclass.softmax_gradients",
        problem.backend.cover(targets.rows, cost=40 * classes),
        *(problem.pairs, problem.margins, targets.labels, targets.weights, classes, targets.rows),
    )
    return [step]


SOFTPROB = Objective(
    defaults={"num_class": None},
    check_labels=_check_labels,
    base_score=_log_shares,
    bind=_bind,
    default_metric=lambda options: "mlogloss",
    link="softmax",
    labels="classes",
    outputs=lambda options: options["num_class"],
)

SOFTMAX = replace(
    SOFTPROB,
    check_labels=lambda targets, options: check_classes(
        targets, options["num_class"], "multi:softmax"
    ),
)
