"""Checks labels and row weights on the device. They come to the host only to name a bad row."""

import numpy as np

from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.types import Targets

LARGEST = float(np.finfo(np.float32).max)
HIGHEST_GRADE = 31
_TOLERANCE = 1e-6


def check_labels(targets: Targets, low: float, high: float, need: str, remedy: str = "") -> None:
    """`need` says who needs what, such as "logloss needs labels from 0 to 1"."""
    if targets.labels is None:
        raise UserError(f"{need}, but {targets.source} has none. Name the column in data.label.")
    _check_range(targets, targets.labels, low, high, "label", f"{need}. Check data.label{remedy}.")


def check_finite(targets: Targets, user: str) -> None:
    check_labels(targets, -LARGEST, LARGEST, f"{user} needs finite labels")


def check_probabilities(targets: Targets, user: str) -> None:
    check_labels(targets, 0, 1, f"{user} needs labels from 0 to 1")


def check_grades(targets: Targets, exponential: bool, user: str) -> None:
    check_labels(targets, 0, LARGEST, f"{user} needs finite labels of at least 0")
    if exponential:
        need = f"{user} needs labels from 0 to {HIGHEST_GRADE} with exponential gain"
        check_labels(targets, 0, HIGHEST_GRADE, need, ", or set objective.ndcg_exp_gain=false")


def check_binary(targets: Targets, user: str, remedy: str = "") -> None:
    need = f"{user} needs labels of 0 or 1"
    check_labels(targets, -_TOLERANCE, 1 + _TOLERANCE, need, remedy)
    labels: Array = targets.labels
    between = (labels > _TOLERANCE) & (labels < 1 - _TOLERANCE)
    _refuse(targets, labels, between, "label", f"{need}. Check data.label{remedy}.")


def check_classes(targets: Targets, classes: int, user: str) -> None:
    check_whole(targets, classes, user, "objective.num_class")


def check_whole(targets: Targets, count: int, user: str, setting: str) -> None:
    """`setting` is what limits the labels to `count`."""
    need = f"{user} needs whole labels from 0 to {count - 1}"
    check_labels(targets, 0, count - 1, need, f" and {setting}")
    labels: Array = targets.labels
    fractional = abs(labels - labels.astype(np.int32)) > 1e-30
    _refuse(targets, labels, fractional, "label", f"{need}. Check data.label.")


def check_weights(targets: Targets) -> None:
    if targets.weights is None:
        return
    need = "weights must be finite and at least 0. Check data.weight."
    if _check_range(targets, targets.weights, 0, LARGEST, "weight", need) == 0:
        raise UserError(f"Every row of {targets.source} has weight 0. Check data.weight.")


def _check_range(
    targets: Targets, values: Array, low: float, high: float, noun: str, need: str
) -> float:
    """Returns the largest value."""
    if not targets.rows:
        raise UserError(f"There are no rows in {targets.source}.")
    largest = float(values.max())
    if not (low <= float(values.min()) and largest <= high):
        _refuse(targets, values, ~((values >= low) & (values <= high)), noun, need)
    return largest


def _refuse(targets: Targets, values: Array, is_bad: Array, noun: str, need: str) -> None:
    places = is_bad.nonzero()[0].tolist()
    if not places:
        return
    inputs = targets.input_rows
    place = places[0] if inputs is None else places[int(inputs[places].argmin())]
    row = targets.first_row + (place if inputs is None else int(inputs[place]))
    value = np.float32(float(values[place]))
    raise UserError(f"Row {row + 1} of {targets.source} has {noun} {value!s}, but {need}")
