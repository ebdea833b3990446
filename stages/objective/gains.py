"""What each label is worth: 2^label - 1, the label itself, or its entry in `label_gain`."""

from typing import NamedTuple

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.types import Targets
from stages.objective.labels import check_grades, check_whole
from stages.objective.objective import Options

LINEAR: Options = {"ndcg_exp_gain": False, "label_gain": None}
"""The options under which a label is its own gain."""


class Gains(NamedTuple):
    grades: Array  # float32 (rows,)
    exponential: bool
    """Whether a row's gain is 2^grade - 1, and not its grade."""


def check_gains(targets: Targets, options: Options, user: str, linear: bool = False) -> None:
    """A `linear` user never takes the exponential, whatever `ndcg_exp_gain` says."""
    if table := options.get("label_gain"):
        check_whole(targets, len(table), user, "objective.label_gain, which has a gain for each")
    else:
        check_grades(targets, not linear and options.get("ndcg_exp_gain", True), user)


def gains_of(targets: Targets, options: Options, backend: Backend) -> Gains:
    """The rows' gains, for labels that `check_gains` has passed."""
    labels: Array = targets.labels
    if table := options.get("label_gain"):
        return Gains(backend.to_device(np.array(table, np.float32))[labels.astype(np.int32)], False)
    return Gains(labels, bool(options.get("ndcg_exp_gain", True)))


def tabulate(gains: Gains, backend: Backend) -> np.ndarray:
    """Each row's gain on the host, float64 (rows,), with the same bits from every device."""
    rows = len(gains.grades)
    table, grid = backend.empty(rows, np.float64), backend.cover(rows, cost=4)
    kernel = "stages.objective.gains.tabulate_gains"
    backend.run(kernel, grid, table, gains.grades, rows, gains.exponential)
    return backend.to_host(table)
